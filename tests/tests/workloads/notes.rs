//! What `review` says when no Pod route judges a workload.

use admission_gateway_tests::{Backend, Reply, cli};
use serde_json::json;

use super::setup::{PINNED, running, workload};

#[tokio::test]
async fn review_notes_a_pod_route_that_lacks_workloads() {
    let (backend, directory) = (
        Backend::http(|_| Reply::allow()).await,
        tempfile::tempdir().unwrap(),
    );
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    for (kind, workloads, is_noted) in [
        ("Job", None, true),
        ("Job", Some("Warn"), false),
        ("Pod", None, false),
    ] {
        let route = json!({"name": "pods", "match": {"rules": [rule]}, "backends": ["a"], "workloads": workloads});
        let config = json!({"backends": [backend.config("a")], "routes": [route]});
        std::fs::write(directory.path().join("gateway.yaml"), config.to_string()).unwrap();
        let review = cli(["review", "-c", "gateway.yaml", "-"]).current_dir(&directory);
        let object = workload(kind, "web", &running(PINNED));
        let shown = review.stdin(object.to_string()).run().await.success();
        assert_eq!(shown.contains("set `workloads: Deny`"), is_noted, "{shown}");
    }
}
