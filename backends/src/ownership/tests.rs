use serde_json::{Value, json};

use super::*;

/// Metadata from marks such as `ks=a`, `hr=a`, `helm=a`, `argo=a`, `label:KEY=V` or `KEY=V`.
fn metadata(marks: &str) -> Value {
    let mut made = json!({"name": "web", "labels": {}, "annotations": {}});
    for (key, value) in marks.split_whitespace().filter_map(|m| m.split_once('=')) {
        let mut set = |field: &str, key: &str, value: &str| made[field][key] = value.into();
        match key {
            "ks" | "hr" => {
                let tool = if key == "ks" { "kustomize" } else { "helm" };
                set("labels", &format!("{tool}.toolkit.fluxcd.io/name"), value);
                set(
                    "labels",
                    &format!("{tool}.toolkit.fluxcd.io/namespace"),
                    "t",
                );
            }
            "helm" => {
                set("labels", "app.kubernetes.io/managed-by", "Helm");
                set("annotations", "meta.helm.sh/release-name", value);
                set("annotations", "meta.helm.sh/release-namespace", "t");
            }
            "argo" => {
                let id = format!("{value}:apps/Deployment:t/web");
                set("annotations", "argocd.argoproj.io/tracking-id", &id);
            }
            _ => match key.strip_prefix("label:") {
                Some(key) => set("labels", key, value),
                None => set("annotations", key, value),
            },
        }
    }
    made
}

fn update(kind: &str, manager: &str, old: Value, new: Value) -> Review {
    let request = json!({
        "uid": "1", "operation": "UPDATE", "name": "web", "namespace": "t",
        "kind": {"group": "apps", "version": "v1", "kind": kind},
        "resource": {"group": "apps", "version": "v1", "resource": kind.to_lowercase() + "s"},
        "userInfo": {"username": "someone"},
        "options": {"fieldManager": manager},
        "oldObject": {"metadata": old}, "object": {"metadata": new},
    });
    let body =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    Review::parse(body.to_string().into()).unwrap()
}

fn takeover(old: &str, new: &str) -> Option<Takeover> {
    Takeover::of(&update("Deployment", "", metadata(old), metadata(new))).unwrap()
}

#[test]
fn another_owner_is_noticed_within_a_tool_and_across_tools() {
    #[rustfmt::skip]
    let cases = [
        ("ks=a", "ks=b", "Kustomization t/a", "Kustomization t/b"),
        ("hr=a helm=r", "hr=b helm=r", "HelmRelease t/a", "HelmRelease t/b"),
        ("helm=r", "helm=s", "Helm release t/r", "Helm release t/s"),
        ("helm=r", "hr=a helm=s", "Helm release t/r", "HelmRelease t/a"),
        ("argo=a", "argo=team_b", "Application a", "Application team/b"),
        ("ks=a", "ks=a hr=b helm=r", "Kustomization t/a", "HelmRelease t/b"),
        ("hr=a helm=r", "hr=a helm=r ks=b", "HelmRelease t/a", "Kustomization t/b"),
        ("helm=r", "helm=r argo=a", "Helm release t/r", "Application a"),
        ("argo=a", "ks=b", "Application a", "Kustomization t/b"),
        ("ks=a hr=h", "ks=b hr=h", "Kustomization t/a", "Kustomization t/b"),
    ];
    for (old, new, previous, next) in cases {
        let found = takeover(old, new).unwrap_or_else(|| panic!("{old} to {new}"));
        assert_eq!(listed(&found.previous), previous);
        assert_eq!(found.next.to_string(), next);
    }
}

#[test]
fn adoption_release_and_a_helm_releases_own_marks_raise_no_alarm() {
    for (old, new) in [
        ("", "ks=a"),
        ("", "hr=a helm=r"),
        ("ks=a", "ks=a"),
        ("ks=a", ""),
        ("ks=a hr=b", "ks=a"),
        ("hr=a", "hr=a helm=r"),
        ("helm=r", "hr=a helm=r"),
        ("hr=a helm=r", "helm=r"),
        ("hr=a helm=r", "hr=a helm=s"),
        ("label:app.kubernetes.io/managed-by=Helm", "ks=a"),
        ("ks=../../secrets", "ks=a"),
    ] {
        assert!(takeover(old, new).is_none(), "{old} to {new}");
    }
}

