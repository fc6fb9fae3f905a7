//! Backends' warnings and denials.

use admission_gateway_tests::{
    Backend, Gateway, Reply, eventually, fixture, merged, showing_secrets,
};
use serde_json::json;

use super::setup::*;

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn denials_failures_and_softened_denials_are_told_but_audits_are_not() {
    let policy = policy().await;
    let advisor = Backend::http(|_| Reply::deny("not in production")).await;
    let broken = Backend::http(|_| Reply::raw(500, "")).await;
    let mut config = config_with(&policy, json!({}));
    for (name, backend, action, resource) in [
        ("advisor", &advisor, "Warn", "configmaps"),
        ("auditor", &advisor, "Audit", "configmaps"),
        ("broken", &broken, "Deny", "serviceaccounts"),
    ] {
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]});
        push(&mut config["backends"], backend.config(name));
        let route =
            json!({"name": name, "match": {"rules": [rule]}, "backends": [name], "action": action});
        push(&mut config["routes"], route);
    }
    let setup = Setup::start(config).await;

    let denied = object("v1", "ConfigMap", "web", json!({"deny": "no team label"}));
    assert_eq!(setup.deploy(APPS, denied).await.status, 400);
    let event = setup.event(APPS, "no team label").await;
    assert_eq!(
        note(&event),
        "ConfigMap/web in team-a: denied by policy: no team label"
    );
    assert_eq!(event["reason"], "AdmissionDenied");
    let event = setup
        .event(APPS, "advisor would deny this request: not in production")
        .await;
    assert_eq!(
        (&event["type"], &event["reason"]),
        (&json!("Warning"), &json!("AdmissionWarning"))
    );

    let account = object("v1", "ServiceAccount", "web", json!({}));
    assert_eq!(setup.deploy(APPS, account).await.status, 500);
    setup
        .event(APPS, "denied because the call to broken failed")
        .await;
    setup.settle(APPS).await;
    assert_eq!(setup.saying(APPS, "auditor").await.len(), 0);
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn long_warnings_odd_names_and_secrets_make_valid_events() {
    let policy = policy().await;
    let setup = Setup::start(showing_secrets(config_with(&policy, json!({})))).await;

    let long: String = (0..900).map(|number| format!("é{number}語 ")).collect();
    setup
        .deploy(RELEASE, warned("long", long.trim()))
        .await
        .success();
    setup.settle(RELEASE).await;
    let parts = setup.saying(RELEASE, "ConfigMap/long in team-a (").await;
    let pieces = parts
        .iter()
        .map(|part| note(part).split_once("): ").unwrap().1);
    assert_eq!(pieces.collect::<String>(), long.trim());

    let role = object(
        "rbac.authorization.k8s.io/v1",
        "Role",
        "a:b",
        json!({"warn": "two\nlines"}),
    );
    setup.deploy(APPS, role).await.success();
    setup.event(APPS, "Role/a:b in team-a: two lines").await;

    let secret = object("v1", "Secret", "db", json!({"warn": "weak: hunt..."}));
    let secret = merged(secret, json!({"data": {"password": "aHVudGVyMg=="}}));
    setup.deploy(APPS, secret).await.success();
    let event = setup.event(APPS, "Secret/db").await;
    assert_eq!(
        note(&event),
        "Secret/db in team-a: [withheld: it may quote a Secret]"
    );
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn repeats_are_one_series_across_replicas_and_start_again_after_expiry() {
    let policy = policy().await;
    let config = config_with(&policy, json!({}));
    let setup = Setup::start(config.clone()).await;
    let name = "admission-gateway";
    let token = setup.cluster.service_account_token(name, name).await;
    let kubeconfig = setup.cluster.kubeconfig_for(&token);
    let replica = Gateway::builder(config)
        .env("KUBECONFIG", kubeconfig)
        .start()
        .await;

    let review = merged(
        fixture("deployment-create"),
        json!({"request": {
            "userInfo": {"username": format!("system:serviceaccount:{KUSTOMIZE}")},
            "object": APPS.mark(json!({"metadata": {"annotations": {"warn": "again"}}})),
        }}),
    );
    for gateway in [&setup.gateway, &replica, &replica, &setup.gateway, &replica] {
        assert_eq!(gateway.validate(&review).await.warnings(), ["again"]);
    }
    let counts = async || -> Vec<_> {
        setup
            .saying(APPS, "again")
            .await
            .iter()
            .map(count)
            .collect()
    };
    eventually("one series of five", async || counts().await == [5]).await;

    let events = "/apis/events.k8s.io/v1/namespaces/team-a/events";
    setup.cluster.api().delete(events).await.success();
    replica.validate(&review).await;
    eventually("a new Event", async || counts().await == [1]).await;
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn dry_runs_publish_only_on_request_and_then_once_per_content() {
    let policy = policy().await;
    let setup = Setup::start(config_with(&policy, json!({"events": {"onDryRun": null}}))).await;
    let steady = APPS.mark(deployment("web", json!({"warn": "steady"})));
    assert_eq!(setup.dry_run(&steady).await.warnings(), ["steady"]);
    setup.settle(APPS).await;
    assert_eq!(setup.events(APPS).await.len(), 1, "only the marker");
    assert_eq!(super::probe::probes_seen(&setup).await, 0);

    setup.gateway.write_config(config_with(&policy, json!({})));
    eventually("the reload", async || {
        setup.dry_run(&steady).await.success();
        !setup.saying(APPS, "steady").await.is_empty()
    })
    .await;
    for _ in 0..5 {
        setup.dry_run(&steady).await.success();
    }
    setup.settle(APPS).await;
    assert_eq!(count(&setup.event(APPS, "steady").await), 1);

    let changed = merged(steady, json!({"spec": {"replicas": 3}}));
    setup.dry_run(&changed).await.success();
    setup.settle(APPS).await;
    assert_eq!(count(&setup.event(APPS, "steady").await), 2);
    eventually("a probe of each content", async || {
        super::probe::probes_seen(&setup).await == 2
    })
    .await;
}
