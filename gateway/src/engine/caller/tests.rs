use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use admission_gateway_backends::FailureClass::{BadAnswer, Broken, NotSent, Unavailable};
use admission_gateway_config::Limits;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::fake::Behaviour::{self, Allow, Deny, Fail, Hang, Overflow};
use super::fake::{self, Attempts};
use super::*;

const SECOND: Duration = Duration::from_secs(1);

/// A backend with a timeout of 3 s that fails open, unless the settings say otherwise.
fn backend(
    settings: Value,
    endpoints: usize,
    script: impl Fn(&str, usize) -> Behaviour + Send + Sync + 'static,
) -> (Arc<Caller>, Attempts) {
    let mut all = json!({"http": {"url": "http://b"}, "timeout": "3s", "failurePolicy": "Ignore"});
    json_patch::merge(&mut all, &settings);
    let (settings, memory) = (serde_json::from_value(all), Memory::new(&Limits::default()));
    fake::caller(&settings.unwrap(), &memory, endpoints, script)
}

/// Whether the backend allowed the object, or why it gave no verdict.
async fn ask_under(action: Action, caller: &Arc<Caller>, name: &str) -> Result<bool, Cause> {
    let context = caller.context(action, Instant::now() + 4 * SECOND);
    let (reply, _) = caller.call(&fake::review(name, 0), context).await;
    reply.map(|v| v.denial.is_none()).map_err(|f| f.cause)
}

async fn ask(caller: &Arc<Caller>, name: &str) -> Result<bool, Cause> {
    ask_under(Action::Deny, caller, name).await
}

