//! Workloads, exceptions and shadows, as the offline commands show them.

use admission_gateway_tests::{Backend, Gateway, Reply, fixture, merged};
use serde_json::{Value, json};

use super::support::{LOG, Workdir, assert_has, log_of, recording, route};

const DEPLOYMENT: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec: {template: {spec: {containers: [{name: web, image: nginx}]}}}
";

fn config(primary: Value, shadow: Value) -> Value {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    json!({
        "backends": [primary, merged(shadow, json!({"shadowOf": "images"}))],
        "routes": [route("images", json!({"name": "pods", "match": {"rules": [rule]}, "workloads": "Deny"}))],
        "exceptions": [{
            "name": "legacy", "backends": ["images"], "namespaces": ["shop"],
            "workloads": ["Deployment/web"], "until": "2027-01-24", "reason": "SEC-412",
        }],
    })
}

#[tokio::test]
async fn workloads_and_exceptions_are_tested_with_stubs_alone() {
    let absent = |name| json!({"name": name, "http": {"url": "https://127.0.0.1:1/", "caFile": "absent.crt"}});
    let cases = "cases:
      - name: on its last day
        object: web.yaml
        stubs: &refuse {images: {allowed: false, message: not pinned}}
        expect: {verdict: allowed, exceptions: [legacy], wouldDeny: [images], warnings: [until 2027-01-24]}
      - name: afterwards
        object: web.yaml
        now: 2027-01-25
        stubs: *refuse
        expect: {verdict: denied, exceptions: [], routes: [pods], message: 'Pod template: not pinned'}
      - name: another workload
        object: cart.yaml
        stubs: *refuse
        expect: {verdict: denied, exceptions: []}";
    let workdir = Workdir::new(config(absent("images"), absent("next")))
        .with("a.test.yaml", cases)
        .with("web.yaml", DEPLOYMENT)
        .with("cart.yaml", DEPLOYMENT.replace("web", "cart"));
    let last_day = workdir.command("test . --now 2027-01-24T23:59:59Z");
    assert_has(&last_day.run().await.success(), &["3 passed"]);
    let later = workdir.command("test . --now 2027-02-01").run().await;
    assert_eq!(later.status, 1);
    assert_has(&later.stdout, &["exceptions:\n    - legacy", "1 failed"]);
}

#[tokio::test]
async fn review_names_the_template_the_exception_and_a_shadow_that_differs() {
    let primary = Backend::http(|_| Reply::deny("not pinned")).await;
    let shadow = Backend::http(|_| Reply::allow()).await;
    let workdir = Workdir::new(config(primary.config("images"), shadow.config("next")));
    let review = async |line| workdir.command(line).stdin(DEPLOYMENT).run().await;
    let waived = review("review --explain --now 2026-01-01").await.success();
    assert_has(
        &waived,
        &[
            "warning: images would deny the Pod template (exception legacy): not pinned",
            "shadow next allows what images denies",
            "route pods misses on rules: none names deployments",
            "route pods on the Pod template matches",
            "backend images on the Pod template (Warn, by pods): would deny (exception legacy)",
            "1 where a shadow differs",
        ],
    );
    let ended = review("review --now 2027-01-25").await;
    assert_eq!(ended.status, 1);
    assert_has(
        &ended.stdout,
        &["denied by images: Pod template: not pinned"],
    );
}

#[tokio::test]
async fn replay_reports_a_shadow_that_differs_as_no_change() {
    let primary = Backend::http(|_| Reply::allow()).await;
    let shadow = Backend::http(|_| Reply::deny("not signed")).await;
    let before =
        json!({"backends": [primary.config("images")], "routes": [route("images", json!({}))]});
    let gateway = Gateway::start(recording(before)).await;
    gateway.validate(&fixture("deployment-create")).await;
    let log = log_of(&gateway, 1).await;
    let replay = async |primary: &Backend| {
        let mut config = config(primary.config("images"), shadow.config("next"));
        config["exceptions"] = json!([]);
        let workdir = Workdir::new(config).with(LOG, &log);
        workdir.command(&format!("replay {LOG}")).run().await
    };
    assert_has(
        &replay(&primary).await.success(),
        &[
            "Answered differently by the shadow next: 1 request",
            "denies what images allows: Pod template: not signed",
            "0 would change, 1 where a shadow differs",
        ],
    );
    let stricter = replay(&shadow).await;
    assert_eq!(stricter.status, 1);
    assert_has(
        &stricter.stdout,
        &["Newly denied by images", ": Pod template: not signed"],
    );
}

#[tokio::test]
async fn every_command_takes_helm_values_and_another_url_for_a_backend() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let config = |backend| json!({"backends": [backend], "routes": [route("images", json!({}))]});
    let gateway = Gateway::start(recording(config(backend.config("images")))).await;
    gateway.validate(&fixture("pod-create")).await;
    let down = json!({"name": "images", "http": {"url": "http://127.0.0.1:1/"}});
    let workdir = Workdir::new("not read")
        .with("values.yaml", json!({"config": config(down)}).to_string())
        .with("web.yaml", DEPLOYMENT)
        .with(
            "a.test.yaml",
            "cases: [{name: a, object: web.yaml, expect: {verdict: allowed}}]",
        )
        .with(LOG, log_of(&gateway, 1).await);
    let replay = format!("replay {LOG}");
    for command in [
        "review --strict web.yaml",
        "test .",
        &replay,
        "test-backend images",
    ] {
        let command = format!("{command} --values values.yaml");
        assert_eq!(workdir.command(&command).run().await.status, 2, "{command}");
        let moved = format!("{command} --backend-url images={}", backend.url());
        workdir.command(&moved).run().await.success();
    }
}
