//! What the schema offers against what `check` accepts.

use admission_gateway_tests::{cli, merged};
use serde_json::{Value, json};

#[tokio::test]
async fn the_schema_offers_just_the_actions_that_are_accepted() {
    let schema = cli(["schema"]).run().await.json();
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let route = json!({"name": "pods", "match": {"rules": [rule]}, "backends": ["policy"], "workloads": "Deny"});
    let exception =
        json!({"name": "old", "backends": ["policy"], "namespaces": ["shop"], "reason": "old"});
    let config = json!({
        "backends": [{"name": "policy", "podSecurity": {"level": "baseline"}}],
        "routes": [route],
        "exceptions": [exception],
    });
    for (section, list, key) in [
        ("Route", "routes", "workloads"),
        ("Route", "routes", "existingViolations"),
        ("Exception", "exceptions", "action"),
    ] {
        let offered = schema["$defs"][section]["properties"][key]["enum"].as_array();
        for action in ["Audit", "Warn", "Deny"].map(Value::from) {
            let item = merged(config[list][0].clone(), json!({key: action}));
            let config = merged(config.clone(), json!({list: [item]}));
            let checked = cli(["check", "-c", "-"])
                .stdin(config.to_string())
                .run()
                .await;
            assert_eq!(
                offered.unwrap().contains(&action),
                checked.status == 0,
                "{key}: {action}"
            );
        }
    }
}
