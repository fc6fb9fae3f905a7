//! When the routes are registered, and how it shows when they are not.

use admission_gateway_tests::{Gateway, Output, Scrape, eventually};
use serde_json::json;

use super::release::*;

pub async fn verify(pod: &Gateway, timeout: &str) -> Output {
    pod.cli("verify").args(["--timeout", timeout]).run().await
}

/// Waits until the metric and the page agree that the registration is stale for this cause.
pub async fn stale(pod: &Gateway, cause: &str) {
    not_current(pod, "registration_current", cause).await;
}

/// Waits until the metric is 0 and the page gives this cause.
pub async fn not_current(pod: &Gateway, metric: &str, cause: &str) {
    eventually(cause, async || {
        pod.admin("/status/activity.json")
            .await
            .body
            .contains(cause)
            && Scrape::of(pod).await.get(metric) == Some(0.0)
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
            failed.status == 1
                && failed
                    .stdout
                    .contains("does not reach the gateway's Pods on port 8443")
                && failed
                    .stdout
                    .contains(r#"set config.server.listen to ":10250""#),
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
async fn what_replicas_make_belongs_to_the_charts_role_and_is_made_again_if_it_is_deleted() {
    let release = Release::install(json!({})).await;
    let api = release.api();
    let pods = [release.guarding_pod().await, release.guarding_pod().await];
    let mut pods = pods.map(|pod| pod.spawn());
    for pod in &mut pods {
        release.serve_from(pod).await;
    }
    enforcing(api).await;
    for pod in &pods {
        assert!(!pod.logs().contains("WARN"), "{}", pod.logs());
    }

    let role = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{NAME}/roles/{NAME}");
    let role = api.get(&role).await.success()["metadata"]["uid"].take();
    let is_owned =
        async |path| api.get(path).await.json()["metadata"]["ownerReferences"][0]["uid"] == role;
    assert!(is_owned(SECRET).await);
    for path in [LAST_GOOD, LEASE] {
        assert!(is_owned(path).await, "{path}");
        api.delete(path).await.success();
    }
    eventually("both objects", async || {
        is_owned(LAST_GOOD).await && is_owned(LEASE).await
    })
    .await;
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
        let patch = json!([{"op": "replace", "path": "/rules/1/verbs", "value": verbs}]);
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
