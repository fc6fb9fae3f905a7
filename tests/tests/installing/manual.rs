//! The examples of docs/installing.md and docs/runbook.md, as they are written there.

use std::fs;

use admission_gateway_tests::{Cluster, binary, cli, eventually, repository, task_example};
use serde_json::json;
use tempfile::TempDir;

use super::release::*;

/// Runs the commands under a heading, beside `deploy` and the page's `values.yaml`.
pub async fn run(cluster: &Cluster, heading: &str) -> String {
    let directory = TempDir::new().unwrap();
    std::os::unix::fs::symlink(repository().join("deploy"), directory.path().join("deploy"))
        .unwrap();
    fs::write(
        directory.path().join("values.yaml"),
        task_example("Helm", "yaml"),
    )
    .unwrap();
    let script = task_example(heading, "sh");
    let script = format!("admission-gateway() {{ \"$GATEWAY\" \"$@\"; }}\n{script}");
    let shell = cluster
        .tool("bash")
        .args(["-ec", &script])
        .env("GATEWAY", binary());
    shell.current_dir(&directory).run().await.success()
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn the_helm_example_installs_a_valid_configuration_and_restricted_pods() {
    let cluster = Cluster::start().await;
    assert_eq!(
        run(&cluster, "Check the values").await,
        "values.yaml is valid\n"
    );
    run(&cluster, "Helm").await;
    let config = cluster.api().get(CONFIG_MAP).await.success();
    let file = config["data"]["gateway.yaml"].as_str().unwrap();
    let check = cli(["check", "--strict", "--config", "-"]).stdin(file);
    check.run().await.success();

    let label = [
        "label",
        "namespace",
        NAME,
        "pod-security.kubernetes.io/enforce=restricted",
    ];
    cluster.kubectl(label).run().await.success();
    let path = format!("/apis/apps/v1/namespaces/{NAME}/deployments/{NAME}");
    let mut pod = cluster.api().get(&path).await.success()["spec"]["template"].take();
    pod["metadata"]["name"] = "replica".into();
    let pods = format!("/api/v1/namespaces/{NAME}/pods?dryRun=All");
    cluster.api().post(&pods, &pod).await.success();

    run(&cluster, "Uninstall").await;
    assert_eq!(leftovers(&cluster).await, "");
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn the_plain_manifests_install_and_uninstall() {
    let cluster = Cluster::start().await;
    run(&cluster, "Plain manifests").await;
    cluster.api().get(CONFIG_MAP).await.success();
    run(&cluster, "Uninstall without Helm").await;
    assert_eq!(leftovers(&cluster).await, "");
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn the_runbook_frees_writes_from_a_dead_backend_and_rolls_the_change_back() {
    let release = Release::install(json!({})).await;
    let (cluster, api) = (&release.cluster, release.api());
    let earlier = release.configuration().await;
    let dead = json!({"name": "images", "http": {"url": "http://127.0.0.1:1"}});
    let config = json!({
        "backends": [release.policy.config("policy"), dead],
        "routes": [route("policy", &["configmaps"]), route("images", &["configmaps"])],
    });
    release.upgrade(json!({"config": config})).await;
    let _pod = release.start_guarding_pod().await;
    let is_blocked = async || {
        let answer = create(api, "fine").await.body;
        answer.contains("denied the request: images: call failed: ")
    };
    eventually("writes to be blocked", is_blocked).await;

    run(cluster, "Switch a backend off").await;
    let passes = async || create(api, "fine").await.status == 201;
    eventually("writes to pass", passes).await;
    enforcing(api).await;

    run(cluster, "Switch it on again").await;
    eventually("writes to be blocked again", is_blocked).await;

    run(cluster, "Roll back").await;
    assert_eq!(release.configuration().await, earlier);
}