#[test]
fn marks_that_a_controller_copied_raise_no_alarm() {
    let alarms = |kind, manager, old, new| {
        let review = update(kind, manager, metadata(old), new);
        Takeover::of(&review).unwrap().is_some()
    };
    let copier = "kube-controller-manager";
    assert!(!alarms("ReplicaSet", copier, "helm=r", metadata("helm=s")));
    assert!(alarms("ReplicaSet", "helm", "helm=r", metadata("helm=s")));
    let ids_of_its_deployment = metadata("argo=b");
    assert!(!alarms(
        "ReplicaSet",
        "argocd-controller",
        "argo=a",
        ids_of_its_deployment
    ));
    let mut child = metadata("ks=b");
    child["ownerReferences"] = json!([{"controller": true}]);
    assert!(!alarms("StatefulSet", "operator", "ks=a", child));
}

#[test]
fn a_protection_is_lost_only_if_nothing_takes_its_place() {
    let expand = |marks: &str| {
        (marks.replace("PRUNE", "kustomize.toolkit.fluxcd.io/prune"))
            .replace("KEEP", "helm.sh/resource-policy")
            .replace("SYNC", "argocd.argoproj.io/sync-options")
    };
    #[rustfmt::skip]
    let cases = [
        ("ks=a PRUNE=disabled", "ks=b", "PRUNE: disabled"),
        ("ks=a label:PRUNE=Disabled", "ks=b PRUNE=enabled", "PRUNE: disabled"),
        ("ks=a label:PRUNE=disabled", "ks=b PRUNE=disabled", ""),
        ("ks=a PRUNE=disabled", "ks=b KEEP=keep", "PRUNE: disabled"),
        ("helm=r KEEP=keep", "helm=s", "KEEP: keep"),
        ("helm=r KEEP=keep", "ks=a PRUNE=disabled", ""),
        ("argo=a SYNC=Prune=false,Delete=false", "argo=b SYNC=Prune=false", "SYNC: Delete=false"),
        ("argo=a SYNC=Prune=confirm", "argo=b", "SYNC: Prune=confirm"),
        ("argo=a SYNC=Delete=confirm", "argo=b SYNC=Prune=false", "SYNC: Delete=confirm"),
        ("argo=a SYNC=Prune=false", "argo=b SYNC=Prune=confirm", ""),
        ("argo=a SYNC=Delete=false", "argo=b KEEP=keep", ""),
        ("argo=a SYNC=Prune=false", "argo=b KEEP=keep", "SYNC: Prune=false"),
        ("argo=a KEEP=keep", "argo=b SYNC=Prune=false", "KEEP: keep"),
        ("argo=a KEEP=keep", "argo=b SYNC=Delete=confirm", ""),
        ("ks=a PRUNE=disabled", "argo=b KEEP=keep", ""),
    ];
    for (old, new, lost) in cases {
        let found = takeover(&expand(old), &expand(new)).unwrap();
        assert_eq!(listed(&found.lost), expand(lost), "{old} to {new}");
    }
}

#[test]
fn only_a_takeover_that_loses_protection_is_denied_and_only_on_request() {
    let protected = "ks=a kustomize.toolkit.fluxcd.io/prune=disabled";
    let verdict = |deny_protection_loss, old, new| {
        let settings = Ownership {
            deny_protection_loss,
        };
        let write = update("Deployment", "", metadata(old), metadata(new));
        let verdict = review(&settings, &write).unwrap();
        (verdict.denial.map(|d| d.code), verdict.warnings.len())
    };
    assert_eq!(verdict(false, protected, "ks=b"), (None, 1));
    assert_eq!(verdict(true, protected, "ks=b"), (Some(403), 0));
    assert_eq!(verdict(true, "ks=a", "ks=b"), (None, 1));
    assert_eq!(verdict(true, protected, "ks=a"), (None, 0));
}

#[test]
fn applications_of_one_name_in_two_installations_are_two_owners() {
    let marks = |id| format!("argo=a argocd.argoproj.io/installation-id={id}");
    assert!(takeover(&marks("east"), &marks("east")).is_none());
    for old in [marks("east"), "argo=a".into()] {
        let write = update("Deployment", "", metadata(&old), metadata(&marks("west")));
        let verdict = review(&Ownership::default(), &write).unwrap();
        let expected = "taken over by Application a of another Argo CD installation;";
        assert!(verdict.warnings[0].contains(expected), "{verdict:?}");
    }
}
