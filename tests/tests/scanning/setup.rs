//! Policies, objects and a way to run `scan`.

use std::path::PathBuf;

use admission_gateway_tests::{
    Call, Cluster, Gateway, Output, Program, Reply, cli, eventually, merged, read,
};
use serde_json::{Value, json};

pub const PINNED: &str = "example.com/app:1";
pub const UNPINNED: &str = "example.com/app";

pub fn images(call: &Call) -> Reply {
    let containers = call.object()["spec"]["containers"].as_array().unwrap();
    let mut images = containers.iter().filter_map(|c| c["image"].as_str());
    let unpinned = images.find(|image| !image.contains(':'));
    unpinned.map_or_else(Reply::allow, |image| {
        Reply::deny(format!("{image} is not pinned"))
    })
}

/// Denies with what an object's `deny` annotation says.
pub fn annotated(call: &Call) -> Reply {
    let asked = call.object()["metadata"]["annotations"]["deny"].as_str();
    asked.map_or_else(Reply::allow, Reply::deny)
}

/// A route for the creation of resources in any group, named after the first.
pub fn route(resources: &[&str], backends: &[&str]) -> Value {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": resources});
    json!({"name": resources[0], "match": {"rules": [rule]}, "backends": backends})
}

/// `scan` as the admin, with the configuration on standard input.
pub fn scan(cluster: &Cluster, config: &Value, flags: &str) -> Program {
    let scan = cli(["scan", "-c", "-"]).args(flags.split_whitespace());
    scan.env("KUBECONFIG", cluster.kubeconfig())
        .stdin(config.to_string())
}

#[track_caller]
pub fn exits(status: i32, output: Output) -> Output {
    assert_eq!(
        output.status, status,
        "{}\n{}",
        output.stdout, output.stderr
    );
    output
}

/// Each finding in JSON as `Kind/name backend`, and its exception.
pub fn found(output: &Output) -> Vec<String> {
    let line = |finding: &Value| {
        let [kind, name, backend, exception] = ["kind", "name", "backend", "exception"]
            .map(|key| finding[key].as_str().unwrap_or_default());
        format!("{kind}/{name} {backend} {exception}")
            .trim_end()
            .to_owned()
    };
    output.json()["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

pub fn collection(namespace: &str, kind: &str) -> String {
    let root = match kind {
        "Deployment" | "ReplicaSet" | "StatefulSet" => "apis/apps/v1",
        "CronJob" | "Job" => "apis/batch/v1",
        "Widget" => "apis/example.com/v1",
        "Kustomization" => "apis/kustomize.toolkit.fluxcd.io/v1",
        _ => "api/v1",
    };
    format!("/{root}/namespaces/{namespace}/{}s", kind.to_lowercase())
}

/// Returns the object as it was stored.
pub async fn create(cluster: &Cluster, namespace: &str, object: Value) -> Value {
    let path = collection(namespace, object["kind"].as_str().unwrap());
    cluster.api().post(&path, &object).await.success()
}

/// A Pod or a workload. The Pods have the label `app=NAME`.
pub fn workload(kind: &str, name: &str, image: &str) -> Value {
    let labels = json!({"app": name});
    let mut template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": image}]}});
    if kind.ends_with("Job") {
        template["spec"]["restartPolicy"] = "Never".into();
    }
    let rest = match kind {
        "Pod" => template,
        "Job" => json!({"spec": {"template": template}}),
        "Widget" => json!({"apiVersion": "example.com/v1", "spec": {"template": template}}),
        "CronJob" => {
            json!({"spec": {"schedule": "@daily", "suspend": true, "jobTemplate": {"spec": {"template": template}}}})
        }
        _ => json!({"spec": {"selector": {"matchLabels": labels}, "template": template}}),
    };
    merged(json!({"kind": kind, "metadata": {"name": name}}), rest)
}

/// An object that [`annotated`] denies in these words.
pub fn denied(kind: &str, name: &str, words: &str) -> Value {
    json!({"kind": kind, "metadata": {"name": name, "annotations": {"deny": words}}})
}

/// Adds a namespaced kind that takes any fields. The first version is the stored one.
pub async fn define(cluster: &Cluster, group: &str, kind: &str, versions: &[&str]) {
    let plural = kind.to_lowercase() + "s";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |name| json!({"name": name, "served": true, "storage": name == &versions[0], "schema": schema});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": Vec::from_iter(versions.iter().map(version)),
        },
    });
    cluster.apply(definition).await;
    served(cluster, &collection("default", kind)).await;
}

pub const REPORTS: &str = "/apis/openreports.io/v1alpha1/reports";
pub const CLUSTER_REPORTS: &str = "/apis/openreports.io/v1alpha1/clusterreports";

pub async fn define_reports(cluster: &Cluster) {
    cluster
        .apply(read("tests/fixtures/reports-crds.yaml"))
        .await;
    served(cluster, REPORTS).await;
    served(cluster, CLUSTER_REPORTS).await;
}

async fn served(cluster: &Cluster, path: &str) {
    eventually(path, async || cluster.api().get(path).await.status == 200).await;
}

pub async fn items(cluster: &Cluster, path: &str) -> Vec<Value> {
    serde_json::from_value(cluster.api().get(path).await.success()["items"].take()).unwrap()
}

/// The kubeconfig of the user `reader`, who may then read these core resources and write Reports.
pub async fn reader_of(cluster: &Cluster, resources: &[&str]) -> PathBuf {
    cluster.apply(json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "reader"}, "rules": [
            {"apiGroups": [""], "resources": resources, "verbs": ["get", "list"]},
            {"apiGroups": ["openreports.io"], "resources": ["*"], "verbs": ["*"]},
        ]},
        {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "reader"},
         "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "reader"},
         "subjects": [{"kind": "User", "name": "reader"}]},
    ]}))
    .await;
    let token = cluster.token("reader");
    let (reader, path) = (
        cluster.api().with_token(&token),
        format!("/api/v1/{}", resources[0]),
    );
    eventually("the role to count", async || {
        reader.get(&path).await.status == 200
    })
    .await;
    cluster.kubeconfig_for(&token)
}

/// The configuration with the exceptions that a scan prints for it.
pub async fn excused(cluster: &Cluster, config: Value) -> Value {
    let printed = scan(cluster, &config, "--exceptions 30d --reason r --owner us")
        .run()
        .await;
    merged(
        config,
        serde_saphyr::from_str(&exits(1, printed).stdout).unwrap(),
    )
}

pub async fn serve(cluster: &Cluster, config: &Value) -> Gateway {
    let gateway = Gateway::builder(config.clone()).env("KUBECONFIG", cluster.kubeconfig());
    let gateway = gateway.start().await;
    cluster.register(&gateway).await;
    gateway
}

/// The metadata that names this object as the controller.
pub fn owned_by(owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true});
    json!({"metadata": {"ownerReferences": [reference]}})
}
