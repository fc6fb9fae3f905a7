//! What is known beside the webhooks themselves.

use std::collections::{BTreeMap, BTreeSet};

use admission_gateway_backends::Labels;
use admission_gateway_config::builtin::{ADMISSION_GROUP, RBAC_GROUP};
use futures_util::{StreamExt, stream};
use http::Method;
use serde_json::Value;

use super::Hook;
use super::metrics::{Calls, Metrics};
use super::servers::{self, Server};
use crate::cluster::manifest::OWN_ENTRY;
use crate::engine::json::{items, labels, text};
use crate::tools::hazards::Place;
use crate::tools::import::Manifests;
use crate::tools::{api, network_plugins};

const READS_AT_ONCE: usize = 16;
const WEBHOOK_KINDS: [&str; 2] = [
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];
#[rustfmt::skip]
const POLICY_KINDS: [&str; 4] =
    ["MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"];
#[rustfmt::skip]
const OTHER_KINDS: [&str; 6] = ["DaemonSet", "Deployment", "HorizontalPodAutoscaler", "Namespace", "Service", "StatefulSet"];

#[derive(Default)]
pub(crate) struct Facts {
    /// `None` for files.
    client: Option<kube::Client>,
    /// By kind. One that could not be listed is absent.
    objects: BTreeMap<&'static str, Vec<Value>>,
    /// By the Service's namespace and name.
    servers: BTreeMap<(String, String), Server>,
    namespaces: BTreeMap<String, Labels>,
    pub(super) network_plugins: Vec<Place>,
    /// The rules by which each gateway's account keeps webhooks parked.
    parking_rights: BTreeMap<String, Value>,
    pub(super) metrics: Option<Metrics>,
    /// For each thing that could not be read, why not the first time.
    unseen: BTreeMap<String, String>,
    /// Whether a kind of webhook configuration could not be listed.
    pub(crate) lacks_webhooks: bool,
}

impl Facts {
    pub(crate) fn of_files(manifests: &Manifests) -> Self {
        let mut facts = Self::default();
        for kind in POLICY_KINDS.into_iter().chain(OTHER_KINDS) {
            let found = manifests.others.iter().filter(|one| one.kind() == kind);
            facts
                .objects
                .insert(kind, found.map(|one| one.to_json()).collect());
        }
        facts.network_plugins = facts
            .all("DaemonSet")
            .filter_map(network_plugins::place_of)
            .collect();
        facts
    }

    /// Fails only if the cluster does not answer.
    pub(crate) async fn of_cluster(client: kube::Client) -> anyhow::Result<(Manifests, Self)> {
        let (mut manifests, mut facts) = (Manifests::default(), Self::default());
        for kind in WEBHOOK_KINDS.into_iter().chain(POLICY_KINDS) {
            let resource = (kind.to_lowercase() + "s").replace("policys", "policies");
            let mut listed = Ok(Vec::new());
            for version in ["v1", "v1beta1", "v1alpha1"] {
                match api::list(
                    &client,
                    api::collection(ADMISSION_GROUP, version, &resource, ""),
                )
                .await
                {
                    Err(error) if api::is_not_found(&error) => {}
                    Err(error) if !api::is_refusal(&error) => {
                        return Err(error.context("can't read the cluster"));
                    }
                    other => {
                        listed = other;
                        break;
                    }
                }
            }
            let Some(listed) = facts.seen(&resource, listed) else {
                facts.lacks_webhooks |= WEBHOOK_KINDS.contains(&kind);
                continue;
            };
            if !WEBHOOK_KINDS.contains(&kind) {
                facts.objects.insert(kind, listed);
                continue;
            }
            for mut object in listed {
                (object["apiVersion"], object["kind"]) =
                    (format!("{ADMISSION_GROUP}/v1").into(), kind.into());
                manifests.add(
                    text(&object["metadata"]["name"]),
                    object.to_string().as_bytes(),
                )?;
            }
        }
        let (namespaces, plugins, metrics) = tokio::join!(
            api::list(&client, "/api/v1/namespaces".into()),
            network_plugins::find(&client),
            api::send(&client, Method::GET, "/metrics", None),
        );
        let namespaces = facts.seen("namespaces", namespaces);
        facts
            .objects
            .extend(namespaces.map(|all| ("Namespace", all)));
        facts.network_plugins = facts
            .seen("the network plugin", plugins)
            .unwrap_or_default();
        let metrics = facts.seen("the API server's metrics", metrics);
        facts.metrics = metrics.map(|page| Metrics::parse(&String::from_utf8_lossy(&page)));
        facts.client = Some(client);
        Ok((manifests, facts))
    }

