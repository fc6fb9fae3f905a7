//! The configuration that these tests install, and the manual's commands for it.

use std::time::Instant;

use admission_gateway_tests::{LONGEST_WAIT, Node, eventually, task_example};
use serde_json::{Value, json};

pub const BACKEND: &str = "policies";
/// The name that the manual's commands use. Only one test on a node can have it.
pub const USUAL_NAME: &str = "admission-gateway";

pub fn secret_path(node: &Node) -> String {
    format!("/api/v1/namespaces/{0}/secrets/{0}-certificate", node.name)
}

/// Runs the example backend, and returns Helm values that send it the tenant's Pods.
pub async fn prepare(node: &Node) -> Value {
    let image = node.image().await;
    let args = ["example-backend", "--listen=:8080"];
    let url = node.run_backend(BACKEND, &image, &args).await;
    let backend = |name: &str, mutating: bool| json!({"name": name, "http": {"url": format!("{url}/{name}")}, "mutating": mutating, "timeout": "25s"});
    let config = json!({
        // So that new certificates and new Pods are really used.
        "server": {"maxConnectionAge": "3s"},
        "backends": [backend("defaults", true), backend("images", false), backend("owners", false)],
        "routes": [route(node, "pods", &["defaults", "images"], "Deny")],
    });
    Node::with_image(
        &image,
        json!({"fullnameOverride": node.name, "config": config}),
    )
}

pub fn route(node: &Node, name: &str, backends: &[&str], action: &str) -> Value {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let tenant = json!({"matchLabels": {"kubernetes.io/metadata.name": node.tenant}});
    json!({"name": name, "match": {"rules": [rule], "namespaceSelector": tenant}, "backends": backends, "action": action})
}

/// Runs the commands under a heading of the manual, and returns what they print.
pub async fn as_the_manual_says(node: &Node, heading: &str) -> String {
    let script = task_example(heading, "sh").replace(USUAL_NAME, node.name);
    let shell = node.tool("bash").args(["-ec", &script]);
    shell.run().await.success()
}

/// Waits until nothing is left that is called after the gateway.
pub async fn nothing_is_left(node: &Node) {
    let kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles,\
        clusterrolebindings,roles,rolebindings,secrets,configmaps,leases,services,serviceaccounts,\
        deployments,pods,poddisruptionbudgets,networkpolicies";
    let start = Instant::now();
    eventually("the gateway's objects to go", async || {
        let names = node.kubectl(["get", kinds, "--output=name"]).run().await;
        let names = names.success();
        let left: Vec<_> = names
            .lines()
            .filter(|name| name.contains(node.name))
            .collect();
        assert!(
            left.is_empty() || start.elapsed() < LONGEST_WAIT / 2,
            "{left:?}"
        );
        left.is_empty()
    })
    .await;
}
