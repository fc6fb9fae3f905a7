//! `inspect`, on a real API server and on files.

mod cluster;
mod files;

use std::collections::BTreeSet;

use admission_gateway_tests::merged;
use serde_json::{Value, json};

fn rule(group: &str, resources: &[&str]) -> Value {
    json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources})
}

fn on_pods() -> Value {
    json!({"rules": [rule("", &["pods", "pods/ephemeralcontainers"])]})
}

fn behind(service: &str) -> Value {
    json!({"clientConfig": {"service": {"name": service}}})
}

/// With one webhook of the same name, which has no finding but for the `changes`.
fn configuration(phase: &str, name: &str, changes: &[Value]) -> Value {
    let harmless = json!({
        "name": format!("{name}.example.com"), "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": "hooks", "name": "two"}},
        "rules": [rule("example.com", &[&format!("{name}-things")])],
    });
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{phase}WebhookConfiguration"),
        "metadata": {"name": name}, "webhooks": [changes.iter().cloned().fold(harmless, merged)],
    })
}

fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)})
}

/// Each finding as its configuration and its name.
fn found(report: &Value) -> BTreeSet<String> {
    let findings = report["findings"].as_array().unwrap().iter();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    findings
        .map(|one| text(&one["configuration"]) + " " + &text(&one["name"]))
        .collect()
}
