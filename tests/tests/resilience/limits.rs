//! The gateway's own limits never let a write past an enforcing backend, under `Ignore` either.

use std::time::{Duration, Instant};

use admission_gateway_tests::{Backend, Gateway, Protocol, Reply, eventually};
use futures_util::future::join_all;
use serde_json::json;
use tokio::net::TcpStream;

use super::common::{descriptors, padded, pod, routed, transports};
use super::wire::Connection;

#[tokio::test]
async fn ignore_does_not_excuse_a_call_that_never_got_its_turn() {
    let backend = Backend::http(|_| Reply::deny("no").after(Duration::from_secs(1))).await;
    let settings = json!({"timeout": "5s", "maxConcurrency": 1, "failurePolicy": "Ignore"});
    let gateway = Gateway::start(routed(&[backend.config_with("policy", settings)])).await;
    let review = pod();
    let send = |_| gateway.review("/validate?timeout=7s", &review);
    let verdicts = join_all((0..20).map(send)).await;
    let saying = |text| {
        verdicts
            .iter()
            .filter(|v| v.message().contains(text))
            .count()
    };
    let (denied, overloaded) = (saying("policy: no"), saying("overloaded"));
    // The deadline leaves time for six calls at most.
    assert!(
        denied + overloaded == 20 && overloaded >= 14,
        "{verdicts:?}"
    );
}

#[tokio::test]
async fn a_denial_past_the_reply_limit_refuses_whatever_the_size_of_its_object() {
    for builder in transports() {
        let backend = builder
            .start(|_| Reply::deny("a violation; ".repeat(6000)))
            .await;
        let settings = json!({"failurePolicy": "Ignore", "maxReplyBytes": "64Ki"});
        let gateway = Gateway::start(routed(&[backend.config_with("policy", settings)])).await;
        for review in [pod(), padded(100_000)] {
            let verdict = gateway.validate(&review).await;
            assert_eq!((verdict.allowed(), verdict.code()), (false, 500));
            assert!(verdict.message().contains("maxReplyBytes"), "{verdict:?}");
        }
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
