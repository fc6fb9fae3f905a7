//! Deny, Warn and Audit.

use admission_gateway_tests::{Backend, Gateway, Reply, eventually, merged, route_all};
use serde_json::{Value, json};

use super::pod;

async fn gateway_with(backend: Value, actions: &[&str]) -> Gateway {
    let route = |action: &&str| {
        merged(
            route_all(&["policy"]),
            json!({"name": action, "action": action}),
        )
    };
    let routes: Vec<Value> = actions.iter().map(route).collect();
    Gateway::start(json!({"backends": [backend], "routes": routes})).await
}

#[tokio::test]
async fn warn_turns_a_denial_into_a_warning_that_names_the_backend() {
    let backend = Backend::http(|_| Reply::deny("too big").warn("its own")).await;
    let gateway = gateway_with(backend.config("policy"), &["Warn"]).await;
    let verdict = gateway.validate(&pod()).await;
    assert!(verdict.allowed());
    let warnings = verdict.warnings();
    assert!(
        warnings.len() == 2 && warnings.contains(&"its own"),
        "{warnings:?}"
    );
    let names_both = |text: &&str| text.contains("policy") && text.contains("too big");
    assert!(warnings.iter().any(names_both), "{warnings:?}");
}

#[tokio::test]
async fn a_failure_never_blocks_under_warn() {
    let backend = Backend::http(|_| Reply::raw(500, "")).await;
    let gateway = gateway_with(backend.config("policy"), &["Warn"]).await;
    assert!(gateway.validate(&pod()).await.allowed());
    assert_eq!(backend.count(), 1);
}

#[tokio::test]
async fn audit_calls_the_backend_without_waiting_for_it() {
    let backend = Backend::http(|_| Reply::hang()).await;
    let config = backend.config_with("policy", json!({"timeout": "30s"}));
    let gateway = gateway_with(config, &["Audit"]).await;
    let review = pod();
    let verdict = gateway.review("/validate?timeout=30s", &review);
    let verdict = tokio::time::timeout(std::time::Duration::from_secs(20), verdict).await;
    assert!(verdict.expect("the reply waited for the backend").allowed());
    eventually("the call", async || backend.count() == 1).await;
}

#[tokio::test]
async fn an_audit_verdict_stays_out_of_the_reply() {
    let backend = Backend::grpc(|_| Reply::deny("no").warn("careful")).await;
    let gateway = gateway_with(backend.config("policy"), &["Audit"]).await;
    let verdict = gateway.validate(&pod()).await;
    assert!(
        verdict.allowed() && verdict.warnings().is_empty(),
        "{verdict:?}"
    );
    eventually("the call", async || backend.count() == 1).await;
}

#[tokio::test]
async fn audit_is_a_dry_run_only_for_a_backend_with_side_effects() {
    for (side_effects, dry_run) in [("None", false), ("NoneOnDryRun", true)] {
        let backend = Backend::http(|_| Reply::allow()).await;
        let config = backend.config_with("policy", json!({"sideEffects": side_effects}));
        let gateway = gateway_with(config, &["Audit"]).await;
        gateway.validate(&pod()).await;
        eventually("the call", async || backend.count() == 1).await;
        assert_eq!(backend.calls()[0].request()["dryRun"], dry_run);
    }
}

#[tokio::test]
async fn a_backend_on_several_routes_is_called_once_under_the_strictest_action() {
    let cases: [(&[&str], bool, usize); 3] = [
        (&["Audit", "Deny", "Warn"], false, 0),
        (&["Deny", "Warn"], false, 0),
        (&["Audit", "Warn"], true, 1),
    ];
    for (actions, allowed, warnings) in cases {
        let backend = Backend::http(|_| Reply::deny("no")).await;
        let gateway = gateway_with(backend.config("policy"), actions).await;
        let verdict = gateway.validate(&pod()).await;
        let outcome = (verdict.allowed(), verdict.warnings().len(), backend.count());
        assert_eq!(outcome, (allowed, warnings, 1), "{actions:?}");
    }
}