#[tokio::test(start_paused = true)]
async fn objects_that_crash_or_stall_a_handler_never_switch_it_off_for_others() {
    for upset in [Fail(Broken, 0), Hang] {
        let (caller, _) = backend(json!({}), 1, move |name, _| match name {
            "odd" => upset,
            _ => Deny(1300),
        });
        for _ in 0..20 {
            join_all((0..15).map(|_| ask(&caller, "odd"))).await;
            sleep(SECOND / 2).await;
            assert!(!caller.load().breaker_open);
        }
        assert_eq!(ask(&caller, "other").await, Ok(false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_is_down_is_skipped_where_it_cannot_block_until_it_is_back() {
    for outage in [Fail(NotSent, 0), Hang] {
        let is_down = Arc::new(AtomicBool::new(true));
        let down = is_down.clone();
        let script = move |_: &str, _| if down.load(Relaxed) { outage } else { Deny(5) };
        let (caller, _) = backend(json!({"failurePolicy": "Fail"}), 1, script);
        join_all((0..10).map(|_| ask(&caller, "a"))).await;
        sleep(4 * SECOND).await;

        let start = Instant::now();
        let warned = ask_under(Action::Warn, &caller, "a").await;
        assert_eq!(
            (warned, start.elapsed()),
            (Err(Cause::Breaker), Duration::ZERO)
        );
        assert_ne!(ask(&caller, "a").await, Err(Cause::Breaker));

        // No review is needed to notice the recovery, so none is skipped after a quiet spell.
        is_down.store(false, Relaxed);
        sleep(2 * SECOND).await;
        assert_eq!(ask_under(Action::Warn, &caller, "a").await, Ok(false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_hangs_on_the_probe_alone_is_found_to_be_up_by_a_real_review() {
    let (caller, _) = backend(
        json!({}),
        1,
        |name, _| if name == "ok" { Deny(5) } else { Hang },
    );
    join_all((0..10).map(|_| ask(&caller, "odd"))).await;
    sleep(4 * SECOND).await;
    assert_eq!(ask(&caller, "ok").await, Err(Cause::Breaker));
    sleep(SECOND).await;
    assert_eq!(ask(&caller, "ok").await, Ok(false));
}

#[tokio::test(start_paused = true)]
async fn without_a_breaker_a_backend_is_neither_skipped_nor_probed() {
    let (caller, attempts) = backend(json!({"breaker": false}), 1, |_, _| Hang);
    for _ in 0..15 {
        assert_eq!(ask(&caller, "a").await, Err(Cause::Timeout));
    }
    assert_eq!(*attempts.lock(), ["a"; 15]);
}

#[tokio::test(start_paused = true)]
async fn a_pause_of_the_gateway_is_not_taken_for_a_timeout() {
    // The backend answers within 5 ms of the gateway's running time.
    let (caller, _) = backend(json!({}), 1, |_, _| Deny(3005));
    let asking = tokio::spawn(async move { ask(&caller, "a").await });
    sleep(Duration::from_millis(1)).await;
    tokio::time::advance(3 * SECOND).await;
    assert_eq!(asking.await.unwrap(), Ok(false));
}

#[tokio::test(start_paused = true)]
async fn a_call_is_repeated_only_where_that_is_safe_and_can_help() {
    let (pure, effects) = (json!({}), json!({"sideEffects": "NoneOnDryRun"}));
    let never = json!({"retry": false});
    for (settings, endpoints, first, is_repeated) in [
        (&effects, 1, Fail(NotSent, 0), true),
        (&never, 3, Fail(NotSent, 0), true),
        (&pure, 1, Fail(Broken, 0), true),
        (&effects, 3, Fail(Broken, 0), false),
        (&never, 3, Fail(Broken, 0), false),
        (&pure, 3, Fail(Unavailable, 0), true),
        (&pure, 1, Fail(Unavailable, 0), false),
        (&effects, 3, Fail(Unavailable, 0), false),
        (&pure, 3, Hang, true),
        (&pure, 1, Hang, false),
        (&effects, 3, Hang, false),
        (&pure, 3, Fail(BadAnswer, 0), false),
    ] {
        let script = move |_: &str, earlier| if earlier == 0 { first } else { Allow(5) };
        let (caller, attempts) = backend(settings.clone(), endpoints, script);
        let outcome = (ask(&caller, "a").await.is_ok(), attempts.lock().len());
        let expected = (is_repeated, 1 + usize::from(is_repeated));
        assert_eq!(
            outcome, expected,
            "{first:?} at {endpoints} with {settings}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_first_attempt_still_counts_after_a_second_has_gone_out() {
    let (caller, _) = backend(json!({}), 3, |_, earlier| [Deny(2900), Hang, Hang][earlier]);
    assert_eq!(ask(&caller, "a").await, Ok(false));
}

#[tokio::test(start_paused = true)]
async fn repeats_cannot_double_the_load_on_a_backend_in_trouble() {
    let (caller, attempts) = backend(json!({}), 3, |_, _| Fail(Unavailable, 1));
    for _ in 0..2000 {
        assert!(ask(&caller, "a").await.is_err());
    }
    assert!((2100..=2500).contains(&attempts.lock().len()));
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_is_sent_once_more_and_the_first_verdict_counts() {
    for (first, second, outcome, milliseconds, copies) in [
        (Deny(49), Allow(0), Ok(false), 49, 1),
        (Hang, Deny(5), Ok(false), 55, 2),
        (Deny(60), Allow(20), Ok(false), 60, 2),
        (Deny(900), Fail(BadAnswer, 0), Ok(false), 900, 2),
        (Fail(Broken, 60), Deny(900), Ok(false), 950, 2),
        (Hang, Hang, Err(Cause::Timeout), 3000, 2),
        (Hang, Overflow, Err(Cause::Overload), 50, 2),
    ] {
        let script = move |_: &str, earlier: usize| [first, second][earlier];
        let (caller, attempts) = backend(json!({"hedgeAfter": "50ms"}), 1, script);
        let start = Instant::now();
        assert_eq!(ask(&caller, "a").await, outcome, "{first:?}, {second:?}");
        assert_eq!(
            (start.elapsed().as_millis(), attempts.lock().len()),
            (milliseconds, copies),
            "{first:?}, {second:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_already_at_two_endpoints_is_not_hedged() {
    let (caller, attempts) = backend(json!({"hedgeAfter": "1500ms"}), 2, |_, _| Deny(1900));
    assert_eq!(ask(&caller, "a").await, Ok(false));
    assert_eq!(attempts.lock().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn hedges_and_retries_share_one_budget() {
    let settings = json!({"hedgeAfter": "1ms", "breaker": false, "maxConcurrency": 1000});
    let (caller, attempts) = backend(settings, 3, |name, _| match name {
        "slow" => Deny(100),
        _ => Fail(Unavailable, 0),
    });
    let outcomes = join_all((0..1000).map(|_| ask(&caller, "slow"))).await;
    assert_eq!(outcomes, [Ok(false); 1000]);
    let state = caller.load();
    assert_eq!((state.hedges_sent, state.hedges_over_budget), (300, 700));
    assert!(ask(&caller, "failing").await.is_err());
    assert_eq!(attempts.lock().len(), 1301);
}

#[tokio::test(start_paused = true)]
async fn a_burst_that_fits_the_deadline_is_done_and_the_rest_is_overload() {
    let (caller, attempts) = backend(json!({}), 1, |_, _| Allow(200));
    let outcomes = join_all((0..2000).map(|_| ask(&caller, "a"))).await;
    assert!(outcomes.iter().all(Result::is_ok));
    assert_eq!(attempts.lock().len(), 2000);

    let (caller, _) = backend(json!({"maxConcurrency": 1}), 1, |_, _| Deny(1500));
    let outcomes = join_all((0..4).map(|_| ask(&caller, "a"))).await;
    let late = Err(Cause::Overload);
    assert_eq!(outcomes, [Ok(false), Ok(false), late, late]);
}

#[tokio::test(start_paused = true)]
async fn calls_that_queue_for_a_hung_backend_fail_as_they_would_without_the_queue() {
    let (caller, _) = backend(json!({"maxConcurrency": 2}), 1, |_, _| Hang);
    for outcome in join_all((0..8).map(|_| ask(&caller, "a"))).await {
        assert!(matches!(outcome, Err(Cause::Timeout | Cause::Breaker)));
    }
}

#[tokio::test(start_paused = true)]
async fn audits_leave_half_of_a_backends_turns_to_enforced_calls_and_share_no_flight() {
    let settings = json!({"maxConcurrency": 4, "cache": {}});
    let (caller, _) = backend(settings, 1, |name, _| match name.parse() {
        Ok(0..9) => Hang,
        _ => Allow(5),
    });
    let names: Vec<_> = (0..10).map(|number| number.to_string()).collect();
    let audits = join_all(names.iter().map(|n| ask_under(Action::Audit, &caller, n)));
    let enforced = async {
        sleep(SECOND / 10).await;
        let start = Instant::now();
        assert_eq!(ask(&caller, "9").await, Ok(true));
        assert!(start.elapsed() < SECOND / 10);
    };
    tokio::join!(audits, enforced);
}
