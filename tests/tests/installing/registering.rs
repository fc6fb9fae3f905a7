//! When the routes are registered, and how it shows when they are not.

use admission_gateway_tests::{Gateway, Output, Scrape, eventually};
use serde_json::json;

use super::release::*;

async fn verify(pod: &Gateway, timeout: &str) -> Output {
    pod.cli("verify").args(["--timeout", timeout]).run().await
}

/// Waits until the metric and the page agree that the registration is stale for this cause.
async fn stale(pod: &Gateway, cause: &str) {
    eventually(cause, async || {
        pod.admin("/status/activity.json")
            .await
            .body
            .contains(cause)
            && Scrape::of(pod).await.get("registration_current") == Some(0.0)
    })
    .await;
}

async fn current(pod: &Gateway) {
    eventually("a current registration", async || {
        Scrape::of(pod).await.get("registration_current") == Some(1.0)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn no_route_is_registered_until_the_api_server_reaches_the_gateway() {
    let release = Release::install(json!({})).await;
    let api = release.api();
    let mut pod = release.guarding_pod().await.start().await;
    let writing = async {
        loop {
            create(api, "fine").await.success();
        }
    };
    let installing = async {
        stale(&pod, "does not reach the gateway").await;
        let failed = verify(&pod, "5s").await;
        assert!(
            failed.status == 1 && failed.stdout.contains("does not reach"),
            "{failed:?}"
        );

        release.serve_from(&mut pod).await;
        verify(&pod, "1m").await.success();
        enforcing(api).await;
        current(&pod).await;
    };
    tokio::select! {
        () = writing => {}
        () = installing => {}
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn replicas_make_a_lease_that_nobody_applied() {
    let release = Release::install(json!({})).await;
    release.api().delete(LEASE).await.success();
    let pods = [release.guarding_pod().await, release.guarding_pod().await];
    let mut pods = pods.map(|pod| pod.spawn());
    for pod in &mut pods {
        release.serve_from(pod).await;
    }
    enforcing(release.api()).await;
    let owner = &release.api().get(LEASE).await.success()["metadata"]["ownerReferences"][0];
    assert_eq!(
        owner["uid"],
        release.api().get(LAST_GOOD).await.success()["metadata"]["uid"]
    );
    for pod in pods {
        assert!(!pod.logs().contains("WARN"), "{}", pod.logs());
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn halfway_through_an_uninstall_no_lease_is_made_that_would_stay_behind() {
    let release = Release::install(json!({})).await;
    let pod = release.start_guarding_pod().await;
    for path in [LAST_GOOD, LEASE] {
        release.api().delete(path).await.success();
    }
    logged(&pod, "can't create the Lease").await;
    assert_eq!(release.api().get(LEASE).await.status, 404);
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn a_registration_that_is_not_current_shows_with_its_cause() {
    let release = Release::install(json!({})).await;
    let api = release.api();
    let pod = release.start_guarding_pod().await;
    current(&pod).await;

    let wider = json!({"config": {"routes": [route("policy", &["configmaps", "pods"])]}});
    release.upgrade(wider).await;
    let role = format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{NAME}-registration");
    let verbs = async |verbs: &[&str]| {
        let patch = json!([{"op": "replace", "path": "/rules/0/verbs", "value": verbs}]);
        api.patch_as("application/json-patch+json", &role, &patch)
            .await
            .success();
    };
    verbs(&["get", "list", "watch"]).await;
    pod.write_config(release.configuration().await);
    stale(&pod, "can't write the ValidatingWebhookConfiguration").await;
    assert_eq!(verify(&pod, "2s").await.status, 1);
    verbs(&["get", "list", "watch", "update"]).await;
    current(&pod).await;

    api.patch(VALIDATING, &json!({"webhooks": null}))
        .await
        .success();
    stale(&pod, "lacks the entry").await;
    api.delete(VALIDATING).await.success();
    stale(&pod, "does not exist").await;
}
