//! A backend is sent only what its view holds.

use std::sync::Arc;

use admission_gateway_tests::{Call, Reply, fixture};
use serde_json::{Value, json};

use super::{both_transports, gateway_for, pod};

/// What an HTTP and a gRPC backend with this view are sent.
async fn sent(view: Value, review: &Value) -> Vec<Arc<Call>> {
    let [http, grpc] = both_transports(|_| Reply::allow()).await;
    let settings = json!({"view": view});
    let configs = [
        http.config_with("web", settings.clone()),
        grpc.config_with("rpc", settings),
    ];
    let verdict = gateway_for(&configs).await.validate(review).await;
    assert!(verdict.allowed(), "{verdict:?}");
    vec![http.calls().remove(0), grpc.calls().remove(0)]
}

#[tokio::test]
async fn only_sends_the_listed_values_in_a_valid_review() {
    let view = json!({"only": ["/namespace", "/object/spec/containers/*/image"]});
    for call in sent(view, &pod()).await {
        let containers = json!([
            {"image": "registry.example.com/shop/web:1.4.2"},
            {"image": "registry.example.com/shop/log:2.0"},
        ]);
        assert_eq!(call.object()["spec"], json!({"containers": containers}));
        for field in [
            "uid",
            "operation",
            "dryRun",
            "kind",
            "resource",
            "namespace",
        ] {
            assert_eq!(call.request()[field], pod()["request"][field], "{field}");
        }
        assert_eq!(call.request()["userInfo"], json!({}));
        let text = call.json().to_string();
        assert!(!text.contains("web-7d459fcdd4"), "{text}");
    }
}

#[tokio::test]
async fn omit_sends_everything_else() {
    let mut expected = pod();
    let object = &mut expected["request"]["object"];
    object["metadata"]["annotations"] = json!({});
    object["spec"]["containers"][0]
        .as_object_mut()
        .unwrap()
        .remove("env");
    let omit = [
        "/object/metadata/annotations/prometheus.io~1scrape",
        "/object/spec/containers/*/env",
    ];
    for call in sent(json!({"omit": omit}), &pod()).await {
        assert_eq!(call.json(), &expected);
    }
}

#[tokio::test]
async fn redacted_secrets_keep_their_keys_and_lose_their_values() {
    let review = fixture("secret-create");
    let data = review["request"]["object"]["data"].as_object().unwrap();
    for call in sent(json!({"redactSecrets": true}), &review).await {
        let sent = call.object()["data"].as_object().unwrap();
        assert!(!data.is_empty() && sent.keys().eq(data.keys()));
        let text = call.json().to_string();
        assert!(
            data.values()
                .all(|value| !text.contains(value.as_str().unwrap())),
            "{text}"
        );
        let applied = "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";
        assert_eq!(call.object().pointer(applied), Some(&json!("")));
        assert!(sent.values().all(|value| value == ""));
    }
}

#[tokio::test]
async fn a_view_is_one_backends_own() {
    let [viewing, whole] = both_transports(|_| Reply::allow()).await;
    let view = json!({"view": {"only": ["/name"]}});
    let gateway = gateway_for(&[viewing.config_with("viewing", view), whole.config("whole")]).await;
    gateway.validate(&pod()).await;
    assert!(viewing.calls()[0].object()["spec"].is_null());
    assert_eq!(whole.calls()[0].json(), &pod());
}
