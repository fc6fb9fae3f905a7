//! What opens a breaker, and what an open one changes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use admission_gateway_tests::{
    Backend, BackendBuilder, Call, Gateway, Protocol, Reply, Scrape, Signal, Verdict, eventually,
    raise_priority,
};
use futures_util::future::join_all;
use serde_json::json;

use super::common::{named, pod, routed, transports};
use super::wire::Connection;

fn as_named(call: &Call) -> Reply {
    match call.request()["name"].as_str().unwrap() {
        "hang" => Reply::hang(),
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

async fn breakers_open(gateway: &Gateway) -> f64 {
    Scrape::of(gateway).await.sum("backend_breaker_open", &[])
}

#[tokio::test]
async fn a_backend_that_is_down_is_skipped_until_it_is_back() {
    for builder in transports() {
        let mut backend = builder.start(as_named).await;
        let entry = backend.config_with("policy", json!({"failurePolicy": "Ignore"}));
        let gateway = Gateway::start(routed(&[entry])).await;
        backend.stop().await;
        for _ in 0..10 {
            assert!(!skipped(&gateway.validate(&pod()).await, "policy"));
        }
        let is_open = async || skipped(&gateway.validate(&pod()).await, "policy");
        eventually("the breaker to open", is_open).await;

        backend.restart().await;
        let is_closed = async || breakers_open(&gateway).await == 0.0;
        eventually("the breaker to close with no review", is_closed).await;
        assert_eq!(gateway.validate(&pod()).await.message(), "policy: no");
    }
}

#[tokio::test]
async fn objects_that_crash_stall_or_confuse_a_handler_never_switch_a_policy_off() {
    for builder in transports() {
        let backend = builder.start(as_named).await;
        let settings = json!({"failurePolicy": "Ignore", "timeout": "4s"});
        let gateway = Gateway::start(routed(&[backend.config_with("policy", settings)])).await;
        for fault in ["reset", "hang", "garbage", "error"] {
            let review = named(fault);
            backend.take_calls();
            for verdict in join_all((0..15).map(|_| gateway.validate(&review))).await {
                assert!(!skipped(&verdict, "policy"), "{fault}");
            }
            if fault == "hang" {
                // A healthy call before the probe would end the suspicion, and leave the probe untested.
                let is_probe =
                    |call: &Arc<Call>| call.request()["name"] == "admission-gateway-probe";
                eventually("the probe", async || backend.calls().iter().any(is_probe)).await;
            }
            let verdict = gateway.validate(&pod()).await;
            assert_eq!(verdict.message(), "policy: no", "{fault}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pause_of_the_gateway_under_load_lets_nothing_past_a_healthy_backend() {
    let check = async |builder: BackendBuilder| {
        let slowly = |_: &Call| Reply::deny("no").after(Duration::from_millis(100));
        let backend = builder.unrecorded().start(slowly).await;
        let settings = json!({"failurePolicy": "Ignore", "timeout": "6s"});
        let gateway = Gateway::start(routed(&[backend.config_with("policy", settings)])).await;
        let caller = async |_| {
            for _ in 0..15 {
                assert_eq!(gateway.validate(&pod()).await.message(), "policy: no");
            }
        };
        let pause = async {
            eventually("some load", async || backend.count() > 60).await;
            gateway.signal(Signal::STOP);
            tokio::time::sleep(Duration::from_secs(7)).await;
            gateway.signal(Signal::CONT);
        };
        tokio::join!(join_all((0..20).map(caller)), pause);
    };
    join_all(transports().map(check)).await;
}

#[tokio::test]
async fn a_backend_that_fails_closed_or_has_no_breaker_is_always_tried() {
    let unbroken = json!({"failurePolicy": "Ignore", "breaker": false});
    for (settings, allowed) in [(json!({}), false), (unbroken, true)] {
        let mut backend = Backend::http(as_named).await;
        // Its breaker shows that the outage has lasted long enough to open one.
        let control = backend.config_with("control", json!({"failurePolicy": "Ignore"}));
        let gateway =
            Gateway::start(routed(&[backend.config_with("policy", settings), control])).await;
        backend.stop().await;
        for _ in 0..15 {
            assert_eq!(gateway.validate(&pod()).await.allowed(), allowed);
        }
        let open = if allowed { 1.0 } else { 2.0 };
        eventually("the outage to be noticed", async || {
            breakers_open(&gateway).await == open
        })
        .await;
        if allowed {
            assert!(!skipped(&gateway.validate(&pod()).await, "policy"));
        }
        backend.restart().await;
        let verdict = gateway.validate(&pod()).await;
        assert!(verdict.message().starts_with("policy: no"), "{verdict:?}");
    }
}

#[tokio::test]
async fn a_hung_warn_backend_stops_costing_writes_a_wait_whatever_its_failure_policy() {
    let backend = Backend::http(|_| Reply::hang()).await;
    let mut config = routed(&[backend.config_with("policy", json!({"timeout": "1s"}))]);
    config["routes"][0]["action"] = "Warn".into();
    let (gateway, review) = (Gateway::start(config).await, pod());
    join_all((0..10).map(|_| gateway.validate(&review))).await;
    let is_open = async || breakers_open(&gateway).await == 1.0;
    eventually("the breaker to open", is_open).await;
    assert!(skipped(&gateway.validate(&review).await, "policy"));
}

#[tokio::test]
async fn four_hung_mutators_that_fail_open_keep_the_deadline_and_then_cost_no_wait() {
    // The answer has half a second to spare, and the node's tests can hold the cores for longer.
    raise_priority();
    let hang = |_: &Call| Reply::hang();
    let (http, grpc) = (Backend::http(hang).await, Backend::grpc(hang).await);
    let settings = json!({"mutating": true, "failurePolicy": "Ignore", "timeout": "10s"});
    let mutators = [("a", &http), ("b", &grpc), ("c", &http), ("d", &grpc)];
    let entries = mutators.map(|(name, backend)| backend.config_with(name, settings.clone()));
    let (gateway, review) = (Gateway::start(routed(&entries)).await, pod());
    let are_skipped = async || {
        let mut connection = Connection::to(&gateway, Protocol::Http1).await;
        let (body, start) = (review.to_string(), Instant::now());
        let response = connection.post("/mutate?timeout=30s", body).await;
        assert!(start.elapsed() < Duration::from_secs(30));
        let verdict = response.unwrap().verdict();
        assert!(verdict.allowed());
        mutators.map(|(name, _)| skipped(&verdict, name)) == [true; 4]
    };
    // The first three use up the deadline, so the fourth is called only once they are skipped.
    for _ in 0..2 {
        assert_eq!(join_all((0..10).map(|_| are_skipped())).await, [false; 10]);
    }
    eventually("every breaker", async || {
        breakers_open(&gateway).await == 4.0
    })
    .await;
    assert!(are_skipped().await);
}
