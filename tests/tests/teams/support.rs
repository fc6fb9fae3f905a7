//! What the tests share.

use admission_gateway_tests::{Gateway, Scrape, eventually, fixture, merged, route_all};
use serde_json::{Value, json};

pub const PAGE: &str = "docs/tenants.md#teams";
pub const TEAMS_VALID: &str = r#"last_reload_successful{source="teams"}"#;

/// A team with the namespace of its own name, which may call the tests' backends.
pub fn team(name: &str) -> Value {
    json!({"name": name, "files": format!("teams/{name}/*.yaml"), "namespaces": [name], "allow": {"hosts": ["127.0.0.1"]}})
}

pub fn including(entries: &[Value]) -> Value {
    json!({"backends": [], "routes": [], "include": entries})
}

pub fn file_of(team: &str) -> String {
    format!("teams/{team}/policy.yaml")
}

/// A file that sends these backends everything that it can.
pub fn policy(backends: &[Value]) -> String {
    let names: Vec<_> = backends
        .iter()
        .map(|one| one["name"].as_str().unwrap())
        .collect();
    json!({"backends": backends, "routes": [route_all(&names)]}).to_string()
}

pub fn denying(message: &str) -> Value {
    json!({"name": "rule", "cel": {"validations": [{"expression": "false", "message": message}]}})
}

/// A recorded review, moved to this namespace.
pub fn review(name: &str, namespace: &str) -> Value {
    merged(fixture(name), json!({"request": {"namespace": namespace}}))
}

/// Waits until a Pod in the namespace gets this denial, or with "" none.
pub async fn says(gateway: &Gateway, namespace: &str, message: &str) {
    eventually(&format!("{namespace} to get {message:?}"), async || {
        let verdict = gateway.validate(&review("pod-create", namespace)).await;
        verdict.message() == message && verdict.allowed() == message.is_empty()
    })
    .await;
}

pub async fn teams_are_valid(gateway: &Gateway, expected: bool) {
    eventually(TEAMS_VALID, async || {
        Scrape::of(gateway).await.get(TEAMS_VALID) == Some(expected.into())
    })
    .await;
}
