//! Finds the tool or operator that looks after an object, by its `metadata`.

use serde_json::Value;

use super::manifests::Configuration;
use crate::engine::json::{items, text};

/// Annotations that have a controller keep the `caBundle` current.
const INJECTORS: [&str; 4] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];

/// Labels and annotations that name a manager, the most specific first, and how a note calls it.
const MARKS: [(&str, &str); 10] = [
    ("olm.owner", "the Operator Lifecycle Manager's"),
    (
        "install.operator.istio.io/owning-resource",
        "the IstioOperator",
    ),
    ("webhook.kyverno.io/managed-by", "the operator"),
    (
        "addonmanager.kubernetes.io/mode",
        "the add-on manager, in mode",
    ),
    ("helm.toolkit.fluxcd.io/name", "the HelmRelease"),
    ("kustomize.toolkit.fluxcd.io/name", "the Kustomization"),
    ("argocd.argoproj.io/tracking-id", "Argo CD, as"),
    ("argocd.argoproj.io/instance", "the Argo CD Application"),
    ("meta.helm.sh/release-name", "the Helm release"),
    ("app.kubernetes.io/managed-by", "the tool"),
];

/// As in `the Helm release shop`.
pub(crate) fn of(metadata: &Value) -> Option<String> {
    let owner = items(&metadata["ownerReferences"]).find_map(|owner| {
        Some(format!(
            "its owner {}/{}",
            owner["kind"].as_str()?,
            owner["name"].as_str()?
        ))
    });
    let marked = || {
        MARKS.iter().find_map(|(key, whose)| {
            let mut maps = ["labels", "annotations"].into_iter();
            let value = maps.find_map(|map| metadata[map][key].as_str())?;
            Some(format!("{whose} {value}"))
        })
    };
    let writer = || {
        let mut managers =
            items(&metadata["managedFields"]).filter_map(|one| one["manager"].as_str());
        let manager =
            managers.find(|name| !name.starts_with("kubectl") && !name.contains("cainjector"))?;
        Some(format!("the field manager {manager}"))
    };
    owner.or_else(marked).or_else(writer)
}

/// Operators and charts often make a CA of their own, and a new one later.
pub(super) fn may_renew_cas(metadata: &Value) -> bool {
    INJECTORS
        .iter()
        .any(|key| !metadata["annotations"][key].is_null())
        || of(metadata).is_some()
        || rewriter(metadata).is_some()
}

/// The operator that writes the whole object again, and so drops a condition that someone has added.
fn rewriter(metadata: &Value) -> Option<&'static str> {
    let (name, labels) = (text(&metadata["name"]), &metadata["labels"]);
    let known = [
        (
            "Kyverno",
            labels["webhook.kyverno.io/managed-by"].is_string(),
        ),
        (
            "Kubewarden",
            metadata["annotations"]["kubewardenPolicyName"].is_string()
                || labels["app.kubernetes.io/part-of"] == "kubewarden",
        ),
        ("Datadog", name == "datadog-webhook"),
        (
            "Kruise",
            name.starts_with("kruise-") && name.ends_with("-webhook-configuration"),
        ),
    ];
    known
        .into_iter()
        .find_map(|(who, is_its)| is_its.then_some(who))
}

pub(super) fn why_not_parked(configuration: &Configuration) -> Option<String> {
    Some(format!(
        "{configuration} can't be parked, since {} rewrites all of it; leave it outside the gateway, or its webhooks are called twice",
        rewriter(&configuration.metadata)?
    ))
}

/// For one whose CAs are followed.
pub(super) fn note(configuration: &Configuration) -> String {
    why_not_parked(configuration).unwrap_or_else(|| {
        let manager = of(&configuration.metadata).map(|who| format!(" is managed by {who}, which may put it back, and"));
        format!(
            "{configuration}{} may get new CAs, so `caBundleFrom` follows it; don't delete it, but park it with `import --park`",
            manager.unwrap_or_default()
        )
    })
}
