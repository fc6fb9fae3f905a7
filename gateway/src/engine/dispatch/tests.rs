//! The engine's two promises, on a paused clock: no silent allow, and no bystander.

mod lifecycle;

use std::path::Path;

use admission_gateway_backends::FailureClass::{BadAnswer, Broken, NotSent, Unavailable};
use admission_gateway_backends::{Cause, Failure};
use admission_gateway_config::Overrides;
use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::*;
use crate::engine::caller::fake::Behaviour::{self, Allow, AllowAtLength, Deny, Fail, Hang, Patch};
use crate::engine::caller::fake::{self};
use crate::engine::decision::Call;
use crate::engine::snapshot::Checked;
use crate::engine::timeouts;
use crate::load;
use crate::record::Outcome;

const SECOND: Duration = Duration::from_secs(1);
const MIB: usize = 1 << 20;

/// A backend, its one route, and what it does with the objects named `0`, `1` and so on.
#[derive(Debug, Clone)]
struct Policy {
    action: Action,
    settings: Value,
    /// The last also goes for every other name, the probe's among them.
    behaviours: Vec<Behaviour>,
}

fn policy(action: Action, settings: Value, behaviour: Behaviour) -> Policy {
    Policy {
        action,
        settings,
        behaviours: vec![behaviour],
    }
}

impl Policy {
    fn behaviour(&self, name: &str) -> Behaviour {
        let last = self.behaviours.len() - 1;
        self.behaviours[name.parse().unwrap_or(last).min(last)]
    }
}

/// The backends are named `b0`, `b1` and so on. Reviews may take 16 MiB.
fn snapshot(policies: &[Policy], edit: impl FnOnce(&mut Value)) -> Arc<Snapshot> {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["pods"]});
    let (mut backends, mut routes) = (Vec::new(), Vec::new());
    for (number, policy) in policies.iter().enumerate() {
        let name = format!("b{number}");
        let mut backend = json!({"name": name, "http": {"url": "http://b"}});
        json_patch::merge(&mut backend, &policy.settings);
        backends.push(backend);
        routes.push(json!({
            "name": name, "match": {"rules": [rule]}, "backends": [name], "action": policy.action,
        }));
    }
    let limits = json!({"maxReviewBytes": "4Mi", "maxBytesInFlight": "16Mi"});
    let mut config = json!({"server": {"limits": limits}, "backends": backends, "routes": routes});
    edit(&mut config);
    let text = config.to_string();
    let checked = Checked::parse(Path::new("f"), text.as_bytes(), &Overrides::default());
    let mut snapshot = load::snapshot(checked.unwrap(), None).unwrap();
    let Snapshot {
        callers, memory, ..
    } = Arc::get_mut(&mut snapshot).unwrap();
    for (caller, policy) in callers.iter_mut().zip(policies.iter().cloned()) {
        let script = move |name: &str, _| policy.behaviour(name);
        (*caller, _) = fake::caller(&caller.settings, memory, 1, script);
    }
    snapshot
}

/// Sends a review as the server would, and waits for its audits too.
async fn ask(snapshot: &Arc<Snapshot>, review: Arc<Review>, timeout: Duration) -> Decision {
    let phase = Phase::of(&snapshot.config.backends[0]);
    let body = snapshot.memory.admit(Action::Deny, review.body().len());
    let question = Question {
        body_memory: Some(body.await.expect("the review was turned away")),
        timeout,
        phase,
        ..Question::offline(review, NamespaceSource::Unknown)
    };
    decide(snapshot.clone(), question).await.complete().await
}

fn effects(decision: &Decision) -> Vec<Outcome> {
    decision.calls.iter().map(Call::effect).collect()
}

fn ignoring() -> Value {
    json!({"failurePolicy": "Ignore"})
}

