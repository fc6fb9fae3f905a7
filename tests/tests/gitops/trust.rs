//! Whose marks are believed.

use admission_gateway_tests::{eventually, eventually_some, merged};
use serde_json::json;

use super::setup::*;

const VICTIM: Owner = kustomization("team-b", "apps");
const VICTIMS_RELEASE: Owner = Owner {
    namespace: "team-b",
    ..RELEASE
};

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn forged_owner_labels_reach_no_other_tenant() {
    let policy = policy().await;
    let setup = Setup::start(config_with(&policy, json!({}))).await;
    setup.add(VICTIM).await;
    setup.add(VICTIMS_RELEASE).await;
    setup.set_inventory(VICTIM, "team-b_mine__ConfigMap").await;
    let (tenant, manager) = ("team-a:deployer", "kustomize-controller");
    let forged = |name| VICTIM.mark(warned(name, "forged"));

    setup
        .apply(tenant, manager, &forged("by-a-tenant"))
        .await
        .success();
    setup.cluster.apply(forged("by-a-person")).await;
    // Each controller passes on the other's labels from a tenant's manifests.
    setup.deploy(RELEASE, forged("in-a-chart")).await.success();
    let in_git = VICTIMS_RELEASE.mark(warned("in-git", "forged"));
    setup.deploy(APPS, in_git).await.success();
    // A takeover from an owner that never had the object.
    setup
        .deploy(APPS, warned("by-a-tenant", ""))
        .await
        .success();
    // Flux puts its finalizer on a Kustomization that the tenant labelled.
    let decoy = kustomization("team-a", "decoy");
    let annotated = json!({"metadata": {"annotations": {"warn": "forged"}}});
    let labelled = VICTIM.mark(merged(decoy.manifest(), annotated));
    setup.apply(tenant, "kubectl", &labelled).await.success();
    let finalizer = json!({"metadata": {"finalizers": ["finalizers.fluxcd.io"]}});
    let path = format!("{}?fieldManager={manager}", decoy.path());
    setup
        .acting_as(KUSTOMIZE)
        .patch(&path, &finalizer)
        .await
        .success();

    let impersonated = APPS.mark(warned("honest", "as the tenant"));
    setup.apply(tenant, manager, &impersonated).await.success();
    setup.event(APPS, "as the tenant").await;
    setup
        .event(APPS, "belongs to Kustomization team-b/apps")
        .await;
    setup.event(RELEASE, "in-a-chart").await;
    eventually("the takeover and the finalizer to be checked", async || {
        metric(
            &setup.gateway,
            "queue_dropped_total",
            &["events", "no_owner"],
        )
        .await
            >= 2.0
    })
    .await;
    for victim in [VICTIM, VICTIMS_RELEASE] {
        setup.settle(victim).await;
        let events = setup.events(victim).await;
        assert_eq!(events.len(), 1, "only the marker: {events:?}");
    }
}

async fn install_argo_cd(setup: &Setup) {
    add_argo_kind(setup, "Application").await;
    setup.cluster.create_namespace("argocd").await;
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn argo_cd_applications_are_told_in_its_own_namespace_and_in_others() {
    let policy = policy().await;
    let setup = Setup::start(config_with(&policy, json!({}))).await;
    install_argo_cd(&setup).await;
    let [central, own] = ["argocd", "team-a"].map(|namespace| Owner {
        kind: "Application",
        namespace,
        name: "shop",
    });
    let listed = json!({"status": {"resources": [{"kind": "ConfigMap", "namespace": "team-a", "name": "web"}]}});
    for (owner, instance) in [(central, "shop"), (own, "team-a_shop")] {
        setup.add(owner).await;
        setup
            .cluster
            .api()
            .patch(&owner.path(), &listed)
            .await
            .success();
        let id = format!("{instance}:/ConfigMap:team-a/web");
        let annotations = json!({"warn": "synced", "argocd.argoproj.io/tracking-id": id});
        let web = object("v1", "ConfigMap", "web", annotations);
        let controller = "argocd:argocd-application-controller";
        setup
            .apply(controller, "argocd-controller", &web)
            .await
            .success();
        setup.event(owner, "ConfigMap/web in team-a: synced").await;
    }
    for owner in [central, own] {
        setup
            .event(owner, "taken over by Application team-a/shop")
            .await;
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn impersonated_syncs_and_hooks_are_told_with_the_count_that_argo_cd_shows() {
    let policy = policy().await;
    let setup = Setup::start(config_with(&policy, json!({}))).await;
    install_argo_cd(&setup).await;
    let (api, shop) = (
        setup.cluster.api(),
        Owner {
            kind: "Application",
            namespace: "argocd",
            name: "shop",
        },
    );
    setup.add(shop).await;
    let destination = json!({"spec": {"destination": {"namespace": "team-a"}}});
    api.patch(&shop.path(), &destination).await.success();
    let sync = async |account: &str, name: &str, tracked: &str, text: &str| {
        let id = format!("shop:/ConfigMap:team-a/{tracked}");
        let annotations = json!({"warn": text, "argocd.argoproj.io/tracking-id": id});
        let object = object("v1", "ConfigMap", name, annotations);
        setup
            .apply(account, "argocd-controller", &object)
            .await
            .success();
    };

    sync("team-b:deployer", "other", "other", "forged").await;
    let controller = "argocd:argocd-application-controller";
    sync(controller, "hook-presync-1", "", "a hook").await;
    sync("team-a:deployer", "hook-presync-2", "", "impersonated hook").await;
    setup.event(shop, "a hook").await;
    setup.event(shop, "impersonated hook").await;
    for expected in [1, 2] {
        sync("team-a:deployer", "web", "web", "counted").await;
        let event = eventually_some("the count", async || {
            let list = api.get("/api/v1/namespaces/argocd/events").await.success();
            let mut events = list["items"].as_array().unwrap().iter();
            let counted = events.find(|e| e["message"] == "ConfigMap/web in team-a: counted");
            counted.filter(|event| event["count"] == expected).cloned()
        })
        .await;
        assert!(event["firstTimestamp"].is_string() && event["lastTimestamp"].is_string());
    }
    assert_eq!(setup.saying(shop, "forged").await.len(), 0);

    let without_core =
        json!([{"op": "replace", "path": "/rules/0/apiGroups", "value": ["events.k8s.io"]}]);
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/admission-gateway-events";
    api.patch_as("application/json-patch+json", role, &without_core)
        .await
        .success();
    for (name, text) in [("web", "counted"), ("new", "still told")] {
        sync(controller, name, name, text).await;
    }
    setup.event(shop, "still told").await;
    assert_eq!(count(&setup.event(shop, "counted").await), 3);
}
