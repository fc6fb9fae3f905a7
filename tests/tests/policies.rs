//! Policies that people already have, and the built-in backends that run them.

mod cluster;
mod fields;
mod kyverno;
mod loading;
mod manual;
mod namespaces;
mod pod_security;
mod refusals;

use admission_gateway_tests::{Workdir, merged};
use serde_json::{Value, json};

const INCLUDING: &str = "{backends: [], routes: [], include: [{files: policies/*.yaml}]}";

fn rule(group: &str, resource: &str) -> Value {
    let version = if group.is_empty() { "v1" } else { "*" };
    json!({"apiGroups": [group], "apiVersions": [version], "operations": ["CREATE", "UPDATE"], "resources": [resource]})
}

fn manifest(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// It takes Pods, and refuses those on the host's network.
fn spec(changes: Value) -> Value {
    let validation = json!({"expression": "!object.spec.?hostNetwork.orValue(false)", "message": "no host network"});
    merged(
        json!({"matchConstraints": {"resourceRules": [rule("", "pods")]}, "validations": [validation]}),
        changes,
    )
}

fn policy(changes: Value) -> Value {
    manifest(
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicy",
        "network",
        spec(changes),
    )
}

fn binding(name: &str, changes: Value) -> Value {
    let spec = merged(
        json!({"policyName": "network", "validationActions": ["Deny"]}),
        changes,
    );
    manifest(
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicyBinding",
        name,
        spec,
    )
}

fn with_params(reference: Value) -> [Value; 2] {
    let kind = json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}});
    [policy(kind), binding("b", json!({"paramRef": reference}))]
}

fn yaml(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|one| format!("---\n{}", serde_saphyr::to_string(one).unwrap()))
        .collect()
}

fn including(objects: &[Value]) -> Workdir {
    Workdir::new(INCLUDING).with("policies/all.yaml", yaml(objects))
}

fn pod(changes: Value) -> Value {
    let spec = merged(
        json!({"containers": [{"name": "web", "image": "web:1"}]}),
        changes,
    );
    merged(
        manifest("v1", "Pod", "web", spec),
        json!({"metadata": {"namespace": "shop"}}),
    )
}

fn deployment(changes: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod(changes)["spec"]});
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
    merged(
        manifest("apps/v1", "Deployment", "web", spec),
        json!({"metadata": {"namespace": "shop"}}),
    )
}

/// Each call of `review` about the last object, as in `Deny network: no host network`. Those that allow have no message.
async fn calls(directory: &Workdir, objects: &[Value]) -> Vec<String> {
    let output = directory
        .command("review -o json -")
        .stdin(yaml(objects))
        .run()
        .await;
    assert_ne!(output.status, 2, "{output:#?}");
    let results = output.json()["results"].take();
    let calls = results.as_array().unwrap().last().unwrap()["calls"]
        .as_array()
        .unwrap();
    let text = |call: &Value, key: &str| call[key].as_str().unwrap_or_default().to_owned();
    calls
        .iter()
        .map(|call| {
            format!(
                "{} {}: {}",
                text(call, "action"),
                text(call, "backend"),
                text(call, "message")
            )
        })
        .collect()
}
