//! A dead gateway must not lock the cluster, and an admin can always get rid of a live one.

use admission_gateway_tests::{Cluster, Gateway, eventually, free_port, route_all};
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

    let rendered = release
        .helm(&["template", "--skip-tests"], json!({}))
        .await
        .success();
    release.cluster.apply(&rendered).await;
    enforcing(api).await;

    api.delete(VALIDATING).await.success();
    let mark = format!("{CONFIG_MAP}-installed");
    eventually("a replica to delete the mark", async || {
        api.get(&mark).await.status == 404
    })
    .await;
    release.cluster.apply(&rendered).await;
    eventually("the registration", async || entry(api).await.is_object()).await;

    // No replica sees this one before Helm runs again, and the mark is left.
    pods.iter_mut().for_each(Gateway::kill);
    api.delete(VALIDATING).await.success();
    release
        .helm(
            &["upgrade", "--force-conflicts", "--take-ownership"],
            json!({}),
        )
        .await
        .success();
    for pod in &mut pods {
        pod.restart().await;
    }
    enforcing(api).await;
}