#[tokio::test(start_paused = true)]
async fn a_client_that_shortens_its_timeout_does_not_pass_a_slow_policy() {
    let snapshot = snapshot(&[policy(Action::Deny, ignoring(), Deny(1300))], |_| {});
    for seconds in [1, 2, 12] {
        let decision = ask(&snapshot, fake::review("a", 0), seconds * SECOND).await;
        assert_eq!(effects(&decision), [Outcome::Denied], "{seconds}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_sent_while_the_caller_still_waits_though_another_backend_hangs() {
    let policies = [Deny(1300), Hang].map(|does| policy(Action::Deny, ignoring(), does));
    let decision = ask(
        &snapshot(&policies, |_| {}),
        fake::review("a", 0),
        2 * SECOND,
    )
    .await;
    assert!(decision.answer.denial.is_some() && decision.elapsed < 2 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_hung_warn_mutator_takes_no_time_from_an_enforced_one_after_it() {
    let mutator = |action, does| policy(action, json!({"mutating": true}), does);
    let policies = [mutator(Action::Warn, Hang), mutator(Action::Deny, Patch(5))];
    let decision = ask(
        &snapshot(&policies, |_| {}),
        fake::review("a", 0),
        10 * SECOND,
    )
    .await;
    assert_eq!(effects(&decision), [Outcome::FailedOpen, Outcome::Patched]);
    assert!(decision.answer.patch.is_some() && decision.elapsed < 5 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn four_hung_mutators_that_fail_open_keep_the_deadline_and_later_cost_no_wait() {
    let settings = json!({"mutating": true, "failurePolicy": "Ignore"});
    let snapshot = snapshot(&vec![policy(Action::Deny, settings, Hang); 4], |_| {});
    let mut waits = Vec::new();
    for _ in 0..30 {
        let decision = ask(&snapshot, fake::review("a", 0), LONGEST_TIMEOUT).await;
        assert_eq!(effects(&decision), [Outcome::FailedOpen; 4]);
        waits.push(decision.elapsed);
    }
    assert!(waits.iter().all(|wait| *wait < LONGEST_TIMEOUT));
    assert_eq!(waits.last(), Some(&Duration::ZERO));
}

#[tokio::test(start_paused = true)]
async fn a_hung_backend_gives_up_the_memory_that_other_backends_reviews_need() {
    for action in crate::engine::routing::ACTIONS {
        let hung = json!({"breaker": false});
        let policies = [
            policy(action, hung, Hang),
            policy(action, json!({}), Allow(5)),
        ];
        let snapshot = snapshot(&policies, |config| {
            for (route, name) in ["hung", "healthy"].into_iter().enumerate() {
                let expression = format!("request.name == '{name}'");
                config["routes"][route]["match"]["matchConditions"] =
                    json!([{"name": "name", "expression": expression}]);
            }
        });
        let (hung, healthy) = (fake::review("hung", MIB / 2), fake::review("healthy", MIB));
        let at = async |tick: u32| {
            sleep(SECOND / 5 * tick).await;
            let both = [&hung, &healthy].map(|one| ask(&snapshot, one.clone(), LONGEST_TIMEOUT));
            assert_eq!(effects(&join_all(both).await[1]), [Outcome::Allowed]);
        };
        join_all((0..60).map(at)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_small_slow_call_does_not_give_way_to_a_flood_of_large_ones() {
    let snapshot = snapshot(&[policy(Action::Deny, json!({}), Allow(3000))], |_| {});
    let at = async |(tenths, bytes): (u32, usize)| {
        sleep(SECOND / 10 * tenths).await;
        effects(&ask(&snapshot, fake::review("a", bytes), LONGEST_TIMEOUT).await)[0]
    };
    // The last has to wait for memory, when all the others are slow.
    let large = 7 * MIB / 2;
    let reviews = [(0, large), (1, large), (2, large), (3, 0), (15, large)];
    let (kept, lost) = (Outcome::Allowed, Outcome::FailedClosed);
    assert_eq!(
        join_all(reviews.map(at)).await,
        [kept, lost, lost, kept, kept]
    );
}

#[tokio::test(start_paused = true)]
async fn one_large_review_reaches_every_one_of_twelve_audit_backends() {
    let policies = vec![policy(Action::Audit, json!({}), Deny(500)); 12];
    let review = fake::review("a", 2 * MIB);
    let decision = ask(&snapshot(&policies, |_| {}), review, LONGEST_TIMEOUT).await;
    assert_eq!(effects(&decision), [Outcome::WouldDeny; 12]);
    assert_eq!(decision.elapsed, Duration::ZERO);
}

const REVIEWS: usize = 24;

fn random_policy(random: &mut Rng, mutating: bool) -> Policy {
    let mut behaviour = || {
        let delay = random.choice([1, 20, 450, 1300, 4100]).unwrap();
        let fault = random.choice([NotSent, Broken, Unavailable, BadAnswer]);
        match random.u8(..12) {
            0 | 1 => Deny(delay),
            2 => Hang,
            3 => Fail(fault.unwrap(), 1),
            4 => AllowAtLength(delay),
            5 | 6 if mutating => Patch(delay),
            _ => Allow(delay),
        }
    };
    let mut behaviours: Vec<_> = (0..REVIEWS).map(|_| behaviour()).collect();
    behaviours.push(Allow(1));
    match random.u8(..8) {
        0 => behaviours = vec![Hang],
        1 => behaviours = vec![Fail(NotSent, 1)],
        // One tenant stalls the handler again and again.
        2 => behaviours[..14].fill(Hang),
        _ => {}
    }
    let mut settings = json!({
        "mutating": mutating,
        "failurePolicy": random.choice(["Fail", "Ignore", "Ignore"]),
        "timeout": random.choice(["500ms", "2s", "5s"]),
        "maxConcurrency": random.choice([1, 4, 256, 256]),
        "breaker": random.u8(..4) > 0,
    });
    match random.u8(..4) {
        0 => settings["cache"] = json!({}),
        1 => settings["sideEffects"] = "NoneOnDryRun".into(),
        2 if !mutating => settings["view"] = json!({"omit": ["/userInfo"]}),
        _ => settings["hedgeAfter"] = "100ms".into(),
    }
    Policy {
        action: random
            .choice([Action::Deny, Action::Deny, Action::Warn, Action::Audit])
            .unwrap(),
        settings,
        behaviours,
    }
}

/// Overlapping reviews of several sizes, from clients with several timeouts.
async fn traffic(snapshot: &Arc<Snapshot>, seed: u64) -> Vec<(Duration, Decision)> {
    let mut random = Rng::with_seed(seed);
    let one = |number: usize| {
        let review = fake::review(&number.to_string(), random.choice([0, 0, 9000]).unwrap());
        let timeout = SECOND * random.choice([1, 2, 5, 30, 30]).unwrap();
        async move {
            sleep(Duration::from_millis(733 * number as u64)).await;
            (timeout, ask(snapshot, review, timeout).await)
        }
    };
    join_all((0..REVIEWS).map(one)).await
}

#[tokio::test(start_paused = true)]
async fn random_mixes_allow_nothing_silently_and_advisory_calls_change_no_answer() {
    let (mut allowed, mut failed_open, mut overloaded) = (0, 0, 0);
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let mutating = random.bool();
        let policies = (0..random.usize(1..=5)).map(|_| random_policy(random, mutating));
        let policies: Vec<_> = policies.collect();
        let whole = snapshot(&policies, |_| {});
        let needed =
            (whole.plan).time_needed(Phase::of(&whole.config.backends[0]), Selection::Everything);
        // The advisory routes stay, so that the entry keeps its timeout, but match nothing.
        let enforced_only = snapshot(&policies, |config| {
            let routes = config["routes"].as_array_mut().unwrap();
            for route in routes.iter_mut().filter(|route| route["action"] != "Deny") {
                route["match"]["objectSelector"] = json!({"matchLabels": {"never": "set"}});
            }
        });
        let alone = traffic(&enforced_only, seed).await;
        for ((timeout, decision), (_, alone)) in traffic(&whole, seed).await.iter().zip(alone) {
            let name = &decision.review.name;
            let case = format!("seed {seed}, review {name}: {:?}", decision.calls);

            assert_eq!(decision.answer.denial, alone.answer.denial, "{case}");
            assert_eq!(decision.answer.patch, alone.answer.patch, "{case}");
            assert!(decision.elapsed < timeouts::registered(needed).max(*timeout));
            assert!(decision.elapsed <= alone.elapsed + SECOND / 5 || decision.elapsed < *timeout);

            let is_overload = |f: &Failure| f.cause == Cause::Overload;
            overloaded += alone
                .calls
                .iter()
                .filter(|c| c.result.as_ref().is_err_and(is_overload))
                .count();
            if decision.answer.denial.is_some() {
                continue;
            }
            allowed += 1;
            let enforcing = policies.iter().enumerate();
            for (position, policy) in enforcing.filter(|(_, p)| p.action == Action::Deny) {
                let own_timeout = whole.config.backends[position].timeout.0.as_millis() as u64;
                let direct_verdict = match policy.behaviour(name) {
                    Allow(delay) | Patch(delay) | AllowAtLength(delay) if delay < own_timeout => {
                        Some(true)
                    }
                    Deny(delay) if delay < own_timeout => Some(false),
                    _ => None,
                };
                let call = decision.calls.iter().find(|call| call.position == position);
                let has_failed_open = call.unwrap().effect() == Outcome::FailedOpen;
                failed_open += usize::from(has_failed_open);
                let is_ignored = policy.settings["failurePolicy"] == "Ignore";
                assert!(is_ignored || !has_failed_open, "{case}");
                assert_eq!(direct_verdict, (!has_failed_open).then_some(true), "{case}");
            }
        }
    }
    assert!(allowed > 1000 && failed_open > 200 && overloaded > 20);
}
