//! Slow, refusing and further receivers.

use admission_gateway_tests::{
    Backend, Gateway, Reply, Signal, eventually, eventually_some, fixture, merged, read, within,
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::setup::*;

/// Makes a notice for each of two owners.
fn takeover(name: &str) -> Value {
    merged(
        fixture("namespace-taken-over"),
        json!({"request": {"name": name}}),
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hung_api_server_holds_up_no_review_and_the_queue_stays_bounded() {
    let hung = Backend::http(|_| Reply::hang()).await;
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "hung",
        "clusters": [{"name": "hung", "cluster": {"server": hung.url()}}],
        "contexts": [{"name": "hung", "context": {"cluster": "hung"}}],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let config = merged(example_config(), json!({"events": {"probe": null}}));
    let gateway = Gateway::builder(config)
        .env("KUBECONFIG", file.path())
        .start()
        .await;
    let answered = async |review: &Value| {
        assert_eq!(gateway.validate(review).await.warnings().len(), 1);
    };

    let same = takeover("same");
    stream::iter(0..10_000)
        .for_each_concurrent(8, |_| answered(&same))
        .await;
    assert!(hung.count() > 0);
    let depth = metric(&gateway, "queue_items", &["events"]).await;
    assert!((1.0..=2.0).contains(&depth), "{depth}");
    for number in 0..350 {
        answered(&takeover(&number.to_string())).await;
    }
    let depth = metric(&gateway, "queue_items", &["events"]).await;
    assert!((490.0..=500.0).contains(&depth), "{depth}");
    // Each takeover makes two notices, and 500 are kept.
    let dropped = metric(&gateway, "queue_dropped_total", &["events", "rate_limited"]).await;
    assert!((190.0..=202.0).contains(&dropped), "{dropped}");
    within(11, "the hung request to be given up", async || {
        metric(&gateway, "queue_dropped_total", &["events", "failed"]).await > 0.0
    })
    .await;
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn a_terminating_namespace_is_tried_once_and_shutdown_delivers_the_rest() {
    let policy = policy().await;
    let config = config_with(&policy, json!({"server": {"shutdownDelay": "0s"}}));
    let mut setup = Setup::start(config).await;
    let leaving = kustomization("team-b", "leaving");
    setup.add(leaving).await;
    setup
        .cluster
        .api()
        .delete("/api/v1/namespaces/team-b")
        .await
        .success();
    setup
        .deploy(RELEASE, warned("first", "so that the deletion is known"))
        .await
        .success();
    setup.event(RELEASE, "first").await;
    let late = leaving.mark(warned("late", "too late"));
    setup
        .apply(KUSTOMIZE, "kustomize-controller", &late)
        .await
        .success();
    eventually("the refusal", async || {
        setup.gateway.logs().contains("being terminated")
    })
    .await;

    setup
        .deploy(RELEASE, warned("last", "goodbye"))
        .await
        .success();
    setup.gateway.signal(Signal::TERM);
    assert_eq!(setup.gateway.wait().await.status, 0);
    assert_eq!(setup.saying(RELEASE, "goodbye").await.len(), 1);
    let refused = ["code=\"403\"", "\"events\""];
    assert_eq!(setup.cluster.requests(&refused).await, 1);
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn notification_controller_is_told_and_can_not_hold_up_events() {
    let policy = policy().await;
    let controller = Backend::http(|call| match call.json()["message"].as_str() {
        Some(message) if message.contains("hang") => Reply::hang(),
        _ => Reply::raw(202, ""),
    })
    .await;
    let flux = json!({"events": {"flux": {"notificationUrl": controller.url()}}});
    let setup = Setup::start(config_with(&policy, flux)).await;
    setup.cluster.apply(example("notifications.yaml")).await;

    let annotations = json!({
        "event.toolkit.fluxcd.io/env": "prod", "event.toolkit.fluxcd.io/revision": "main", "other": "x",
    });
    let annotated = json!({"metadata": {"annotations": annotations}});
    let api = setup.cluster.api();
    api.patch(&RELEASE.path(), &annotated).await.success();
    let denied = object("v1", "ConfigMap", "web", json!({"deny": "not forwarded"}));
    assert_eq!(setup.deploy(RELEASE, denied).await.status, 400);
    setup.event(RELEASE, "not forwarded").await;

    let long = "whole ".repeat(400) + "text";
    setup.deploy(RELEASE, warned("web", &long)).await.success();
    let call = eventually_some("a notification", async || controller.calls().pop()).await;
    let timestamp = call.json()["timestamp"].as_str().unwrap();
    let rfc_3339 = regex::Regex::new(r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$").unwrap();
    assert!(rfc_3339.is_match(timestamp), "{timestamp}");
    let expected = json!({
        "involvedObject": {
            "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease",
            "namespace": "team-a", "name": "shop",
        },
        "severity": "info",
        "timestamp": timestamp,
        "message": format!("Admission warning: ConfigMap/web in team-a: {long}"),
        "reason": "AdmissionWarning",
        "metadata": {"event.toolkit.fluxcd.io/env": "prod"},
        "reportingController": "admission-gateway",
    });
    assert_eq!((&*call.path, call.json()), ("/", &expected));
    assert_eq!(controller.count(), 1);
    let manual = read("docs/tenants.md");
    assert!(manual.contains(r#"exclusionList: ["^Admission warning: "]"#));

    // Were each to wait for its notification, these would outlast the test's longest wait.
    for number in 0..12 {
        setup
            .deploy(RELEASE, warned("web", &format!("hang {number}")))
            .await
            .success();
    }
    setup.event(RELEASE, "hang 11").await;
}
