//! Floods of large reviews and of large replies, with the default limits on memory.
//!
//! A cgroup needs privileges, so the cap is held against the process's peak resident memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use admission_gateway_tests::{Backend, Call, Gateway, Protocol, Reply, merged, route_all};
use bytes::Bytes;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::sync::{Barrier, Mutex};

use super::common::{MIB, named, padded, pod, routed, transports};
use super::wire::Connection;

const REVIEW_BYTES: usize = 12_000_000;
/// The API server's default timeout. It covers the upload, so `sizes` has the test of the wait itself.
const PROMPTLY: Duration = Duration::from_secs(10);
const CAP: u64 = 512 * MIB as u64;
/// So many fit in the default `maxBytesInFlight`.
const FITTING: usize = 6;
/// No call is given up for its memory sooner.
const SLOW: Duration = Duration::from_secs(1);

/// Two floods at once would only measure the machine. This keeps them apart under `cargo test` too.
static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

/// Takes a while over a large review, so that all that were let in are in memory together.
fn reply(call: &Call, reply: Reply) -> Reply {
    let size = (call.grpc.as_ref()).map_or(call.body.len(), |message| message.object.len());
    reply.after(Duration::from_secs(u64::from(size > MIB)))
}

/// Answers without parsing, which would make the test the bottleneck.
async fn http(response: Value) -> Backend {
    let mut review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"});
    review["response"] = response;
    review["response"]["uid"] = pod()["request"]["uid"].take();
    let script = move |call: &Call| {
        let mut review = review.to_string();
        if call.path == "/v1beta1" {
            review = review.replace("k8s.io/v1", "k8s.io/v1beta1");
        }
        reply(call, Reply::raw(200, review))
    };
    Backend::builder().unrecorded().start(script).await
}

/// Bulk made of many small values, which is many times larger as a tree than as text.
fn structured() -> Value {
    let item = json!({"name": "a-setting-of-some-length", "value": "v".repeat(50)});
    let mut review = named("large");
    review["request"]["object"]["spec"]["items"] =
        vec![item.clone(); REVIEW_BYTES / (item.to_string().len() + 1)].into();
    review
}

async fn flood(what: &str, mut config: Value, path: &'static str, review: Value) {
    let _turn = ONE_AT_A_TIME.lock().await;
    for backend in config["backends"].as_array_mut().unwrap() {
        backend["timeout"] = "28s".into();
    }
    // A busy machine takes long to push this much through an unoptimised client.
    config["server"]["limits"]["readTimeout"] = "80s".into();
    let gateway = Gateway::start(config).await;
    let body = Bytes::from(review.to_string());
    assert!(body.len() >= REVIEW_BYTES);
    let mut connections = Vec::new();
    for _ in 0..200 {
        connections.push(Connection::to(&gateway, Protocol::Http1).await);
    }
    let pending = Arc::new(AtomicUsize::new(connections.len()));
    let large = connections.into_iter().map(|mut connection| {
        let (body, pending) = (body.clone(), pending.clone());
        tokio::spawn(async move {
            let start = Instant::now();
            let response = connection.post(path, body).await;
            pending.fetch_sub(1, SeqCst);
            (response.unwrap(), start.elapsed())
        })
    });
    let large = join_all(large);
    let mut small = 0;
    while pending.load(SeqCst) > 0 {
        let verdict = gateway.review(path, &pod()).await;
        assert!(verdict.allowed(), "{verdict:?}");
        small += 1;
        tokio::time::sleep(Duration::from_millis(50)).await;
    }

    let (mut allowed, mut shed, mut slowest_refusal) = (0, 0, Duration::ZERO);
    for (response, elapsed) in large.await.into_iter().map(Result::unwrap) {
        if response.status == 503 {
            slowest_refusal = slowest_refusal.max(elapsed);
        } else if response.verdict().allowed() {
            allowed += 1;
        } else {
            let message = response.verdict().message().to_owned();
            let causes = ["overloaded", "timed out", "ran out of time"];
            let is_for_load = causes.iter().any(|cause| message.contains(cause));
            assert!(is_for_load && elapsed >= SLOW, "{elapsed:?}: {message}");
            shed += 1;
        }
    }
    // A slow call gives way while others wait for its memory. Without them it must go through.
    for _ in allowed..FITTING {
        let mut connection = Connection::to(&gateway, Protocol::Http1).await;
        let response = connection.post(path, body.clone()).await.unwrap();
        assert!(response.verdict().allowed(), "{:?}", response.verdict());
    }
    let peak = gateway.process().peak_memory();
    println!(
        "{what}: {allowed} allowed, {shed} denied for load, the rest refused within {slowest_refusal:.1?}, \
         {small} small reviews meanwhile, peak {} MiB",
        peak / MIB as u64
    );
    assert!(allowed + shed >= FITTING && small > 1);
    assert!(slowest_refusal < PROMPTLY);
    assert!(peak < CAP);
}

