//! Whose marks are believed.

use admission_gateway_tests::{eventually, merged};
use serde_json::json;

use crate::stage::*;

const VICTIM: Owner = kustomization("team-b", "apps");
const VICTIMS_RELEASE: Owner = Owner {
    namespace: "team-b",
    ..RELEASE
};

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn forged_owner_labels_reach_no_other_tenant() {
    let policy = policy().await;
    let stage = Stage::start(config_with(&policy, json!({}))).await;
    stage.add(VICTIM).await;
    stage.add(VICTIMS_RELEASE).await;
    stage.set_inventory(VICTIM, "team-b_mine__ConfigMap").await;
    let (tenant, manager) = ("team-a:deployer", "kustomize-controller");
    let forged = |name| VICTIM.mark(warned(name, "forged"));

    stage
        .apply(tenant, manager, &forged("by-a-tenant"))
        .await
        .success();
    stage.cluster.apply(forged("by-a-person")).await;
    // Each controller passes on the other's labels from a tenant's manifests.
    stage.deploy(RELEASE, forged("in-a-chart")).await.success();
    let in_git = VICTIMS_RELEASE.mark(warned("in-git", "forged"));
    stage.deploy(APPS, in_git).await.success();
    // A takeover from an owner that never had the object.
    stage
        .deploy(APPS, warned("by-a-tenant", ""))
        .await
        .success();
    // Flux puts its finalizer on a Kustomization that the tenant labelled.
    let decoy = kustomization("team-a", "decoy");
    let annotated = json!({"metadata": {"annotations": {"warn": "forged"}}});
    let labelled = VICTIM.mark(merged(decoy.manifest(), annotated));
    stage.apply(tenant, "kubectl", &labelled).await.success();
    let finalizer = json!({"metadata": {"finalizers": ["finalizers.fluxcd.io"]}});
    let path = format!("{}?fieldManager={manager}", decoy.path());
    stage
        .acting_as(KUSTOMIZE)
        .patch(&path, &finalizer)
        .await
        .success();

    let impersonated = APPS.mark(warned("honest", "as the tenant"));
    stage.apply(tenant, manager, &impersonated).await.success();
    stage.event(APPS, "as the tenant").await;
    stage
        .event(APPS, "belongs to Kustomization team-b/apps")
        .await;
    stage.event(RELEASE, "in-a-chart").await;
    eventually("the takeover and the finalizer to be checked", async || {
        metric(
            &stage.gateway,
            "queue_dropped_total",
            &["events", "no_owner"],
        )
        .await
            >= 2.0
    })
    .await;
    for victim in [VICTIM, VICTIMS_RELEASE] {
        stage.settle(victim).await;
        let events = stage.events(victim).await;
        assert_eq!(events.len(), 1, "only the marker: {events:?}");
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn argo_cd_applications_are_told_in_its_own_namespace_and_in_others() {
    let policy = policy().await;
    let stage = Stage::start(config_with(&policy, json!({}))).await;
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let stand_in = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "applications.argoproj.io"},
        "spec": {
            "group": "argoproj.io", "scope": "Namespaced",
            "names": {"kind": "Application", "plural": "applications"},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    });
    stage.cluster.apply(stand_in).await;
    stage.cluster.create_namespace("argocd").await;
    let [central, own] = ["argocd", "team-a"].map(|namespace| Owner {
        kind: "Application",
        namespace,
        name: "shop",
    });
    let listed = json!({"status": {"resources": [{"kind": "ConfigMap", "namespace": "team-a", "name": "web"}]}});
    for (owner, instance) in [(central, "shop"), (own, "team-a_shop")] {
        stage.add(owner).await;
        stage
            .cluster
            .api()
            .patch(&owner.path(), &listed)
            .await
            .success();
        let id = format!("{instance}:/ConfigMap:team-a/web");
        let annotations = json!({"warn": "synced", "argocd.argoproj.io/tracking-id": id});
        let web = object("v1", "ConfigMap", "web", annotations);
        let controller = "argocd:argocd-application-controller";
        stage
            .apply(controller, "argocd-controller", &web)
            .await
            .success();
        stage.event(owner, "ConfigMap/web in team-a: synced").await;
    }
    for owner in [central, own] {
        stage
            .event(owner, "taken over by Application team-a/shop")
            .await;
    }
}
