//! The validating path, seen from outside: one review in, several backends asked, one verdict out.

mod actions;
mod aggregation;
mod cache;
mod cluster;
mod credentials;
mod deadlines;
mod kubeconfigs;
mod labels;
mod ownership;
mod proxies;
mod replies;
mod requests;
mod routing;
mod transports;
mod views;

use admission_gateway_tests::{Backend, Call, Gateway, Reply, Verdict, fixture, route_all};
use serde_json::{Value, json};

/// A configuration that sends every request to all of these backends.
fn config_for(backends: &[Value]) -> Value {
    let names = backends
        .iter()
        .map(|backend| backend["name"].as_str().unwrap());
    json!({"backends": backends, "routes": [route_all(&names.collect::<Vec<_>>())]})
}

async fn gateway_for(backends: &[Value]) -> Gateway {
    Gateway::start(config_for(backends)).await
}

/// An HTTP and a gRPC backend with the same script.
async fn both_transports(
    script: impl Fn(&Call) -> Reply + Clone + Send + Sync + 'static,
) -> [Backend; 2] {
    [
        Backend::http(script.clone()).await,
        Backend::grpc(script).await,
    ]
}

fn pod() -> Value {
    fixture("pod-create")
}

/// A Pod review with one value of its request replaced.
fn pod_with(pointer: &str, value: impl Into<Value>) -> Value {
    let mut review = pod();
    *review["request"].pointer_mut(pointer).unwrap() = value.into();
    review
}

#[track_caller]
fn assert_call_failure(verdict: &Verdict, backend: &str, case: &str) {
    assert!(!verdict.allowed(), "{case}: {verdict:?}");
    assert_eq!(verdict.code(), 500, "{case}: {verdict:?}");
    assert_eq!(verdict.0["status"]["reason"], "InternalError", "{case}");
    let form = format!("{backend}: call failed: ");
    assert!(verdict.message().contains(&form), "{case}: {verdict:?}");
}

#[track_caller]
fn assert_failed_open(verdict: &Verdict, backend: &str, case: &str) {
    assert!(verdict.allowed(), "{case}: {verdict:?}");
    let cause = verdict.annotation(&format!("{backend}.failed-open"));
    assert!(cause.is_some(), "{case}: {verdict:?}");
}