    /// Finds out about the Services and the gateways that these name.
    pub(super) async fn read_about(&mut self, hooks: &[Hook<'_>]) {
        let named = |one: &Value| {
            (
                text(&one["metadata"]["name"]).into(),
                labels(&one["metadata"]["labels"]),
            )
        };
        self.namespaces = self.all("Namespace").map(named).collect();
        let services = BTreeSet::from_iter(hooks.iter().filter_map(Hook::service));
        let Some(client) = self.client.clone() else {
            for service in services {
                let found = servers::in_files(self, &service);
                let found = self.seen("some Services", found);
                self.servers.extend(found.map(|found| (service, found)));
            }
            return;
        };
        let reads = stream::iter(services)
            .map(async |service| (servers::in_cluster(&client, &service).await, service));
        for (found, service) in reads.buffered(READS_AT_ONCE).collect::<Vec<_>>().await {
            let mut found = self.seen("some Services", found);
            if let Some(error) = found.as_mut().and_then(|server| server.unread_pods.take()) {
                self.seen::<()>("some webhooks' own Pods", Err(error));
            }
            self.servers.extend(found.map(|found| (service, found)));
        }
        let parked = hooks.iter().filter_map(|hook| hook.written.parking());
        for account in BTreeSet::from_iter(parked.map(|parking| parking.account)) {
            let read = async |resource| {
                let path = api::member(
                    &api::collection(RBAC_GROUP, "v1", resource, ""),
                    &format!("{account}-parking"),
                );
                api::get::<Value>(&client, &path).await
            };
            let rules = match read("clusterrolebindings")
                .await
                .and(read("clusterroles").await)
            {
                Err(error) if api::is_not_found(&error) => Ok(Value::Null),
                role => role.map(|mut role| role["rules"].take()),
            };
            let rules = self.seen("whether parked webhooks sleep", rules);
            self.parking_rights
                .extend(rules.map(|rules| (account, rules)));
        }
    }

    fn seen<T>(&mut self, what: &str, found: anyhow::Result<T>) -> Option<T> {
        let note = |error| {
            _ = self
                .unseen
                .entry(what.into())
                .or_insert(format!("{error:#}"))
        };
        found.map_err(note).ok()
    }

    pub(super) fn unseen(&self) -> Vec<String> {
        self.unseen
            .iter()
            .map(|(what, why)| format!("{what}: {why}"))
            .collect()
    }

    pub(super) fn is_live(&self) -> bool {
        self.client.is_some()
    }

    pub(super) fn knows(&self, kind: &str) -> bool {
        self.objects.contains_key(kind)
    }

    pub(super) fn all(&self, kind: &str) -> impl Iterator<Item = &Value> + use<'_> {
        self.objects.get(kind).into_iter().flatten()
    }

    pub(super) fn server(&self, hook: &Hook<'_>) -> Option<&Server> {
        self.servers.get(&hook.service()?)
    }

    /// `None` if its labels could not be read.
    pub(super) fn place(&self, namespace: &str) -> Option<Place> {
        let mut place = Place::named(namespace);
        let known = self.namespaces.get(namespace);
        place
            .namespace_labels
            .extend(known.cloned().unwrap_or_default());
        (known.is_some() || !self.is_live()).then_some(place)
    }

    /// Whether its parking keeps the API server from calling it. `None` if that is not known.
    pub(super) fn is_asleep(&self, hook: &Hook<'_>) -> Option<bool> {
        let Some(parking) = hook.written.parking() else {
            return Some(false);
        };
        Some(
            items(self.parking_rights.get(&parking.account)?).any(|rule| {
                rule["verbs"][0] == *parking.verb
                    && rule["resourceNames"][0] == hook.configuration.name()
            }),
        )
    }

    pub(super) fn calls(&self, hook: &Hook<'_>) -> Option<Calls> {
        // Its counts are mostly of the dry runs that a gateway makes until the API server reaches it.
        if hook.written.name == OWN_ENTRY {
            return None;
        }
        let phase = if hook.configuration.mutating {
            "admit"
        } else {
            "validating"
        };
        Some(self.metrics.as_ref()?.of(phase, &hook.written.name))
    }
}
