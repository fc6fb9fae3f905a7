//! The table that the gateway's CEL is tested against says what a real API server does.

use admission_gateway_tests::{Api, Cluster, eventually, free_port, read};
use serde_json::{Value, json};

const REGISTRATIONS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

/// Registers a webhook for one case's Pod. Nothing listens, so a failed call means "true".
async fn register(api: &Api, case: &str, expression: &str, port: u16) -> bool {
    let webhook = json!({
        "name": "conditions.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": format!("https://127.0.0.1:{port}/")},
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
        "matchConditions": [
            {"name": "case", "expression": format!("object.metadata.generateName == '{case}'")},
            {"name": "expression", "expression": expression},
        ],
    });
    let registration = json!({"metadata": {"name": case}, "webhooks": [webhook]});
    let response = api.post(REGISTRATIONS, &registration).await;
    assert!(matches!(response.status, 201 | 422), "{}", response.body);
    response.status == 201
}

async fn outcome(api: &Api, case: &str) -> &'static str {
    let mut pod: Value =
        serde_json::from_str(&read("gateway/src/engine/conditions/tests/input.json")).unwrap();
    pod["metadata"]["generateName"] = case.into();
    let response = api
        .post("/api/v1/namespaces/default/pods?dryRun=All", &pod)
        .await;
    match response.status {
        201 => "false",
        500 if response.body.contains("failed calling webhook") => "true",
        403 if response.body.contains("resulted in error") => "error",
        _ => "unexpected",
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn the_expected_outcomes_are_the_api_servers() {
    let cluster = Cluster::start().await;
    let (api, port, table) = (
        cluster.api(),
        free_port(),
        read("gateway/src/engine/conditions/tests/expressions.txt"),
    );
    let lines = table
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut registered = Vec::new();
    for (index, line) in lines.enumerate() {
        let (expected, expression) = line.split_once(' ').unwrap();
        let case = format!("case-{index}");
        let accepted = register(api, &case, expression, port).await;
        assert_eq!(accepted, expected != "refused", "{line}");
        registered.extend(accepted.then_some((case, expected, expression)));
    }
    // Registrations take effect in order.
    assert!(register(api, "last", "true", port).await);
    eventually("the registrations", async || {
        outcome(api, "last").await == "true"
    })
    .await;
    for (case, expected, expression) in registered {
        assert_eq!(outcome(api, &case).await, expected, "{expression}");
    }
}
