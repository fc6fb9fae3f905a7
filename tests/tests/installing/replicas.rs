//! Who writes the registration when replicas, other managers and the admin disagree.

use admission_gateway_tests::{Api, Cluster, Gateway, eventually, free_port, within};
use serde_json::{Value, json};

use super::manual;
use super::release::*;

async fn is_registered(api: &Api, resources: &[&str]) -> bool {
    entry(api).await["rules"][0]["resources"] == json!(resources)
}

async fn registered(api: &Api, resources: &[&str]) {
    let what = format!("a registration for {resources:?}");
    eventually(&what, async || is_registered(api, resources).await).await;
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn the_newest_configuration_is_registered_through_a_rolling_update_and_a_rollback() {
    let release = Release::install(json!({})).await;
    let api = release.api();
    let [old, other] = release.start_pods().await;
    let restarted = release.pod().await;
    let wider = ["configmaps", "pods"];
    let rollout = async {
        release
            .upgrade(json!({"config": {"routes": [route("policy", &wider)]}}))
            .await;
        let mut new = release.pod().await.spawn();
        release.serve_from(&mut new).await;
        registered(api, &wider).await;

        let old_ones_come_and_go = async {
            release.stop(old).await;
            release.stop(other).await;
            let mut old = restarted.spawn();
            release.serve_from(&mut old).await;
            left_alone(api, &[VALIDATING], A_ROLL_CALL).await;
            old
        };
        let before = versions(api, &[VALIDATING]).await;
        let old = old_ones_come_and_go.await;
        assert_eq!(versions(api, &[VALIDATING]).await, before);

        release.stop(new).await;
        // A question is asked within five seconds, and waits ten for its answer.
        within(20, "the rollback", async || {
            is_registered(api, &["configmaps"]).await
        })
        .await;
        old
    };
    release.under_traffic(rollout).await;
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn another_managers_edits_start_no_loop() {
    let release = Release::install(json!({})).await;
    let api = release.api();
    let pods = release.start_pods().await;
    let edit = async |patch: Value| {
        let path = format!("{VALIDATING}?fieldManager=another");
        let patch = json!([patch]);
        api.patch_as("application/json-patch+json", &path, &patch)
            .await
    };

    let term = json!({"key": "control-plane", "operator": "DoesNotExist"});
    let path = "/webhooks/0/namespaceSelector/matchExpressions/-";
    edit(json!({"op": "add", "path": path, "value": term}))
        .await
        .success();
    left_alone(api, &[VALIDATING], A_WHILE).await;
    assert_eq!(
        entry(api).await["namespaceSelector"]["matchExpressions"][1],
        term
    );

    // A lost caBundle is put back, but not for ever.
    let mut removals = 0;
    eventually("the replicas to give up", async || {
        let removal = json!({"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"});
        removals += usize::from(edit(removal).await.status == 200);
        pods.iter().all(|pod| pod.logs().contains("keeps undoing"))
    })
    .await;
    assert!((3..=7).contains(&removals), "{removals}");
    left_alone(api, &[VALIDATING], A_WHILE).await;
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn without_the_chart_it_makes_its_objects_and_respects_their_deletion() {
    let (cluster, policy, port) = (Cluster::start().await, policy().await, free_port());
    let api = cluster.api();
    let config = |mutating: bool| {
        json!({
            "backends": [policy.config_with("policy", json!({"mutating": mutating}))],
            "routes": [route("policy", &["configmaps"])],
            "registration": {"manage": true, "url": format!("https://127.0.0.1:{port}")},
        })
    };
    let builder = Gateway::builder(config(true))
        .without_tls_files()
        .port(port);
    let mut gateway = builder
        .env("KUBECONFIG", cluster.kubeconfig())
        .start()
        .await;
    enforcing(api).await;
    assert_eq!(api.get(VALIDATING).await.status, 404);

    gateway.write_config(config(false));
    registered(api, &["configmaps"]).await;
    eventually("the unused phase to go", async || {
        api.get(MUTATING).await.status == 404
    })
    .await;
    left_alone(api, &[VALIDATING, MUTATING], A_WHILE).await;

    // It has the right to create them again, and neither a reload nor a restart makes it.
    manual::run(&cluster, "Break glass").await;
    gateway.write_config(config(true));
    gateway.restart().await;
    logged(&gateway, "the registration was deleted").await;
    left_alone(api, &[VALIDATING, MUTATING], A_WHILE).await;
    for path in [VALIDATING, MUTATING] {
        assert_eq!(api.get(path).await.status, 404);
    }

    cluster
        .apply(gateway.cli("registration").run().await.success())
        .await;
    enforcing(api).await;
    gateway.write_config(config(false));
    registered(api, &["configmaps"]).await;
}
