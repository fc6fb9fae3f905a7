//! The example, the manual and the checks of the `events` section.

use std::collections::BTreeSet;

use admission_gateway_tests::{Output, after_hash, cli, examples, merged};
use serde_json::{Value, json};

use super::setup::{example_config, example_rbac};

async fn check(config: Value) -> Output {
    let program = cli(["check", "--config", "-"]);
    program.stdin(config.to_string()).run().await
}

/// Every `group/resource` of these rules.
fn covered(rules: &Value) -> BTreeSet<String> {
    let list = |value: &Value| value.as_array().unwrap().clone();
    let mut all = BTreeSet::new();
    for rule in list(rules) {
        for group in list(&rule["apiGroups"]) {
            let resources = list(&rule["resources"]).into_iter();
            all.extend(resources.map(|resource| format!("{group}/{resource}")));
        }
    }
    all
}

#[test]
fn the_examples_probe_role_and_guard_cover_the_same_resources() {
    let rbac = example_rbac();
    let probed = covered(&example_config()["events"]["probe"]["rules"]);
    assert_eq!(
        covered(&rbac[0]["spec"]["matchConstraints"]["resourceRules"]),
        probed
    );
    assert_eq!(covered(&rbac[2]["rules"]), probed);
}

#[test]
fn the_manual_explains_every_permission_of_the_example() {
    let page = include_str!("../../../SECURITY.md");
    let rbac = example_rbac();
    for rule in rbac
        .iter()
        .filter_map(|role| role["rules"].as_array())
        .flatten()
    {
        let words = ["verbs", "resources"].into_iter();
        let words = words.flat_map(|key| rule[key].as_array().unwrap());
        let words: Vec<_> = words
            .map(|word| format!("`{}`", word.as_str().unwrap()))
            .collect();
        let explains = |row: &str| row.starts_with('|') && words.iter().all(|w| row.contains(w));
        assert!(page.lines().any(explains), "{rule}");
    }
}

#[tokio::test]
async fn the_manuals_settings_are_valid() {
    for block in examples("docs/tenants.md#warnings-for-gitops-tenants", "yaml") {
        let settings = serde_saphyr::from_str(&block).unwrap();
        check(merged(example_config(), settings)).await.success();
    }
}

#[tokio::test]
async fn the_example_for_workloads_has_no_hazard_and_no_note() {
    let example =
        serde_saphyr::from_str(&examples("docs/rollout.md#workloads", "yaml")[0]).unwrap();
    assert_eq!(after_hash(&check(example).await.success()), "- is valid\n");
}

#[tokio::test]
async fn probe_rules_that_would_need_dangerous_rights_are_refused() {
    for (group, resource, operation, refusal) in [
        ("", "secrets", "CREATE", "Secrets"),
        ("", "*", "CREATE", "Secrets"),
        ("*", "secrets", "CREATE", "Secrets"),
        ("*", "*", "*", "Secrets"),
        ("*", "rolebindings", "CREATE", "RBAC objects"),
        ("rbac.authorization.k8s.io", "*", "UPDATE", "RBAC objects"),
        (
            "*",
            "validatingadmissionpolicies",
            "UPDATE",
            "the probe's guard",
        ),
        ("", "serviceaccounts/token", "CREATE", "subresource"),
        ("apps", "*/*", "CREATE", "subresource"),
        ("apps", "deployments", "DELETE", "only CREATE and UPDATE"),
        ("*", "leases", "UPDATE", "Leases"),
        ("apps", "*", "*", ""),
        ("*", "deployments", "CREATE", ""),
        ("example.com", "secrets", "CREATE", ""),
    ] {
        let rule = json!({"apiGroups": [group], "apiVersions": ["*"], "operations": [operation], "resources": [resource]});
        let probe = json!({"events": {"probe": {"rules": [rule]}}});
        let output = check(merged(example_config(), probe)).await;
        let said = output.stdout + &output.stderr;
        assert_eq!(
            output.status,
            i32::from(!refusal.is_empty()),
            "{rule}: {said}"
        );
        assert!(said.contains(refusal), "{rule}: {said}");
    }
}

#[tokio::test]
async fn trusting_everyone_is_refused() {
    let everyone = json!({"events": {"flux": {"deployers": ["*"]}}});
    let output = check(merged(example_config(), everyone)).await;
    assert_eq!(output.status, 1);
    assert!((output.stdout + &output.stderr).contains("events.flux.deployers[0]"));
}
