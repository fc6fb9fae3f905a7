//! A webhook behind the chart's gateway: its CAs, and when it is parked.

use admission_gateway_tests::{Backend, Ca, Gateway, Reply, Scrape, cli, eventually};
use serde_json::{Value, json};

use super::release::*;

const OLD: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/old";

async fn is_asleep(release: &Release, webhook: &Backend) -> bool {
    release.cluster.settle_webhooks().await;
    webhook.take_calls();
    create(release.api(), "fine").await.success();
    (webhook.calls().iter()).all(|call| call.header("user-agent") == Some("admission-gateway"))
}

async fn reports(pod: &Gateway, words: &str) {
    eventually(words, async || {
        pod.admin("/status/activity.json")
            .await
            .body
            .contains(words)
            && Scrape::of(pod).await.get("moved_webhooks_current") == Some(0.0)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn it_sleeps_only_while_it_is_enforced_and_a_route_that_is_behind_shows() {
    let (release, ca) = (Release::install(json!({})).await, Ca::generate());
    let webhook = Backend::builder()
        .tls(&ca)
        .retiring_after(1)
        .start(|call| match call.request()["name"] == "forbidden" {
            true => Reply::deny("policy: not that name"),
            false => Reply::allow(),
        })
        .await;
    let old = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "old", "annotations": {"cert-manager.io/inject-ca-from": "a/b"}},
        "webhooks": [{
            "name": "old.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": webhook.url(), "caBundle": ca.bundle()}, "rules": route("", &["configmaps"])["match"]["rules"],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}},
        }],
    });
    release.cluster.apply(&old).await;
    let import = async |flags: &[&str]| {
        cli(["import"])
            .args(flags)
            .stdin(old.to_string())
            .run()
            .await
            .success()
    };
    let mut values =
        json!({"config": serde_saphyr::from_str::<Value>(&import(&[]).await).unwrap()});
    let patch = import(&["--park"]).await;
    release
        .cluster
        .kubectl([
            "patch",
            "validatingwebhookconfiguration",
            "old",
            "--patch",
            &patch,
        ])
        .run()
        .await
        .success();

    // It was parked too early, as on a new install, so the right waits until replicas have the route.
    release.upgrade(values.clone()).await;
    assert!(!is_asleep(&release, &webhook).await);
    let pod = release.start_guarding_pod().await;
    logged(&pod, "saved the last good configuration").await;
    eventually("the routes", async || {
        Scrape::of(&pod).await.get("registration_current") == Some(1.0)
    })
    .await;
    release.upgrade(values.clone()).await;
    assert!(is_asleep(&release, &webhook).await);
    assert_eq!(
        Scrape::of(&pod).await.get("moved_webhooks_current"),
        Some(1.0)
    );

    let change = async |path: &str, value: Value| {
        let patch = json!([{"op": "add", "path": format!("/webhooks/0/{path}"), "value": value}]);
        release
            .api()
            .patch_as("application/json-patch+json", OLD, &patch)
            .await
            .success();
    };
    change("clientConfig/caBundle", Ca::generate().bundle().into()).await;
    eventually("the old CA to be distrusted", async || {
        create(release.api(), "fine").await.status == 500
    })
    .await;
    change("clientConfig/caBundle", ca.bundle().into()).await;
    enforcing(release.api()).await;
    // A blank bundle keeps the last CAs.
    change("clientConfig/caBundle", "".into()).await;
    change("rules/0/resources/-", "services".into()).await;
    reports(&pod, "the route old.example.com is behind").await;
    create(release.api(), "fine").await.success();
    change("clientConfig/caBundle", ca.bundle().into()).await;

    values["config"]["routes"][0]["action"] = "Warn".into();
    release.upgrade(values).await;
    assert!(!is_asleep(&release, &webhook).await);
    release.api().delete(OLD).await.success();
    reports(&pod, "can't read validatingwebhookconfiguration/old").await;
    create(release.api(), "fine").await.success();
}
