//! The examples of docs/installing.md, as they are written there.

use std::fs;

use admission_gateway_tests::{Cluster, binary, cli, code_blocks, read, repository};
use tempfile::TempDir;

use crate::release::{CONFIG_MAP, NAME, SECRET, VALIDATING, leftovers};

/// The first block of a language under a heading.
pub fn example(heading: &str, language: &str) -> String {
    let page = read("docs/installing.md");
    let (_, section) = page.split_once(&format!("# {heading}\n")).unwrap();
    let section = section.split("\n##").next().unwrap();
    code_blocks(section, language).remove(0)
}

/// Runs the commands under a heading, beside `deploy` and the page's `values.yaml`.
pub async fn run(cluster: &Cluster, heading: &str) -> String {
    let directory = TempDir::new().unwrap();
    std::os::unix::fs::symlink(repository().join("deploy"), directory.path().join("deploy"))
        .unwrap();
    fs::write(
        directory.path().join("values.yaml"),
        example("Helm", "yaml"),
    )
    .unwrap();
    let script = example(heading, "sh");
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
    assert_eq!(run(&cluster, "Check the values").await, "- is valid\n");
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
    for path in [VALIDATING, SECRET] {
        cluster.api().get(path).await.success();
    }
    run(&cluster, "Uninstall without Helm").await;
    assert_eq!(leftovers(&cluster).await, "");
}
