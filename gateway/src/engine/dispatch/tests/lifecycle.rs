//! Workloads, existing violations, exceptions, overrides and shadows, on a paused clock.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use admission_gateway_backends::Review;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use jiff::Timestamp;

use super::*;
use crate::engine::decision::Waiver;
use crate::engine::workloads::{OwnerReference, StoredWorkloads, WorkloadReader};
use crate::record::Agreement;

const CONTROLLER: &str = "system:serviceaccount:kube-system:replicaset-controller";

fn write(user: &str, kind: &str, object: Value, old: Value) -> Arc<Review> {
    let group = if kind == "Pod" { "" } else { "apps" };
    let request = json!({
        "uid": "1",
        "name": object["metadata"]["name"],
        "namespace": "shop",
        "operation": if old.is_null() { "CREATE" } else { "UPDATE" },
        "kind": {"group": group, "version": "v1", "kind": kind},
        "resource": {"group": group, "version": "v1", "resource": format!("{}s", kind.to_lowercase())},
        "userInfo": {"username": user},
        "object": object,
        "oldObject": old,
    });
    let body =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    Arc::new(Review::parse(body.to_string().into()).unwrap())
}

fn deployment(image: &str) -> Value {
    let template = json!({"spec": {"containers": [{"image": image}]}});
    json!({"metadata": {"name": "web"}, "spec": {"template": template}})
}

fn pod_of_web(user: &str) -> Arc<Review> {
    let owner = json!({"kind": "ReplicaSet", "name": "web-abc", "controller": true});
    let metadata = json!({"name": "web-abc-1", "labels": {"pod-template-hash": "abc"}, "ownerReferences": [owner]});
    write(user, "Pod", json!({"metadata": metadata}), Value::Null)
}

async fn ask_with(
    snapshot: &Arc<Snapshot>,
    phase: Phase,
    review: Arc<Review>,
    edit: impl FnOnce(&mut Question),
) -> Decision {
    let body = snapshot.memory.admit(Action::Deny, review.body().len());
    let mut question = Question {
        body_memory: Some(body.await.expect("the review was turned away")),
        phase,
        ..Question::offline(review, NamespaceSource::Unknown)
    };
    edit(&mut question);
    decide(snapshot.clone(), question).await.complete().await
}

async fn validate(snapshot: &Arc<Snapshot>, review: Arc<Review>) -> Decision {
    ask_with(snapshot, Phase::Validate, review, |_| {}).await
}

fn at(time: &str) -> Timestamp {
    time.parse().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_template_is_judged_after_the_mutators_and_never_more_strictly_than_the_route() {
    use Action::{Audit, Warn};
    for (action, workloads, expected) in [
        (Action::Deny, Action::Deny, Action::Deny),
        (Action::Deny, Warn, Warn),
        (Warn, Action::Deny, Warn),
        (Audit, Action::Deny, Audit),
    ] {
        let policies = [
            policy(action, json!({}), Deny(1)),
            policy(Action::Deny, json!({"mutating": true}), Patch(1)),
        ];
        let snapshot = snapshot(&policies, |config| {
            config["routes"][0]["workloads"] = json!(workloads)
        });
        let decision = validate(
            &snapshot,
            write("a", "Deployment", deployment("a"), Value::Null),
        )
        .await;
        let [call] = &decision.calls[..] else {
            panic!("{:?}", decision.calls)
        };
        assert_eq!((call.action, call.about_template), (expected, true));
        assert_eq!(decision.answer.denial.is_some(), expected == Action::Deny);
        assert!(decision.answer.patch.is_none());
        let pod = decision.predicted_pod.as_ref().unwrap().object().unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&pod).unwrap()["b1"], 1);
        assert_eq!(decision.record(false).workload.unwrap(), "Deployment/web");
    }
}

