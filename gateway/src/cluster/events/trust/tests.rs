use serde_json::{Value, json};

use super::*;

/// Every tool's mark at once, each naming another namespace.
fn request(account: &str, manager: &str) -> Value {
    let metadata = json!({
        "labels": {
            "kustomize.toolkit.fluxcd.io/name": "k", "kustomize.toolkit.fluxcd.io/namespace": "a",
            "helm.toolkit.fluxcd.io/name": "h", "helm.toolkit.fluxcd.io/namespace": "b",
            "app.kubernetes.io/instance": "c_labelled",
        },
        "annotations": {"argocd.argoproj.io/tracking-id": "app:/ConfigMap:a/web"},
    });
    json!({
        "uid": "1", "operation": "UPDATE", "name": "web", "namespace": "a",
        "kind": {"group": "", "version": "v1", "kind": "ConfigMap"},
        "resource": {"group": "", "version": "v1", "resource": "configmaps"},
        "userInfo": {"username": format!("system:serviceaccount:{account}")},
        "options": {"fieldManager": manager},
        "object": {"metadata": metadata}, "oldObject": {"metadata": metadata},
    })
}

/// The owner, with a `?` if it must be confirmed.
fn told(settings: &Events, request: &Value) -> String {
    let body =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    let review = Review::parse(body.to_string().into()).unwrap();
    claim(settings, &review).map_or("nobody".into(), |claim| {
        let doubt = if claim.needs_inventory { "?" } else { "" };
        format!("{}{doubt}", claim.owner)
    })
}

#[test]
fn a_requester_is_believed_only_about_its_own_marks_or_its_own_namespace() {
    #[rustfmt::skip]
    let cases = [
        ("flux-system:kustomize-controller", "helm-controller", "Kustomization a/k"),
        ("flux-system:helm-controller", "", "HelmRelease b/h"),
        ("flux-system:shard", "helm-controller", "HelmRelease b/h"),
        ("flux-system:shard", "argocd-controller", "nobody"),
        ("flux-system:source-controller", "source-controller", "Kustomization a/k?"),
        ("argocd:argocd-application-controller", "kustomize-controller", "Application argocd/app"),
        ("a:deployer", "kustomize-controller", "Kustomization a/k"),
        ("a:deployer", "helm-controller", "nobody"),
        ("a:deployer", "argocd-controller", "Application argocd/app?"),
        ("kube-system:deployment-controller", "", "nobody"),
        ("b:deployer", "", "HelmRelease b/h"),
        ("c:kustomize-controller", "kustomize-controller", "nobody"),
        ("flux-system-2:kustomize-controller", "kustomize-controller", "nobody"),
    ];
    for (account, manager, expected) in cases {
        let found = told(&Events::default(), &request(account, manager));
        assert_eq!(found, expected, "{account} as {manager}");
    }
}

#[test]
fn marks_that_the_deployer_did_not_write_must_be_confirmed() {
    let mut finalizer = request("flux-system:kustomize-controller", "kustomize-controller");
    finalizer["kind"]["group"] = "kustomize.toolkit.fluxcd.io".into();
    assert_eq!(told(&Events::default(), &finalizer), "Kustomization a/k?");
    finalizer["subResource"] = "status".into();
    assert_eq!(told(&Events::default(), &finalizer), "nobody");

    let mut uninstall = request("flux-system:helm-controller", "");
    (uninstall["operation"], uninstall["object"]) = ("DELETE".into(), Value::Null);
    assert_eq!(told(&Events::default(), &uninstall), "HelmRelease b/h?");
}

#[test]
fn the_admin_can_name_other_deployers_and_argo_cds_label() {
    let mut settings = Events::default();
    settings.flux.deployers = vec!["system:serviceaccount:cd:helm-controller".into()];
    settings.argo_cd.instance_label = Some("app.kubernetes.io/instance".into());
    for (account, expected) in [
        ("cd:helm-controller", "HelmRelease b/h"),
        ("cd:helm-controller-2", "nobody"),
        ("flux-system:helm-controller", "nobody"),
        ("argocd:controller", "Application c/labelled"),
    ] {
        assert_eq!(told(&settings, &request(account, "")), expected);
    }
}

#[test]
fn an_unconfirmed_mark_is_charged_to_the_objects_namespace() {
    let owner = Owner {
        tool: Tool::FluxKustomize,
        namespace: "named".into(),
        name: "apps".into(),
    };
    let object = ObjectId {
        group: String::new(),
        kind: "ConfigMap".into(),
        namespace: "account_namespace".into(),
        name: "web".into(),
    };
    for (needs_inventory, charged) in [(false, "named"), (true, "account_namespace")] {
        let claim = Claim {
            owner: owner.clone(),
            needs_inventory,
            account_namespace: None,
        };
        assert_eq!(claim.quota_owner(&object).namespace, charged);
    }
}
