//! The rights that the chart gives its CronJob.

use admission_gateway_tests::{repository, tool};
use serde_json::{Value, json};

async fn may_list(values: &Value, group: &str, resource: &str) -> bool {
    let helm = tool("helm")
        .arg("template")
        .arg(repository().join("deploy/chart"));
    let helm = helm.args(["--show-only", "templates/scan.yaml", "--values", "-"]);
    let rendered = helm.stdin(values.to_string()).run().await.success();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered).unwrap();
    let role = objects
        .iter()
        .find(|object| object["kind"] == "ClusterRole")
        .unwrap();
    role["rules"].as_array().unwrap().iter().any(|rule| {
        [
            ("apiGroups", group),
            ("resources", resource),
            ("verbs", "list"),
        ]
        .iter()
        .all(|(key, wanted)| {
            rule[key]
                .as_array()
                .unwrap()
                .iter()
                .any(|entry| entry == wanted || entry == "*")
        })
    })
}

#[tokio::test]
#[ignore = "needs helm"]
async fn the_scan_may_read_what_is_routed_but_secrets_only_on_request() {
    for (group, resource) in [("*", "*/*"), ("", "*"), ("*", "secrets"), ("", "secrets/*")] {
        let rule = json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["*"], "resources": [resource, "services"]});
        let mut values = json!({
            "scan": {"enabled": true, "rules": [{"apiGroups": ["example.com"], "resources": ["widgets"]}]},
            "config": {"routes": [{"name": "all", "match": {"rules": [rule]}, "backends": ["policy"]}]},
        });
        assert!(may_list(&values, "", "services").await);
        assert!(may_list(&values, "example.com", "widgets").await);
        assert!(
            !may_list(&values, "", "secrets").await,
            "{group} {resource}"
        );
        values["scan"]["secrets"] = true.into();
        assert!(may_list(&values, "", "secrets").await);
    }
}

#[tokio::test]
#[ignore = "needs helm"]
async fn the_scan_may_read_what_the_policies_in_included_manifests_take() {
    let policy = |resource: &str| {
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]});
        json!({"kind": "ValidatingAdmissionPolicy", "spec": {"matchConstraints": {"resourceRules": [rule]}}})
    };
    let list = json!({"kind": "List", "items": [policy("nodes")]});
    let files = json!({"a.yaml": format!("# Two.\n---\n{}\n---\n{list}\n", policy("services")), "b.yaml": policy("configmaps")});
    let values = json!({"scan": {"enabled": true}, "config": {"include": [{"files": "own/*.yaml"}]}, "directories": {"own": {"files": files}}});
    for (resource, is_taken) in [
        ("services", true),
        ("nodes", true),
        ("configmaps", true),
        ("endpoints", false),
    ] {
        assert_eq!(
            may_list(&values, "", resource).await,
            is_taken,
            "{resource}"
        );
    }
}
