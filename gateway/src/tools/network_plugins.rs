//! Finds the network plugin, without whose Pods no other can start on a new node.

use admission_gateway_config::{Config, FailurePolicy, HazardName};
use anyhow::Context;
use serde_json::Value;

use super::api;
use super::hazards::{Place, direct};
use crate::cluster::manifest::{Target, manifest};
use crate::cluster::webhook::Webhook;
use crate::engine::json::{items, labels, text};
use crate::engine::plan::Plan;
use crate::record::Phase;
use crate::text::listed;

/// Where operators run that a plugin's Pods depend on.
const OF_OPERATORS: [&str; 2] = ["tigera-operator", "openshift-network-operator"];
/// How the names of the plugins' own namespaces start.
const USUAL: [&str; 4] = ["calico-system", "cilium", "kube-flannel", "openshift-"];

/// The Pods of a workload, if it is part of a plugin. A name alone is no sign, since a tenant could take it.
pub(super) fn place_of(workload: &Value) -> Option<Place> {
    let (namespace, pod) = (
        text(&workload["metadata"]["namespace"]),
        &workload["spec"]["template"],
    );
    let mut paths = items(&pod["spec"]["volumes"]).map(|one| text(&one["hostPath"]["path"]));
    let is_plugin = paths.any(|path| path.split(['/', '-']).any(|step| step == "cni"))
        || USUAL
            .iter()
            .chain(&OF_OPERATORS)
            .any(|start| namespace.starts_with(start));
    (is_plugin && pod["spec"]["hostNetwork"] == true).then(|| Place {
        pod_labels: labels(&pod["metadata"]["labels"]),
        ..Place::named(namespace)
    })
}

pub(super) async fn find(client: &kube::Client) -> anyhow::Result<Vec<Place>> {
    let operators =
        OF_OPERATORS.map(|namespace| api::collection("apps", "v1", "deployments", namespace));
    let mut found = Vec::new();
    for path in [api::collection("apps", "v1", "daemonsets", "")]
        .into_iter()
        .chain(operators)
    {
        found.extend(api::list(client, path).await?.iter().filter_map(place_of));
    }
    for place in &mut found {
        let path = api::member("/api/v1/namespaces", &place.namespace);
        place.namespace_labels =
            labels(&api::get::<Value>(client, &path).await?["metadata"]["labels"]);
    }
    Ok(found)
}

/// Why the gateway's registration would keep the plugin from starting, if it would.
pub(crate) async fn lockout(
    client: &kube::Client,
    config: &Config,
) -> anyhow::Result<Option<String>> {
    let (plan, anywhere) = (Plan::new(config), Target::Url(String::new()));
    let mut blocking = Vec::new();
    for mut object in [Phase::Mutate, Phase::Validate]
        .into_iter()
        .filter_map(|phase| manifest(config, &plan, phase, &anywhere, None))
    {
        let webhooks: Vec<Webhook> = serde_json::from_value(object["webhooks"].take())?;
        let closed = webhooks
            .iter()
            .filter(|one| one.failure_policy() == FailurePolicy::Fail);
        blocking.extend(closed.map(|one| one.matcher(&mut Vec::new())));
    }
    let mut accepted = config.accepted_hazards.iter();
    if blocking.is_empty()
        || accepted.any(|one| {
            one.name == HazardName::Lockout && one.route.is_none() && one.backend.is_none()
        })
    {
        return Ok(None);
    }
    let places = find(client)
        .await
        .context("can't look for the network plugin")?;
    let locked = places.iter().filter(|place| {
        blocking
            .iter()
            .any(|matcher| direct::takes_pods(matcher, place))
    });
    let mut names = Vec::from_iter(locked.map(|place| &*place.namespace));
    names.sort_unstable();
    names.dedup();
    let exempt = config
        .registration
        .exempt
        .namespaces
        .iter()
        .map(String::as_str);
    let exempt = Vec::from_iter(exempt.chain(names.clone())).join(", ");
    Ok((!names.is_empty()).then(|| {
        format!(
            "the network plugin runs in {}, where the gateway fails closed on Pods, so once all nodes are replaced \
             neither could start; set `config.registration.exempt.namespaces: [{exempt}]`",
            listed(&names))
    }))
}
