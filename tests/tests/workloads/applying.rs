//! What the person who applies a workload is told, and what it costs.

use admission_gateway_tests::{eventually, merged};
use serde_json::json;

use super::setup::*;

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn kubectl_prints_the_pod_backends_message() {
    let setup = &Setup::start().await;
    let apply = async |namespace, kind: &str| {
        let object = workload(kind, &kind.to_lowercase(), &running(UNPINNED));
        let command = ["apply", "--validate=false", "-n", namespace, "-f", "-"];
        let kubectl = setup.cluster.kubectl(command);
        kubectl.stdin(object.to_string()).run().await
    };
    for kind in BUILT_IN.into_iter().chain(["Widget"]) {
        let (denied, warned) = tokio::join!(apply("denied", kind), apply("warned", kind));
        let denial = format!("denied the request: images: Pod template: {OBJECTION}\n");
        assert!(
            denied.status == 1 && denied.stderr.ends_with(&denial),
            "{denied:?}"
        );
        let warning = format!(
            "Warning: grpc would deny the Pod template, and its Pods will be refused: {OBJECTION}\n"
        );
        assert_eq!((warned.status, warned.stderr), (0, warning), "{kind}");
    }

    let pod = workload("Pod", "bare", &running(UNPINNED));
    assert_denied(&setup.create("warned", &pod).await, OBJECTION);
    let unrouted = workload("Deployment", "web", &running(UNPINNED));
    let response = setup.create("default", &unrouted).await;
    assert!(response.status == 201 && response.warnings().is_empty());
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn a_template_and_its_pods_cost_two_calls_at_most() {
    let setup = &Setup::start().await;
    let web = workload("Deployment", "web", &running(PINNED));
    let web = merged(web, json!({"spec": {"replicas": 500}}));
    setup.create("cached", &web).await.success();
    assert_eq!(setup.cached.count(), 1);
    let path = collection("cached", "Deployment") + "/web";
    eventually("500 Pods", async || {
        setup.cluster.api().get(&path).await.success()["status"]["replicas"] == 500
    })
    .await;
    assert!(setup.cached.count() <= 2, "{} calls", setup.cached.count());
}
