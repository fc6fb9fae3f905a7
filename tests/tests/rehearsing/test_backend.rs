use std::sync::atomic::{AtomicUsize, Ordering};

use admission_gateway_tests::{Backend, Call, Output, Reply};
use serde_json::{Value, json};

use super::support::{Workdir, adds_team, assert_has, owners, route};

async fn test(backend: &Backend, settings: Value, arguments: &str) -> Output {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let workdir = Workdir::new(json!({
        "backends": [backend.config_with("policy", settings)],
        "routes": [route("policy", json!({"match": {"rules": [rule]}}))],
    }));
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: own, labels: {team: a}}}";
    let workdir = workdir.with("pod.yaml", pod);
    workdir
        .command(&format!("test-backend {arguments}"))
        .run()
        .await
}

/// Asserts that this check fails and no other does.
async fn assert_fails(
    script: impl Fn(&Call) -> Reply + Send + Sync + 'static,
    settings: Value,
    (check, finding): (&str, &str),
) {
    let output = test(
        &Backend::http(script).await,
        settings,
        "policy pod.yaml -o json",
    )
    .await;
    let report = output.json();
    let checks = report["checks"].as_object().unwrap().iter();
    let failed: Vec<_> = checks
        .filter(|(_, c)| c["grade"] == "fail")
        .map(|c| &**c.0)
        .collect();
    assert_eq!((output.status, failed), (1, vec![check]), "{report:#}");
    assert_has(&report["checks"][check].to_string(), &[finding]);
}

#[tokio::test]
async fn sound_backends_pass_under_every_operation() {
    let validator = Backend::grpc(owners).await;
    let view = json!({"view": {"only": ["/object/metadata/labels", "/oldObject/spec/ephemeralContainers/*/image"]}});
    assert_has(
        &test(&validator, view, "policy --strict").await.success(),
        &["policy passed"],
    );
    let calls = validator.calls();
    for operation in ["CREATE", "UPDATE", "DELETE", "CONNECT"] {
        assert!(
            calls
                .iter()
                .any(|call| call.request()["operation"] == operation)
        );
    }
    assert!(calls.iter().all(|call| call.request()["dryRun"] == true));

    let mutator = Backend::http(adds_team("a")).await;
    let shown = test(&mutator, json!({"mutating": true}), "policy")
        .await
        .success();
    assert_has(&shown, &["ok   leaves its own output unchanged"]);
}

#[tokio::test]
async fn a_mutator_that_injects_a_volume_twice_is_reported_with_the_path() {
    let injects = |call: &Call| {
        if call.request()["kind"]["kind"] != "Pod" || call.object().is_null() {
            return Reply::allow();
        }
        let volume = json!({"name": "certificates", "emptyDir": {}});
        Reply::allow().patch(match call.object()["spec"]["volumes"] {
            Value::Null => json!([{"op": "add", "path": "/spec", "value": {"volumes": [volume]}}]),
            _ => json!([{"op": "add", "path": "/spec/volumes/-", "value": volume}]),
        })
    };
    let finding = ("idempotent", "it changes /spec/volumes/1 again");
    assert_fails(injects, json!({"mutating": true}), finding).await;
}

#[tokio::test]
async fn a_wrong_uid_fails_its_check() {
    let wrong_uid = |_: &Call| Reply::allow().with(json!({"uid": "other"}));
    assert_fails(wrong_uid, json!({}), ("uid", "response.uid")).await;
}

#[tokio::test]
async fn a_crash_on_a_null_object_fails_its_check() {
    let needs_object = |call: &Call| match call.object() {
        Value::Null => Reply::raw(500, "TypeError"),
        _ => Reply::allow(),
    };
    assert_fails(
        needs_object,
        json!({}),
        ("shapes", "DELETE Pod default/own, null object"),
    )
    .await;
}

#[tokio::test]
async fn a_hang_fails_its_check() {
    let hangs = |_: &Call| Reply::hang();
    assert_fails(hangs, json!({"timeout": "100ms"}), ("latency", "timed out")).await;
}

#[tokio::test]
async fn a_verdict_that_changes_fails_a_cached_backend() {
    let count = AtomicUsize::new(0);
    let fickle = move |_: &Call| Reply::deny(count.fetch_add(1, Ordering::Relaxed).to_string());
    let finding = ("repeatable", "first denied (0), then denied (1)");
    assert_fails(fickle, json!({"cache": {"ttl": "1m"}}), finding).await;
}

#[tokio::test]
async fn a_patch_that_does_not_apply_fails_its_check() {
    let misses =
        |_: &Call| Reply::allow().patch(json!([{"op": "add", "path": "/a/b", "value": 1}]));
    assert_fails(misses, json!({"mutating": true}), ("patches", "/a/b")).await;
}

#[tokio::test]
async fn a_view_that_is_mistyped_or_hides_what_matters_fails() {
    let only = |pointer| json!({"view": {"only": [pointer]}});
    let allows = |_: &Call| Reply::allow();
    let finding = ("view-pointers", r#"did you mean \"containers\""#);
    assert_fails(allows, only("/object/spec/container/*/image"), finding).await;
    let finding = ("view-pointers", "a list needs `*`");
    assert_fails(allows, only("/userInfo/groups/admins"), finding).await;
    let finding = (
        "view-verdicts",
        "with the view denied (the label team is missing), without it allowed",
    );
    assert_fails(owners, only("/object/spec"), finding).await;

    let (backend, rare) = (
        Backend::http(allows).await,
        only("/object/spec/hostNetwork"),
    );
    assert_has(
        &test(&backend, rare.clone(), "policy").await.success(),
        &["matches nothing"],
    );
    assert_eq!(test(&backend, rare, "policy --strict").await.status, 1);
}

#[tokio::test]
async fn an_unknown_or_unreachable_backend_cannot_be_tested() {
    let mut backend = Backend::http(owners).await;
    backend.stop().await;
    for (name, cause) in [
        ("polcy", "did you mean policy?"),
        ("policy", "answered no request"),
    ] {
        let output = test(&backend, json!({}), name).await;
        assert_eq!(output.status, 2);
        assert_has(&output.stderr, &[cause]);
    }
}
