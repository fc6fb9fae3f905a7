//! Limits on reviews, replies and bytes in flight.

use std::time::Instant;

use admission_gateway_tests::{Backend, Gateway, Protocol, Reply, eventually, merged};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio_util::sync::CancellationToken;

use super::common::{MIB, named, padded, pod, routed, serving, transports};
use super::wire::{self, Connection, PROTOCOLS, says_close};

#[tokio::test]
async fn an_update_of_the_largest_object_reaches_backends_whole() {
    let mut review = padded(3 * MIB);
    review["request"]["operation"] = "UPDATE".into();
    review["request"]["oldObject"] = merged(review["request"]["object"].clone(), json!({"old": 1}));
    for (builder, protocol) in transports().into_iter().zip(PROTOCOLS) {
        let backend = builder.start(|_| Reply::deny("no")).await;
        let gateway = serving(&backend, json!({})).await;
        let verdict = gateway.client(protocol).review("/validate", &review).await;
        assert_eq!(verdict.message(), "policy: no");
        assert!(backend.calls()[0].request() == &review["request"]);
    }
}

#[tokio::test]
async fn a_review_of_the_limit_is_answered_and_one_byte_more_gets_413() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let gateway = serving(&backend, json!({"limits": {"maxReviewBytes": "1Mi"}})).await;
    let fitting = MIB - padded(0).to_string().len();
    for protocol in PROTOCOLS {
        let mut connection = Connection::to(&gateway, protocol).await;
        let answer = connection.validate(&padded(fitting)).await;
        assert!(answer.verdict().allowed());
        let refusal = connection.validate(&padded(fitting + 1)).await;
        assert_eq!(refusal.status, 413);
        assert!(refusal.body.contains("maxReviewBytes"), "{refusal:?}");
        assert_eq!(says_close(&refusal), protocol == Protocol::Http1);
    }
    assert_eq!(backend.count(), 2);
}

#[tokio::test]
async fn a_huge_body_is_refused_before_it_arrives_and_is_never_kept() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let gateway = serving(&backend, json!({"limits": {"maxReviewBytes": "1Mi"}})).await;
    let before = gateway.process().peak_memory();
    let head = "POST /validate HTTP/1.1\r\nhost: a\r\n";

    let mut declared = wire::raw(&gateway).await;
    let request = format!("{head}content-length: {}\r\n\r\n", 1_u64 << 40);
    declared.write_all(request.as_bytes()).await.unwrap();

    let (reading, mut writing) = tokio::io::split(wire::raw(&gateway).await);
    let chunk = format!("{MIB:x}\r\n{}\r\n", " ".repeat(MIB));
    let send = async {
        let request = format!("{head}transfer-encoding: chunked\r\n\r\n");
        writing.write_all(request.as_bytes()).await?;
        for _ in 0..64 {
            writing.write_all(chunk.as_bytes()).await?;
        }
        writing.shutdown().await
    };
    let (_, chunked) = tokio::join!(send, wire::until_closed(reading));

    for reply in [chunked, wire::until_closed(declared).await] {
        assert!(reply.starts_with("HTTP/1.1 413"), "{reply}");
    }
    assert!(gateway.process().peak_memory() - before < 32 * MIB as u64);
}

#[tokio::test]
async fn large_reviews_past_the_budget_get_503_while_small_ones_are_answered() {
    for protocol in PROTOCOLS {
        let release = CancellationToken::new();
        let held = release.clone();
        let backend = Backend::http(move |call| match call.request()["name"] == "large" {
            true => Reply::allow().when(held.clone().cancelled_owned()),
            false => Reply::deny("no"),
        });
        let backend = backend.await;
        let limits = json!({"maxReviewBytes": "2Mi", "maxBytesInFlight": "4Mi"});
        let config = routed(&[backend.config_with("policy", json!({"timeout": "28s"}))]);
        let gateway = Gateway::start(merged(config, json!({"server": {"limits": limits}}))).await;
        let (client, large) = (gateway.client(protocol), padded(7 * MIB / 4));
        let meanwhile = async {
            eventually("the first call", async || backend.count() == 1).await;
            let (body, start) = (large.to_string(), Instant::now());
            let refusal = client.post("/validate", body).await.unwrap();
            // It waits half a second for memory. The rest is for the upload.
            assert!(
                (500..3000).contains(&start.elapsed().as_millis()),
                "{:?}",
                start.elapsed()
            );
            assert_eq!(refusal.status, 503);
            assert!(refusal.body.contains("maxBytesInFlight"), "{refusal:?}");
            let small = client.review("/validate", &pod()).await;
            assert_eq!(small.message(), "policy: no");
            release.cancel();
        };
        let (first, ()) = tokio::join!(client.review("/validate", &large), meanwhile);
        assert!(first.allowed());
        assert!(client.review("/validate", &large).await.allowed());
    }
}

#[tokio::test]
async fn a_reply_past_the_limit_is_a_failure_of_that_call_alone() {
    for builder in transports() {
        let backend = builder.start(|call| {
            let length = call.request()["name"].as_str().unwrap().parse().unwrap();
            Reply::allow().warn("w".repeat(length))
        });
        let backend = backend.await;
        let entry = backend.config_with("policy", json!({"maxReplyBytes": "64Ki"}));
        let gateway = Gateway::start(routed(&[entry])).await;
        let verdict = gateway.validate(&named("66000")).await;
        assert_eq!((verdict.allowed(), verdict.code()), (false, 500));
        assert!(verdict.message().contains("maxReplyBytes"), "{verdict:?}");
        assert!(gateway.validate(&named("65000")).await.allowed());
        assert_eq!(backend.count(), 2);
    }
}