#[tokio::test(start_paused = true)]
async fn an_update_that_leaves_the_template_alone_is_never_refused() {
    for behaviour in [Deny(1), Hang, Fail(BadAnswer, 1)] {
        let policies = [policy(Action::Deny, json!({}), behaviour)];
        let snapshot = snapshot(&policies, |config| {
            config["routes"][0]["workloads"] = json!("Deny")
        });
        for (old, is_refused) in [("a", false), ("b", true)] {
            let decision = validate(
                &snapshot,
                write("a", "Deployment", deployment("a"), deployment(old)),
            )
            .await;
            assert_eq!(
                decision.answer.denial.is_some(),
                is_refused,
                "{behaviour:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_template_of_any_shape_gets_a_verdict() {
    fn value(random: &mut Rng, depth: u8) -> Value {
        const KEYS: [&str; 12] = [
            "spec",
            "metadata",
            "labels",
            "containers",
            "resources",
            "limits",
            "ports",
            "tolerations",
            "volumes",
            "volumeMounts",
            "affinity",
            "hostNetwork",
        ];
        match random.u8(..if depth == 0 { 3 } else { 8 }) {
            0 => Value::Null,
            1 => true.into(),
            2 => "é".into(),
            3 | 4 => (0..2).map(|_| value(random, depth - 1)).collect(),
            _ => (0..6)
                .map(|_| (KEYS[random.usize(..KEYS.len())], value(random, depth - 1)))
                .collect(),
        }
    }
    let policies = [policy(Action::Deny, ignoring(), Deny(1))];
    let snapshot = snapshot(&policies, |config| {
        config["routes"][0]["workloads"] = json!("Deny")
    });
    let random = &mut Rng::with_seed(14);
    for kind in ["Deployment", "StatefulSet", "DaemonSet"].repeat(60) {
        let template = json!({"metadata": value(random, 2), "spec": value(random, 4)});
        let object = json!({"metadata": {"name": "é".repeat(40)}, "spec": {"template": template}});
        let decision = validate(&snapshot, write("a", kind, object, Value::Null)).await;
        assert!(decision.answer.denial.is_some(), "{template}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hung_backend_that_warns_of_templates_holds_no_enforced_memory() {
    let snapshot = snapshot(&[policy(Action::Deny, json!({}), Hang)], |config| {
        config["routes"][0]["workloads"] = json!("Warn")
    });
    let enforced = async {
        sleep(SECOND).await;
        let usage = snapshot
            .memory
            .usage()
            .filter(|usage| usage.action == Action::Deny);
        usage.map(|usage| usage.used).sum::<usize>()
    };
    let review = write(
        "a",
        "Deployment",
        deployment(&"a".repeat(100_000)),
        Value::Null,
    );
    let (decision, used) = tokio::join!(validate(&snapshot, review), enforced);
    assert_eq!((effects(&decision), used), (vec![Outcome::FailedOpen], 0));
}

#[tokio::test(start_paused = true)]
async fn only_a_controllers_pod_is_an_existing_violation_when_it_is_created() {
    let snapshot = snapshot(&[policy(Action::Deny, json!({}), Deny(1))], |config| {
        config["routes"][0]["workloads"] = json!("Deny");
        config["routes"][0]["existingViolations"] = json!("Warn");
    });
    for (review, expected) in [
        (pod_of_web(CONTROLLER), Outcome::WouldDeny),
        (pod_of_web("mallory"), Outcome::Denied),
        (
            write(CONTROLLER, "Deployment", deployment("a"), Value::Null),
            Outcome::Denied,
        ),
        (
            write("a", "Deployment", deployment("a"), deployment("b")),
            Outcome::WouldDeny,
        ),
    ] {
        assert_eq!(effects(&validate(&snapshot, review).await), [expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_warn_could_not_read_in_time_is_read_again_for_deny() {
    struct LateAtFirst(AtomicBool);
    impl WorkloadReader for LateAtFirst {
        fn read<'a>(
            &'a self,
            _: &'a str,
            _: &'a OwnerReference,
            _: blake3::Hash,
            _: Instant,
        ) -> BoxFuture<'a, Option<Bytes>> {
            let mut owner = deployment("a");
            owner["metadata"]["uid"] = "".into();
            let is_in_time = self.0.swap(true, Relaxed);
            Box::pin(async move { is_in_time.then(|| owner.to_string().into()) })
        }
    }
    let policies = [
        policy(Action::Warn, json!({}), Deny(1)),
        policy(Action::Deny, json!({}), Deny(100)),
    ];
    let snapshot = snapshot(&policies, |config| {
        for route in config["routes"].as_array_mut().unwrap() {
            route["workloads"] = json!("Deny");
            route["existingViolations"] = json!("Warn");
        }
    });
    let decision = ask_with(&snapshot, Phase::Validate, pod_of_web(CONTROLLER), |q| {
        q.stored = StoredWorkloads::Cluster(Arc::new(LateAtFirst(false.into())))
    });
    let decision = decision.await;
    let are_existing = decision.calls.iter().map(|call| call.is_existing);
    assert_eq!(Vec::from_iter(are_existing), [Some(false), Some(true)]);
    assert!(decision.answer.denial.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_decision_keeps_no_copy_of_countless_labels() {
    let snapshot = snapshot(&[policy(Action::Warn, json!({}), Deny(1))], |_| {});
    let labels = Value::from_iter((0..10_000).map(|number| (number.to_string(), "")));
    let pod = json!({"metadata": {"name": "web", "labels": labels}});
    let decision = validate(&snapshot, write("a", "Pod", pod, Value::Null)).await;
    let record = decision.record(false);
    assert!(record.calls[0].objects_to.is_some() && record.size() < 2000);
}

#[tokio::test(start_paused = true)]
async fn an_exception_covers_a_workloads_own_pods_until_it_ends() {
    let snapshot = snapshot(&[policy(Action::Deny, json!({}), Deny(1))], |config| {
        config["exceptions"] = json!([{
            "name": "old", "backends": ["b0"], "namespaces": ["shop"], "workloads": ["Deployment/web"],
            "until": "2027-01-24", "reason": "r",
        }]);
    });
    for (user, now, remark) in [
        (CONTROLLER, "2027-01-10T23:59:59Z", Some("(exception old):")),
        (
            CONTROLLER,
            "2027-01-24T23:59:59Z",
            Some("(exception old, until 2027-01-24):"),
        ),
        (CONTROLLER, "2027-01-25T00:00:00Z", None),
        ("mallory", "2027-01-01T00:00:00Z", None),
    ] {
        let answer = ask_with(&snapshot, Phase::Validate, pod_of_web(user), |q| {
            q.now = at(now).into()
        })
        .await
        .answer;
        assert_eq!(answer.denial.is_none(), remark.is_some(), "{user} {now}");
        if let Some(remark) = remark {
            assert!(answer.warnings[0].contains(remark), "{answer:?}");
            assert_eq!(answer.audit_annotations["b0.exception"], "old");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_excepted_mutator_does_not_patch() {
    let policies = [Patch(1); 2].map(|does| policy(Action::Deny, json!({"mutating": true}), does));
    let snapshot = snapshot(&policies, |config| {
        config["exceptions"] =
            json!([{"name": "e", "backends": ["b0"], "namespaces": ["shop"], "reason": "r"}]);
    });
    let decision = ask_with(&snapshot, Phase::Mutate, pod_of_web("a"), |_| {}).await;
    assert_eq!(effects(&decision), [Outcome::WouldPatch, Outcome::Patched]);
    let patch: Value = serde_json::from_slice(&decision.answer.patch.unwrap()).unwrap();
    assert_eq!(patch, json!([{"op": "add", "path": "/b1", "value": 1}]));
}

#[tokio::test(start_paused = true)]
async fn an_override_takes_a_hung_backend_off_the_path_until_it_ends() {
    let snapshot = snapshot(&[policy(Action::Deny, json!({}), Hang)], |_| {});
    for (action, until, expected, waiver) in [
        (None, Timestamp::MAX, Outcome::Skipped, Some(Waiver::Off)),
        (
            Some(Action::Audit),
            Timestamp::MAX,
            Outcome::FailedOpen,
            Some(Waiver::Override),
        ),
        (None, Timestamp::UNIX_EPOCH, Outcome::FailedClosed, None),
    ] {
        let overrides = [Override {
            backend: "b0".into(),
            action,
            until,
            reason: "r".into(),
            by: None,
        }];
        let decision = ask_with(&snapshot, Phase::Validate, pod_of_web("a"), |q| {
            q.overrides = Some(overrides.into())
        })
        .await;
        assert_eq!(
            (effects(&decision), &decision.calls[0].waiver),
            (vec![expected], &waiver)
        );
        assert_eq!(decision.elapsed.is_zero(), waiver.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_shadow_is_compared_after_the_reply_whatever_other_backends_say() {
    for (mutating, primary, shadow, expected) in [
        (false, Allow(1), Allow(1), Agreement::Same),
        (false, Allow(1), Deny(1), Agreement::Verdict),
        (false, Deny(1), Hang, Agreement::Failed),
        (true, Patch(1), Patch(1), Agreement::Patch),
        (true, Allow(1), Allow(1), Agreement::Same),
    ] {
        let policies = [primary, Deny(1), shadow]
            .map(|does| policy(Action::Deny, json!({"mutating": mutating}), does));
        let snapshot = snapshot(&policies, |config| {
            config["backends"][2]["shadowOf"] = json!("b0");
            config["routes"].as_array_mut().unwrap().pop();
        });
        let decision = ask(&snapshot, fake::review("a", 0), LONGEST_TIMEOUT).await;
        let results: Vec<_> = decision.shadows.iter().map(|one| one.result).collect();
        assert_eq!(results, [expected]);
        assert!(decision.elapsed < SECOND && decision.calls.len() == 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_violator_that_is_relabelled_into_a_route_is_no_existing_violation() {
    let condition = json!([{"name": "c", "expression": "object.metadata.labels.tier == 'prod'"}]);
    for (key, clause) in [
        ("objectSelector", json!({"matchLabels": {"tier": "prod"}})),
        ("matchConditions", condition),
    ] {
        let snapshot = snapshot(&[policy(Action::Deny, json!({}), Deny(1))], |config| {
            config["routes"][0]["workloads"] = json!("Deny");
            config["routes"][0]["existingViolations"] = json!("Warn");
            config["routes"][0]["match"][key] = clause;
        });
        let pod = |tier, image| json!({"metadata": {"name": "web", "labels": {"tier": tier}}, "spec": {"containers": [{"image": image}]}});
        let workload = |tier, image| json!({"metadata": {"name": "web"}, "spec": {"template": pod(tier, image)}});
        for (before, expected) in [("dev", Outcome::Denied), ("prod", Outcome::WouldDeny)] {
            for review in [
                write("a", "Pod", pod("prod", "new"), pod(before, "old")),
                write(
                    "a",
                    "Deployment",
                    workload("prod", "new"),
                    workload(before, "old"),
                ),
            ] {
                assert_eq!(
                    effects(&validate(&snapshot, review).await),
                    [expected],
                    "{key} {before}"
                );
            }
        }
    }
}
