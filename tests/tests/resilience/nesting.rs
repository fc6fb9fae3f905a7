//! Objects nested far past what the gateway follows.

use admission_gateway_tests::{Backend, Gateway, Reply, Verdict, fixture, showing_secrets};
use serde_json::{Value, json};

use super::common::routed;

const FAR_TOO_DEEP: usize = 200_000;

fn nest(levels: usize) -> String {
    format!("{}1{}", r#"{"a":"#.repeat(levels), "}".repeat(levels))
}

/// Sends a Secret with a field nested this deep.
async fn send(gateway: &Gateway, path: &str, levels: usize) -> Verdict {
    let mut review = fixture("secret-create");
    review["request"]["object"]["deep"] = "NEST".into();
    let body = review.to_string().replace(r#""NEST""#, &nest(levels));
    gateway.post(path, body).await.verdict()
}

/// Replies without reading the review, which the harness could not parse either.
async fn backend(response: Value) -> Backend {
    let mut reply = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"});
    reply["response"] = response;
    reply["response"]["uid"] = fixture("secret-create")["request"]["uid"].take();
    Backend::http(move |_| Reply::raw(200, reply.to_string())).await
}

#[tokio::test]
async fn any_depth_passes_through_where_nothing_looks_inside() {
    let http = backend(json!({"allowed": true})).await;
    let grpc = Backend::grpc(|_| Reply::allow()).await;
    let view = json!({"view": {"only": ["/object/deep/a/a"]}});
    let entries = [
        http.config("whole"),
        http.config_with("viewed", view),
        grpc.config("grpc"),
    ];
    let mut config = routed(&entries);
    let unlabelled = json!([{"key": "skip", "operator": "DoesNotExist"}]);
    config["routes"][0]["match"]["objectSelector"] = json!({"matchExpressions": unlabelled});
    let gateway = Gateway::start(showing_secrets(config)).await;
    assert!(send(&gateway, "/validate", FAR_TOO_DEEP).await.allowed());

    let mut received: Vec<_> = http.calls().iter().map(|call| call.body.clone()).collect();
    received.push(grpc.calls()[0].grpc.as_ref().unwrap().object.clone());
    assert_eq!(received.len(), 3);
    for json in received {
        assert!(str::from_utf8(&json).unwrap().contains(&nest(FAR_TOO_DEEP)));
    }
}

async fn fails_cleanly(config: Value, path: &str) {
    let gateway = Gateway::start(showing_secrets(config)).await;
    let verdict = send(&gateway, path, FAR_TOO_DEEP).await;
    assert!(!verdict.allowed());
    assert!(verdict.message().starts_with("policy: "), "{verdict:?}");
    assert!(verdict.message().contains("1000 levels"), "{verdict:?}");
    let at_the_limit = send(&gateway, path, 999).await;
    assert!(at_the_limit.allowed(), "{at_the_limit:?}");
}

#[tokio::test]
async fn a_patch_to_an_object_nested_too_deep_is_a_named_failure() {
    use base64::prelude::*;
    let patch = BASE64_STANDARD.encode(r#"[{"op":"add","path":"/b","value":1}]"#);
    let mutator = backend(json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})).await;
    let entry = mutator.config_with("policy", json!({"mutating": true}));
    fails_cleanly(routed(&[entry]), "/mutate").await;
}

#[tokio::test]
async fn a_condition_on_an_object_nested_too_deep_is_a_named_failure() {
    let backend = backend(json!({"allowed": true})).await;
    let mut config = routed(&[backend.config("policy")]);
    config["routes"][0]["match"]["matchConditions"] =
        json!([{"name": "deep", "expression": "has(object.deep)"}]);
    fails_cleanly(config, "/validate").await;
    assert_eq!(backend.count(), 1);
}

#[tokio::test]
async fn a_secret_nested_too_deep_to_redact_is_not_sent() {
    let backend = backend(json!({"allowed": true})).await;
    let entry = backend.config_with("policy", json!({"view": {"redactSecrets": true}}));
    fails_cleanly(routed(&[entry]), "/validate").await;
    assert_eq!(backend.count(), 1);
}
