//! Install, upgrade and uninstall.

use admission_gateway_tests::{Backend, Reply, eventually};
use serde_json::json;

use super::manual;
use super::release::*;

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn two_replicas_share_a_certificate_register_follow_upgrades_and_leave_nothing() {
    let release = Release::install(json!({})).await;
    let api = release.api();
    let pods = release.start_pods().await;
    let client_config = entry(api).await["clientConfig"].take();
    assert_eq!(client_config["service"]["name"], NAME);
    let secret = api.get(SECRET).await.success();
    assert_eq!(client_config["caBundle"], secret["data"]["ca.crt"]);
    let logs = pods.each_ref().map(|pod| pod.logs()).concat();
    assert_eq!(logs.matches("updated the shared certificate").count(), 1);
    assert!(!logs.contains("WARN"), "{logs}");

    // Applying the same values again changes nothing that the gateway wrote.
    let kept = [VALIDATING, MUTATING, SECRET, LEASE];
    left_alone(api, &[VALIDATING, MUTATING, SECRET], A_WHILE).await;
    let before = versions(api, &kept).await;
    release.under_traffic(release.upgrade(json!({}))).await;
    left_alone(api, &kept, A_WHILE).await;
    assert_eq!(versions(api, &kept).await, before);

    // A mutator and a namespaceSelector: another phase, and more RBAC.
    let patch = json!([{"op": "add", "path": "/data", "value": {"seen": "yes"}}]);
    let mutator = Backend::http(move |_| Reply::allow().patch(patch.clone())).await;
    let mut selective = route("mutator", &["configmaps"]);
    selective["match"]["namespaceSelector"] =
        json!({"matchLabels": {"kubernetes.io/metadata.name": "default"}});
    let wider = json!({"config": {
        "backends": [release.policy.config("policy"), mutator.config_with("mutator", json!({"mutating": true}))],
        "routes": [route("policy", &["configmaps"]), selective],
    }});
    let upgrades = async {
        for (values, mutates) in [(wider, true), (json!({}), false)] {
            release.upgrade(values).await;
            for pod in &pods {
                pod.write_config(release.configuration().await);
            }
            eventually("the upgrade to take effect", async || {
                let registered = api.get(MUTATING).await.json()["webhooks"].is_array();
                let patched = create(api, "fine").await.json()["data"]["seen"] == "yes";
                (registered, patched) == (mutates, mutates)
            })
            .await;
        }
    };
    release.under_traffic(upgrades).await;

    // The Pods outlive the uninstall for a moment, as they would in a real cluster.
    manual::run(&release.cluster, "Uninstall").await;
    assert_eq!(api.get(VALIDATING).await.status, 404);
    left_alone(api, &kept, A_WHILE).await;
    assert_eq!(leftovers(&release.cluster).await, "");
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn an_installer_that_replaces_objects_empties_nothing() {
    let release = Release::install(json!({"webhookAnnotations": {"a": "b"}})).await;
    let (api, mut pod) = (release.api(), release.start_guarding_pod().await);
    eventually("the last good copy", async || {
        api.get(LAST_GOOD).await.json()["data"].is_object()
    })
    .await;
    assert_eq!(
        api.get(VALIDATING).await.json()["metadata"]["annotations"]["a"],
        "b"
    );
    let filled = async || {
        let (secret, copy) = (
            api.get(SECRET).await.success(),
            api.get(LAST_GOOD).await.success(),
        );
        json!([
            api.get(VALIDATING).await.success()["webhooks"],
            secret["data"],
            copy["data"]
        ])
    };
    let replace = async || {
        let forced = ["upgrade", "--force-replace", "--server-side=false"];
        release.helm(&forced, json!({})).await.success();
        // This is what Argo CD does under `Replace=true`.
        let rendered = release
            .helm(&["template", "--skip-tests"], json!({}))
            .await
            .success();
        release
            .cluster
            .kubectl(["replace", "--filename=-"])
            .stdin(rendered)
            .run()
            .await
            .success();
    };
    let before = filled().await;
    release.under_traffic(replace()).await;
    pod.kill();
    replace().await;
    assert!(filled().await == before);
    assert_eq!(create(api, "forbidden").await.status, 500);

    let renamed = json!({"config": {"registration": {"name": "renamed"}}});
    release
        .helm(&["upgrade", "--server-side=false"], renamed)
        .await
        .success();
    assert_eq!(api.get(VALIDATING).await.status, 404);
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn the_service_account_can_do_no_more_than_its_features_need() {
    let probe = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["deployments"]});
    let release = Release::install(json!({
        "autoscaling": {"enabled": true},
        "networkPolicy": {"reviewsFrom": [{"ipBlock": {"cidr": "127.0.0.0/8"}}]},
        "config": {"events": {"enabled": true, "probe": {"rules": [probe]}}},
    }))
    .await;
    let token = release.cluster.service_account_token(NAME, NAME).await;
    let gateway = release.api().with_token(&token);
    assert_eq!(gateway.get(SECRET).await.status, 404);
    let secrets = format!("/api/v1/namespaces/{NAME}/secrets");
    let webhooks = VALIDATING.rsplit_once('/').unwrap().0;
    for path in [&secrets, webhooks, "/api/v1/namespaces", CONFIG_MAP] {
        assert_eq!(gateway.get(path).await.status, 403, "{path}");
    }
    let another = json!({"metadata": {"name": "another"}});
    let leases = LEASE.rsplit_once('/').unwrap().0;
    let lease = gateway.put(&format!("{leases}/another"), &another).await;
    assert_eq!(lease.status, 403);
    for (path, version, kind) in [
        (&*secrets, "v1", "Secret"),
        (
            webhooks,
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
        ),
    ] {
        let object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": "another"}});
        assert_eq!(
            gateway
                .apply(&format!("{path}/another?fieldManager=a"), &object)
                .await
                .status,
            403
        );
    }
    for path in [&secrets, webhooks, leases] {
        assert_eq!(gateway.post(path, &another).await.status, 403, "{path}");
    }

    let deployments = "/apis/apps/v1/namespaces/default/deployments";
    let labels = json!({"app": "web"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
    let deployment = json!({"metadata": {"generateName": "web-"}, "spec": {"selector": {"matchLabels": labels}, "template": pod}});
    eventually("the guard to refuse a real write", async || {
        let written = gateway.post(deployments, &deployment).await;
        written.body.contains("may only make dry runs")
    })
    .await;
    let dry_run = format!("{deployments}?dryRun=All");
    gateway.post(&dry_run, &deployment).await.success();

    manual::run(&release.cluster, "Uninstall").await;
    assert_eq!(leftovers(&release.cluster).await, "");
}
