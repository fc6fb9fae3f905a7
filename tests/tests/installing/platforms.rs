//! Imitations of what managed clusters do to a webhook.

use admission_gateway_tests::{Api, eventually};
use serde_json::{Value, json};

use super::chart::{objects, of_kind};
use super::registering::{stale, verify};
use super::release::*;

const OPT_OUT: &str = "admissions.enforcer/disabled";

/// Does what AKS does. With `is_old`, the registration is as an earlier release left it.
async fn run_enforcer(api: &Api, is_old: bool) {
    let mut found = api.get(VALIDATING).await.success();
    let annotations = found["metadata"]["annotations"].as_object_mut().unwrap();
    annotations.retain(|key, _| !is_old || key != OPT_OUT);
    if annotations.get(OPT_OUT) != Some(&json!("true")) {
        let term = json!({"key": "control-plane", "operator": "NotIn", "values": ["true"]});
        found["webhooks"][0]["namespaceSelector"]["matchExpressions"]
            .as_array_mut()
            .unwrap()
            .push(term);
        api.put(VALIDATING, &found).await.success();
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn on_aks_a_label_gets_no_namespace_round_the_policies() {
    let release = Release::install(json!({})).await;
    let (api, _pod) = (release.api(), release.start_guarding_pod().await);
    let label = json!({"metadata": {"labels": {"control-plane": "true"}}});
    api.patch("/api/v1/namespaces/default", &label)
        .await
        .success();
    for is_old in [false, true] {
        run_enforcer(api, is_old).await;
        eventually("the gateway's own selector", async || {
            !entry(api).await.to_string().contains("control-plane")
        })
        .await;
        run_enforcer(api, false).await;
        release.cluster.settle_webhooks().await;
        assert!(is_denial(&create(api, "forbidden").await));
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn on_autopilot_the_test_names_the_rules_that_are_refused() {
    let release = Release::install(json!({"config": {"routes": [route("policy", &["*"])]}})).await;
    let version = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": ["admissionregistration.k8s.io"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["validatingwebhookconfigurations"]});
    let validation = json!({
        "expression": "object.?webhooks.orValue([]).all(w, w.rules.all(r, !('*' in r.resources)))",
        "message": "GKE Admission Webhook Controller: the following (group,resource) pairs are not allowed in webhook rules: ('','*')",
    });
    release.cluster.apply(json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": version, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "gke"}, "spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}},
        {"apiVersion": version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "gke"}, "spec": {"policyName": "gke", "validationActions": ["Deny"]}},
    ]})).await;
    release.cluster.settle_policies().await;
    let mut pod = release.guarding_pod().await.spawn();
    release.serve_from(&mut pod).await;
    stale(&pod, "on GKE Autopilot").await;
    let failed = verify(&pod, "5s").await;
    assert!(
        failed.status == 1
            && failed
                .stdout
                .contains("('','*'); on GKE Autopilot, the routes' rules must name"),
        "{failed:?}"
    );
}

#[tokio::test]
#[ignore = "needs helm"]
async fn no_pod_names_a_user_and_a_scan_needs_no_value_but_its_switch() {
    // `--reuse-values` from a release without scans leaves no default.
    let wildcard = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"]});
    let values = json!({"scan": {"enabled": true, "schedule": null, "rules": null, "args": null, "secrets": null}, "exampleBackend": true,
        "config": {"routes": [{"match": {"rules": [wildcard]}}]}});
    let all = objects(values).await;
    assert_eq!(
        of_kind(&all, "CronJob")[0]["spec"]["schedule"],
        "17 * * * *"
    );
    let text = Value::from(all).to_string();
    assert!(
        text.contains("runAsNonRoot") && !text.contains("runAsUser") && !text.contains("fsGroup")
    );
    assert!(text.contains("storagemigration.k8s.io") && text.contains("lifecycle.k8s.io"));
}
