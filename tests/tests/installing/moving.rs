//! A webhook behind the chart's gateway: its CAs, and when it is parked.

use admission_gateway_tests::{Backend, Ca, Gateway, Reply, Scrape, cli, eventually, merged};
use serde_json::{Value, json};

use super::registering::not_current;
use super::release::*;

const OLD: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/old";

async fn is_asleep(release: &Release, webhook: &Backend) -> bool {
    release.cluster.settle_webhooks().await;
    webhook.take_calls();
    create(release.api(), "fine").await.success();
    (webhook.calls().iter()).all(|call| call.header("user-agent") == Some("admission-gateway"))
}

async fn reports(pod: &Gateway, words: &str) {
    not_current(pod, "moved_webhooks_current", words).await;
}

/// Registers and parks two webhooks with one server. Returns that, and the values that enforce them.
async fn park(release: &Release, ca: &Ca) -> (Backend, Value) {
    let webhook = Backend::builder()
        .tls(ca)
        .retiring_after(1)
        .start(|call| match call.request()["name"] == "forbidden" {
            true => Reply::deny("policy: not that name"),
            false => Reply::allow(),
        })
        .await;
    let mut old = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "old", "annotations": {"cert-manager.io/inject-ca-from": "a/b"}},
        "webhooks": [{
            "name": "old.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": webhook.url(), "caBundle": ca.bundle()}, "rules": route("", &["configmaps"])["match"]["rules"],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}},
        }],
    });
    let twin = merged(
        old["webhooks"][0].clone(),
        json!({"name": "twin.example.com"}),
    );
    old["webhooks"].as_array_mut().unwrap().push(twin);
    release.cluster.apply(&old).await;
    let import = async |flags: &[&str]| {
        cli(["import"])
            .args(flags)
            .stdin(old.to_string())
            .run()
            .await
            .success()
    };
    let values = json!({"config": serde_saphyr::from_str::<Value>(&import(&[]).await).unwrap()});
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
    (webhook, values)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn it_sleeps_only_while_it_is_enforced_and_a_route_that_is_behind_shows() {
    let (release, ca) = (Release::install(json!({})).await, Ca::generate());
    let (webhook, mut values) = park(&release, &ca).await;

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

    let trust = async |bundle: String| {
        let both = ["old", "twin"].map(|name| json!({"name": format!("{name}.example.com"), "clientConfig": {"caBundle": bundle}}));
        let patch = json!({"webhooks": both});
        let patched = release
            .api()
            .patch_as("application/strategic-merge-patch+json", OLD, &patch);
        patched.await.success();
    };
    trust(Ca::generate().bundle()).await;
    eventually("the old CA to be distrusted", async || {
        create(release.api(), "fine").await.status == 500
    })
    .await;
    trust(ca.bundle()).await;
    enforcing(release.api()).await;
    // A blank bundle keeps the last CAs.
    trust(String::new()).await;
    let wider =
        json!([{"op": "add", "path": "/webhooks/0/rules/0/resources/-", "value": "services"}]);
    let patched = release
        .api()
        .patch_as("application/json-patch+json", OLD, &wider);
    patched.await.success();
    reports(&pod, "the route old.example.com is behind").await;
    create(release.api(), "fine").await.success();
    trust(ca.bundle()).await;

    values["config"]["routes"][0]["action"] = "Warn".into();
    release.upgrade(values).await;
    assert!(!is_asleep(&release, &webhook).await);
    release.api().delete(OLD).await.success();
    reports(&pod, "can't read validatingwebhookconfiguration/old").await;
    create(release.api(), "fine").await.success();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn it_wakes_whenever_the_right_may_not_mean_that_it_is_enforced() {
    let (release, ca) = (Release::install(json!({})).await, Ca::generate());
    let (webhook, values) = park(&release, &ca).await;
    release.upgrade(values.clone()).await;
    let pod = release.start_guarding_pod().await;
    logged(&pod, "saved the last good configuration").await;
    let sleep = async || {
        release.upgrade(values.clone()).await;
        assert!(is_asleep(&release, &webhook).await);
    };
    let run = async |program, line: &str| {
        let command = release.cluster.tool(program).args(line.split(' '));
        command.args(["--namespace", NAME]).run().await.success();
    };
    sleep().await;

    run(
        "kubectl",
        "create clusterrolebinding all --clusterrole=cluster-admin --group=system:serviceaccounts",
    )
    .await;
    assert!(!is_asleep(&release, &webhook).await);
    run("kubectl", "delete clusterrolebinding all").await;

    let mut without_twin = values.clone();
    for list in ["backends", "routes"] {
        without_twin["config"][list].as_array_mut().unwrap().pop();
    }
    release.upgrade(without_twin).await;
    assert!(!is_asleep(&release, &webhook).await);
    run("helm", "rollback admission-gateway").await;
    assert!(!is_asleep(&release, &webhook).await);
    sleep().await;

    // Helm uninstalls the revision that failed, in which nothing is enforced.
    let refused = json!({"config": {"routes": [route("typo", &["configmaps"])]}});
    assert_ne!(release.try_upgrade(refused).await.status, 0);
    run("helm", "uninstall admission-gateway").await;
    assert!(!is_asleep(&release, &webhook).await);
    assert!(!leftovers(&release.cluster).await.contains("parking"));
}
