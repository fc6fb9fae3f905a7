//! Finds the tool or operator that would put a webhook configuration back after it is deleted.

use admission_gateway_config::yaml::Node;

use super::manifests::Configuration;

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

pub(super) fn note(configuration: &Configuration) -> Option<String> {
    let listed = |key| {
        let list = configuration.node.get("metadata").and_then(|m| m.get(key));
        list.map_or(&[][..], Node::items).iter()
    };
    let text = |node: &Node, key| Some(node.get(key)?.as_text()?.to_owned());
    let owner = listed("ownerReferences").find_map(|owner| {
        let (kind, name) = (text(owner, "kind")?, text(owner, "name")?);
        Some(format!("its owner {kind}/{name}"))
    });
    let marked = || {
        MARKS.iter().find_map(|(key, whose)| {
            let mut maps = ["labels", "annotations"].into_iter();
            let value = maps.find_map(|map| configuration.metadata(&[map, key]))?;
            Some(format!("{whose} {value}"))
        })
    };
    let writer = || {
        let mut managers = listed("managedFields").filter_map(|entry| text(entry, "manager"));
        let manager =
            managers.find(|name| !name.starts_with("kubectl") && !name.contains("cainjector"))?;
        Some(format!("the field manager {manager}"))
    };
    let manager = owner.or_else(marked).or_else(writer)?;
    Some(format!(
        "{configuration} is managed by {manager}, which may put it back once it is deleted, so \
         that its webhooks are called twice; turn it off there"
    ))
}