fn copies(backend: &Backend, count: usize, settings: Value) -> Value {
    let entry = |number| backend.config_with(&format!("b{number}"), settings.clone());
    routed(&(0..count).map(entry).collect::<Vec<_>>())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_to_http_backends_stays_under_the_cap() {
    let backend = http(json!({"allowed": true})).await;
    let mut config = copies(&backend, 8, json!({}));
    for entry in &mut config["backends"].as_array_mut().unwrap()[..4] {
        entry["reviewVersion"] = "v1beta1".into();
        entry["http"]["url"] = format!("{}/v1beta1", backend.url()).into();
    }
    flood("HTTP", config, "/validate", padded(REVIEW_BYTES)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_to_grpc_backends_stays_under_the_cap() {
    let backend = Backend::builder().grpc().unrecorded();
    let backend = backend.start(|call| reply(call, Reply::allow())).await;
    let config = copies(&backend, 8, json!({}));
    flood("gRPC", config, "/validate", padded(REVIEW_BYTES)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_to_backends_with_views_stays_under_the_cap() {
    let backend = http(json!({"allowed": true})).await;
    let config = copies(&backend, 6, json!({"view": {"omit": ["/userInfo"]}}));
    flood("views", config, "/validate", padded(REVIEW_BYTES)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_through_a_condition_stays_under_the_cap() {
    let backend = http(json!({"allowed": true})).await;
    let mut config = copies(&backend, 1, json!({}));
    config["routes"][0]["match"]["matchConditions"] =
        json!([{"name": "spec", "expression": "has(object.spec)"}]);
    flood("a condition", config, "/validate", structured()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_to_mutators_stays_under_the_cap() {
    use base64::prelude::*;
    let patch = json!([{"op": "add", "path": "/spec/containers/-", "value": {"name": "sidecar"}}]);
    let patch = BASE64_STANDARD.encode(patch.to_string());
    let backend = http(json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})).await;
    let config = copies(&backend, 2, json!({"mutating": true}));
    let text = padded(REVIEW_BYTES);
    flood("mutators, text", config.clone(), "/mutate", text).await;
    flood("mutators, small values", config, "/mutate", structured()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_to_enforced_and_hung_advisory_backends_stays_under_the_cap() {
    let healthy = http(json!({"allowed": true})).await;
    let hung = Backend::builder()
        .unrecorded()
        .start(|_| Reply::hang())
        .await;
    let view = json!({"view": {"omit": ["/userInfo"]}});
    let mut config = copies(&healthy, 2, view.clone());
    for action in ["Warn", "Audit"] {
        let large = json!([{"name": "large", "expression": "request.name == 'large'"}]);
        let route = json!({"action": action, "match": {"matchConditions": large}});
        let route = merged(route_all(&[action]), route);
        config["routes"].as_array_mut().unwrap().push(route);
        let backends = config["backends"].as_array_mut().unwrap();
        backends.push(hung.config_with(action, view.clone()));
    }
    // A client in a slight hurry halves the wait for `Warn`, and leaves `Deny` nearly all its time.
    let path = "/validate?timeout=29s";
    flood("hung advisers", config, path, padded(REVIEW_BYTES)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_large_replies_is_answered_under_the_cap() {
    let _turn = ONE_AT_A_TIME.lock().await;
    let (text, review) = ("w".repeat(7_000_000), pod());
    let response = json!({"uid": review["request"]["uid"], "allowed": true, "padding": text});
    let json = json!({"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response});
    // A gRPC message that allows, with the text in a field that the contract lacks.
    let mut message = vec![0x08, 1, 0xA2, 0x06];
    prost::encoding::encode_varint(text.len() as u64, &mut message);
    message.extend(text.bytes());
    let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();

    for (builder, body) in transports()
        .into_iter()
        .zip([json.to_string().into(), frame])
    {
        let (body, all_called) = (Bytes::from(body), Arc::new(Barrier::new(200)));
        let backend = builder.unrecorded().start(move |call| {
            let all_called = all_called.clone();
            let reply = match call.grpc {
                Some(_) => Reply::grpc_frame(body.clone()),
                None => Reply::raw(200, body.clone()),
            };
            reply.when(async move { all_called.wait().await })
        });
        let backend = backend.await;
        let entry = backend.config_with("policy", json!({"timeout": "28s"}));
        let gateway = Gateway::start(routed(&[entry])).await;
        let verdicts = join_all((0..200).map(|_| gateway.validate(&review))).await;
        let refused: Vec<_> = verdicts.iter().filter(|v| !v.allowed()).collect();
        let peak = gateway.process().peak_memory();
        println!(
            "replies over {}: peak {} MiB",
            backend.transport(),
            peak / MIB as u64
        );
        // Under `Deny` a reply waits for memory until the deadline, so none may be lost.
        assert!(refused.is_empty(), "{refused:?}");
        assert!(peak < CAP);
    }
}
