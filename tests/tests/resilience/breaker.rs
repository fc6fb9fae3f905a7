//! What opens a breaker, and what an open one changes.

use std::time::{Duration, Instant};

use admission_gateway_tests::{Backend, Call, Gateway, Reply, Verdict, eventually};
use futures_util::future::join_all;
use serde_json::json;

use crate::scene::{named, pod, routed, transports};

fn as_named(call: &Call) -> Reply {
    match call.request()["name"].as_str().unwrap() {
        "hang" => Reply::hang(),
        "slow" => Reply::allow().after(Duration::from_secs(2)),
        "reset" => Reply::reset(),
        "garbage" => Reply::raw(200, "garbage"),
        "error" => Reply::raw(500, ""),
        _ => Reply::deny("no"),
    }
}

fn cause<'a>(verdict: &'a Verdict, backend: &str) -> &'a str {
    let cause = verdict.annotation(&format!("{backend}.failed-open"));
    cause.unwrap_or_else(|| panic!("{backend} did not fail open: {verdict:?}"))
}

fn skipped(verdict: &Verdict, backend: &str) -> bool {
    cause(verdict, backend).contains("breaker is open")
}

#[tokio::test]
async fn ten_failures_in_a_row_open_the_breaker_and_an_answer_closes_it() {
    for builder in transports() {
        let backend = builder.start(as_named).await;
        let entry = backend.config_with("policy", json!({"failurePolicy": "Ignore"}));
        let gateway = Gateway::start(routed(&[entry])).await;
        let fail = async |times| {
            for _ in 0..times {
                assert!(!skipped(&gateway.validate(&named("reset")).await, "policy"));
            }
        };
        fail(9).await;
        assert_eq!(gateway.validate(&pod()).await.message(), "policy: no");
        fail(10).await;
        assert!(skipped(&gateway.validate(&pod()).await, "policy"));
        let enforced = async || gateway.validate(&pod()).await.message() == "policy: no";
        eventually("the breaker to close", enforced).await;
    }
}

#[tokio::test]
async fn bad_replies_and_shortened_deadlines_never_switch_a_policy_off() {
    for builder in transports() {
        let backend = builder.start(as_named).await;
        let entry = backend.config_with("policy", json!({"failurePolicy": "Ignore"}));
        let gateway = Gateway::start(routed(&[entry])).await;
        for (fault, timeout) in [("garbage", 30), ("error", 30), ("slow", 1)] {
            let (path, review) = (format!("/validate?timeout={timeout}s"), named(fault));
            for verdict in join_all((0..15).map(|_| gateway.review(&path, &review))).await {
                assert!(!skipped(&verdict, "policy"), "{fault}");
            }
            let verdict = gateway.validate(&pod()).await;
            assert_eq!(verdict.message(), "policy: no", "{fault}");
        }
    }
}

#[tokio::test]
async fn a_backend_that_fails_closed_or_has_no_breaker_is_always_tried() {
    let unbroken = json!({"failurePolicy": "Ignore", "breaker": false});
    for (settings, allowed) in [(json!({}), false), (unbroken, true)] {
        let backend = Backend::http(as_named).await;
        let gateway = Gateway::start(routed(&[backend.config_with("policy", settings)])).await;
        for _ in 0..15 {
            assert_eq!(gateway.validate(&named("reset")).await.allowed(), allowed);
        }
        assert_eq!(gateway.validate(&pod()).await.message(), "policy: no");
    }
}

#[tokio::test]
async fn four_hung_mutators_that_fail_open_keep_the_deadline_and_then_cost_no_wait() {
    let (http, grpc) = (Backend::http(as_named).await, Backend::grpc(as_named).await);
    let settings = json!({"mutating": true, "failurePolicy": "Ignore", "timeout": "10s"});
    let mutators = [("a", &http), ("b", &grpc), ("c", &http), ("d", &grpc)];
    let entries = mutators.map(|(name, backend)| backend.config_with(name, settings.clone()));
    let (gateway, review) = (Gateway::start(routed(&entries)).await, named("hang"));
    let breakers_open = async || {
        let start = Instant::now();
        let verdict = gateway.review("/mutate?timeout=10s", &review).await;
        assert!(start.elapsed() < Duration::from_secs(10));
        assert!(verdict.allowed());
        mutators.map(|(name, _)| skipped(&verdict, name)) == [true; 4]
    };
    // Each mutator uses up the deadline until its breaker opens, and then the next one does.
    let mut rounds = 0;
    while !join_all((0..10).map(|_| breakers_open()))
        .await
        .contains(&true)
    {
        rounds += 1;
        assert!(rounds <= 8, "the breakers never opened");
        // The calls run on for the rest of their own timeout, which nothing outside shows.
        tokio::time::sleep(Duration::from_millis(1500)).await;
    }
    assert!(rounds >= 4);
}
