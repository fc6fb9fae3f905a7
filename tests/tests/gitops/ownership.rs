//! Two owners of one object.

use admission_gateway_tests::{Gateway, fixture, merged};
use serde_json::{Value, json};

use super::setup::*;

const PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
const FIRST: Owner = kustomization("flux-system", "prerequisites");
const SECOND: Owner = kustomization("flux-system", "apps");

fn namespace(annotations: Value) -> Value {
    let metadata = json!({"name": "controllers", "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
}

async fn protected_namespace(config: Value) -> Setup {
    let setup = Setup::start(config).await;
    setup.add(FIRST).await;
    setup.add(SECOND).await;
    let adopted = setup
        .deploy(FIRST, namespace(json!({PRUNE: "disabled"})))
        .await;
    assert_eq!((adopted.status, adopted.warnings().len()), (201, 0));
    setup.set_inventory(FIRST, "_controllers__Namespace").await;
    setup
}

#[tokio::test]
async fn a_recorded_takeover_names_the_other_owner_and_the_lost_protection() {
    let gateway = Gateway::start(merged(example_config(), json!({"events": null}))).await;
    let verdict = gateway.validate(&fixture("namespace-taken-over")).await;
    assert!(verdict.allowed());
    let [warning] = verdict.warnings()[..] else {
        panic!("{:?}", verdict.warnings());
    };
    let page = include_str!("../../../docs/tenants.md").replace('\n', " ");
    assert!(page.contains(warning), "{warning}");
    for part in [
        "Namespace/controllers",
        "Kustomization flux-system/prerequisites",
        PRUNE,
    ] {
        assert!(warning.contains(part), "{warning}");
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn both_owners_hear_of_a_takeover_within_a_tool_and_across_tools() {
    let setup = protected_namespace(example_config()).await;
    let warnings = setup.deploy(SECOND, namespace(json!({}))).await.warnings();
    assert!(warnings[0].contains("prune: disabled"), "{warnings:?}");
    for owner in [FIRST, SECOND] {
        assert_eq!(note(&setup.event(owner, "taken over").await), warnings[0]);
    }

    let web = deployment("web", json!({}));
    assert_eq!(setup.deploy(RELEASE, web.clone()).await.warnings().len(), 0);
    let upgraded = merged(web.clone(), json!({"spec": {"replicas": 2}}));
    assert_eq!(setup.deploy(RELEASE, upgraded).await.warnings().len(), 0);
    setup
        .set_inventory(RELEASE, "team-a_web_apps_Deployment")
        .await;
    setup.deploy(APPS, web).await.success();
    for owner in [RELEASE, APPS] {
        let text = "Deployment/web in team-a belongs to HelmRelease team-a/shop";
        setup.event(owner, text).await;
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, flux"]
async fn with_deny_protection_loss_the_annotation_survives() {
    let mut config = example_config();
    config["backends"][0]["ownership"]["denyProtectionLoss"] = true.into();
    let setup = protected_namespace(config).await;
    let unprotected = namespace(json!({}));
    let refused = setup.deploy(SECOND, unprotected.clone()).await;
    assert_eq!(
        (refused.status, &refused.json()["reason"]),
        (403, &json!("Forbidden"))
    );
    let forced = SECOND.mark(unprotected);
    assert_eq!(
        setup
            .apply(KUSTOMIZE, "kustomize-controller", &forced)
            .await
            .status,
        403
    );
    let stored = setup.cluster.api().get(&path_of(&forced)).await.success();
    assert_eq!(stored["metadata"]["annotations"][PRUNE], "disabled");
    for owner in [FIRST, SECOND] {
        assert_eq!(setup.event(owner, PRUNE).await["reason"], "AdmissionDenied");
    }
    setup
        .deploy(SECOND, namespace(json!({PRUNE: "disabled"})))
        .await
        .success();
}
