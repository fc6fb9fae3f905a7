//! What `workloads` adds to the registration.

use admission_gateway_tests::{cli, merged};
use serde_json::{Value, json};

fn route(group: &str, resource: &str, operation: &str) -> Value {
    let rule = json!({"apiGroups": [group], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]});
    json!({"name": operation, "match": {"rules": [rule]}, "backends": ["policy"]})
}

fn pods(workloads: &str) -> Value {
    merged(
        route("", "pods", "CREATE"),
        json!({"name": "pods", "workloads": workloads}),
    )
}

async fn entries(routes: &[Value]) -> Vec<Value> {
    let backend = json!({"name": "policy", "http": {"url": "http://127.0.0.1:1/"}});
    let config = json!({"backends": [backend], "routes": routes});
    let command = cli([
        "registration",
        "--config",
        "-",
        "--url",
        "https://127.0.0.1:1",
    ]);
    let printed = command.stdin(config.to_string()).run().await.success();
    let mut documents: Vec<Value> = serde_saphyr::from_multiple(&printed).unwrap();
    serde_json::from_value(documents[0]["webhooks"].take()).unwrap()
}

#[tokio::test]
async fn only_deny_widens_the_entry_that_fails_closed() {
    for (workloads, expected) in [("Warn", "Ignore"), ("Deny", "Fail")] {
        let mut entries = entries(&[pods(workloads)]).await;
        entries.retain(|entry| entry["rules"].to_string().contains("deployments"));
        let policies: Vec<_> = entries.iter().map(|e| e["failurePolicy"].clone()).collect();
        assert_eq!(policies, [expected]);
    }
}

#[tokio::test]
async fn controllers_replica_sets_and_jobs_are_kept_away_only_if_no_route_wants_them() {
    for (group, resource, operation, is_kept_away) in [
        ("apps", "deployments", "CREATE", true),
        ("apps", "replicasets", "CREATE", false),
        ("batch", "jobs", "DELETE", false),
        ("batch", "jobs/status", "UPDATE", false),
    ] {
        let entries = entries(&[pods("Deny"), route(group, resource, operation)]).await;
        let conditions = entries[0]["matchConditions"].to_string();
        assert_eq!(
            conditions.contains("not-intermediate"),
            is_kept_away,
            "{resource}"
        );
    }
}
