//! What Kyverno's own keys come to.

use serde_json::{Value, json};

use super::*;

fn kyverno(changes: Value) -> Value {
    manifest(
        "policies.kyverno.io/v1beta1",
        "ValidatingPolicy",
        "k",
        spec(changes),
    )
}

#[tokio::test]
async fn autogen_judges_workloads_where_kyverno_would() {
    let controllers = |names: Value| json!({"autogen": {"podControllers": {"controllers": names}, "validatingAdmissionPolicy": {"enabled": true}}});
    let selecting =
        json!({"matchConstraints": {"objectSelector": {"matchLabels": {"app": "web"}}}});
    for (changes, action) in [
        (json!({}), Some("Deny")),
        (controllers(json!(["deployments"])), Some("Deny")),
        (controllers(json!([])), None),
        (selecting, Some("Warn")),
        (json!({"validationActions": ["Audit"]}), Some("Audit")),
        (
            json!({"validationActions": ["Audit", "Warn"]}),
            Some("Warn"),
        ),
        (
            json!({"evaluation": {"admission": {"enabled": false}}}),
            Some("Audit"),
        ),
    ] {
        let found = calls(
            &including(&[kyverno(changes.clone())]),
            &[deployment(json!({"hostNetwork": true}))],
        )
        .await;
        let expected = Vec::from_iter(action.map(|action| format!("{action} k: no host network")));
        assert_eq!(found, expected, "{changes}");
    }
}

#[tokio::test]
async fn its_other_settings_carry_over() {
    let mut written = kyverno(json!({
        "evaluation": {"background": {"enabled": false}},
        "webhookConfiguration": {"timeoutSeconds": 15},
        "failurePolicy": "Ignore",
        "matchConditions": [{"name": "prod", "expression": "namespaceObject.metadata.labels.env == 'prod'"}],
        "validations": [{"expression": "cel.bind(n, size(object.spec.containers), n > 1)", "message": "needs a\nsidecar\n", "reason": "Invalid"}],
    }));
    written["kind"] = "NamespacedValidatingPolicy".into();
    written["metadata"] = json!({"name": "k", "namespace": "shop", "annotations": {"policies.kyverno.io/description": "Two\ncontainers."}});
    let directory = including(&[written]);
    let imported: Value =
        serde_saphyr::from_str(&directory.run("import policies/all.yaml").await.success()).unwrap();
    let backend = &imported["backends"][0];
    let settings = ["scan", "timeout", "failurePolicy", "description"].map(|key| &backend[key]);
    assert_eq!(
        json!(settings),
        json!([false, "15s", "Ignore", "Two containers."])
    );
    assert_eq!(backend["cel"]["validations"][0]["reason"], "Forbidden");
    for (namespace, env, expected) in [
        ("shop", "prod", &["Deny k.shop: needs a sidecar"][..]),
        ("shop", "dev", &["Deny k.shop: "]),
        ("other", "prod", &[]),
    ] {
        let home = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": {"env": env}}});
        let pod = merged(
            pod(json!({})),
            json!({"metadata": {"namespace": namespace}}),
        );
        assert_eq!(calls(&directory, &[home, pod]).await, expected);
    }
}
