//! Requests in a version that a backend did not ask for.

use admission_gateway_tests::{Backend, Gateway, Reply, fixture, merged};
use serde_json::json;

#[tokio::test]
async fn a_backend_is_neither_skipped_nor_sent_another_version() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["v1beta1"], "operations": ["*"], "resources": ["*"]});
    let route = json!({"name": "beta", "match": {"rules": [rule]}, "backends": ["policy"]});
    let gateway =
        Gateway::start(json!({"backends": [backend.config("policy")], "routes": [route]})).await;
    let in_v1 = async |group, resource| {
        let resource = json!({"group": group, "version": "v1", "resource": resource});
        let request = json!({"resource": resource, "requestResource": resource});
        gateway
            .validate(&merged(fixture("pod-create"), json!({"request": request})))
            .await
    };
    for (group, resource) in [
        ("example.com", "widgets"),
        ("resource.k8s.io", "resourceclaims"),
    ] {
        let verdict = in_v1(group, resource).await;
        assert!(
            verdict.code() == 500 && verdict.message().contains("dedicated: true"),
            "{verdict:?}"
        );
    }
    // No API server has apps/v1beta1 to convert to, so it would not call the backend either.
    assert!(in_v1("apps", "deployments").await.allowed());
    assert_eq!(backend.count(), 0);
}
