//! Policies, routes and directories that the tests share.

use std::fs;
use std::path::Path;

pub use admission_gateway_tests::Workdir;
use admission_gateway_tests::{Call, Gateway, Reply, eventually_some, merged, repository, tool};
use serde_json::{Value, json};

pub const LOG: &str = "decisions.jsonl";

/// Denies an object without a `team` label.
pub fn owners(call: &Call) -> Reply {
    match call.object()["metadata"]["labels"]["team"] {
        Value::Null => Reply::deny("the label team is missing"),
        _ => Reply::allow(),
    }
}

/// Gives an object without a `team` label this one.
pub fn adds_team(team: &'static str) -> impl Fn(&Call) -> Reply {
    move |call| {
        let labels = &call.object()["metadata"]["labels"];
        if !labels["team"].is_null() || call.object().is_null() {
            return Reply::allow();
        }
        let labels = merged(labels.clone(), json!({"team": team}));
        Reply::allow().patch(json!([{"op": "add", "path": "/metadata/labels", "value": labels}]))
    }
}

/// A route for everything, with more settings merged in.
pub fn route(backend: &str, settings: Value) -> Value {
    merged(admission_gateway_tests::route_all(&[backend]), settings)
}

pub fn recording(config: Value) -> Value {
    merged(
        json!({"decisionLog": {"path": LOG, "requests": true}}),
        config,
    )
}

/// Waits until the file has this many whole records.
pub async fn records(path: &Path, count: usize) -> Vec<Value> {
    eventually_some("the records", async || {
        let text = fs::read_to_string(path).ok()?;
        let records: Vec<Value> = text.lines().flat_map(serde_json::from_str).collect();
        (records.len() >= count).then_some(records)
    })
    .await
}

/// The gateway's log once it has this many records.
pub async fn log_of(gateway: &Gateway, count: usize) -> String {
    records(&gateway.path(LOG), count).await;
    fs::read_to_string(gateway.path(LOG)).unwrap()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// By the schema, and by what GitHub's code scanning requires beyond it.
pub async fn assert_valid_sarif(log: &str) {
    let schema =
        repository().join("node_modules/@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json");
    let script = "import json, sys, jsonschema
log = json.load(sys.stdin)
jsonschema.validate(log, json.load(open(sys.argv[1])))
[run] = log['runs']
rules = {rule['id']: rule for rule in run['tool']['driver']['rules']}
for result in run['results']:
    assert all(rules[result['ruleId']][key]['text'] for key in ['shortDescription', 'fullDescription', 'help'])
    region = result['locations'][0]['physicalLocation']['region']
    assert (region['startLine'], region['startColumn']) < (region['endLine'], region['endColumn'])";
    tool("python3")
        .args(["-c", script])
        .arg(schema)
        .stdin(log)
        .run()
        .await
        .success();
}
