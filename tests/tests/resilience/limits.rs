//! The gateway's own limits never let a write past an enforcing backend, under `Ignore` either.

use std::time::{Duration, Instant};

use admission_gateway_tests::{Backend, Gateway, Protocol, Reply, eventually, merged};
use futures_util::future::join_all;
use serde_json::json;
use tokio::net::TcpStream;

use super::common::{descriptors, padded, pod, routed, transports};
use super::wire::Connection;

#[tokio::test]
async fn ignore_does_not_excuse_a_limit_of_the_gateways_own() {
    let backend = Backend::http(|call| match call.request()["name"].as_str() {
        Some("large") => Reply::deny(call.object().to_string()),
        _ => Reply::deny("no").after(Duration::from_millis(700)),
    });
    let limits = json!({"timeout": "1s", "maxConcurrency": 1, "maxReplyBytes": "64Ki"});
    let settings = merged(limits, json!({"failurePolicy": "Ignore"}));
    let backend = backend.await;
    let gateway = Gateway::start(routed(&[backend.config_with("policy", settings)])).await;
    assert!(!gateway.validate(&padded(100_000)).await.allowed());
    let review = pod();
    let send = |_| gateway.review("/validate?timeout=3s", &review);
    let verdicts = join_all((0..8).map(send)).await;
    assert!(
        verdicts.iter().all(|verdict| !verdict.allowed()),
        "{verdicts:?}"
    );
    assert!(verdicts.iter().any(|v| v.message().contains("overloaded")));
}

#[tokio::test]
async fn a_denial_that_is_far_longer_than_its_object_still_refuses() {
    for builder in transports() {
        let backend = builder
            .start(|_| Reply::deny("a violation; ".repeat(6000)))
            .await;
        let settings = json!({"failurePolicy": "Ignore", "maxReplyBytes": "64Ki"});
        let gateway = Gateway::start(routed(&[backend.config_with("policy", settings)])).await;
        let verdict = gateway.validate(&pod()).await;
        assert!(!verdict.allowed(), "{verdict:?}");
    }
}

#[tokio::test]
async fn running_out_of_descriptors_opens_no_breaker() {
    const LIMIT: usize = 64;
    for builder in transports() {
        let backend = builder.start(|_| Reply::deny("no")).await;
        let entry = backend.config_with("policy", json!({"failurePolicy": "Ignore"}));
        let gateway = Gateway::builder(routed(&[entry])).after_shell(&format!("ulimit -n {LIMIT}"));
        let gateway = gateway.start().await;
        let mut connection = Connection::to(&gateway, Protocol::Http1).await;
        let connect = |_| TcpStream::connect(("127.0.0.1", gateway.port()));
        let _idle_callers = join_all((0..LIMIT).map(connect)).await;
        eventually("the limit", async || descriptors(&gateway) >= LIMIT).await;

        // A breaker opens a quarter of a second after the tenth failure.
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(2) {
            let verdict = connection.validate(&pod()).await.verdict();
            assert!(!verdict.allowed(), "{verdict:?}");
        }
    }
}
