//! A dead gateway must not lock the cluster, and an admin can always get rid of a live one.

use admission_gateway_tests::{Cluster, eventually, free_port, route_all};
use serde_json::json;

use super::manual;
use super::release::*;

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn with_a_route_on_everything_and_no_gateway_the_cluster_can_recover() {
    let values = json!({"config": {"routes": [route_all(&["policy"])]}});
    let mut release = Release::install_on(Cluster::own().start().await, free_port(), values).await;
    drop(release.start_pods().await);
    release.cluster.restart_api_server().await;
    let api = release.api();
    let is_blocked = async || {
        create(api, "fine")
            .await
            .body
            .contains("failed calling webhook")
    };
    eventually("writes to be blocked", is_blocked).await;

    let pod =
        json!({"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    for (namespace, status) in [("kube-system", 201), (NAME, 201), ("default", 500)] {
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        assert_eq!(api.post(&pods, &pod).await.status, status, "{namespace}");
    }
    // Any call to the gateway would fail, so success shows that none is made.
    let leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
    let lease = json!({"metadata": {"name": "leader"}});
    api.post(leases, &lease).await.success();
    let renewal = json!({"spec": {"holderIdentity": "controller"}});
    api.patch(&format!("{leases}/leader"), &renewal)
        .await
        .success();

    manual::run(&release.cluster, "Uninstall").await;
    assert_eq!(leftovers(&release.cluster).await, "");
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn the_break_glass_command_holds_until_the_admin_installs_again() {
    let release = Release::install(json!({})).await;
    let api = release.api();
    let mut pods = release.start_pods().await;

    manual::run(&release.cluster, "Break glass").await;
    let is_open = async || create(api, "forbidden").await.status == 201;
    eventually("checks to stop", is_open).await;
    pods[0].restart().await;
    for pod in &pods {
        logged(pod, "the registration was deleted").await;
    }
    left_alone(api, &[VALIDATING, MUTATING], A_WHILE).await;
    assert_eq!(api.get(VALIDATING).await.status, 404);

    release.upgrade(json!({})).await;
    enforcing(api).await;
}
