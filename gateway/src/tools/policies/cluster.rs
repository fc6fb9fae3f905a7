//! What a cluster adds to a configuration: its namespaces, and what is switched off.

use admission_gateway_backends::Labels;
use admission_gateway_config::{Config, Service, builtin};
use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use serde_json::Value;

use crate::cluster::overrides::editor::Editor;
use crate::cluster::overrides::stored::Stored;
use crate::engine::json::text;
use crate::record::{Override, Phase};
use crate::tools::api;

#[derive(Default)]
pub(crate) struct Switches {
    pub(crate) overrides: Vec<Override>,
    /// The phases whose webhook configuration is missing or empty, as after a break glass.
    pub(crate) unregistered: Vec<Phase>,
    /// What could not be read.
    pub(crate) errors: Vec<String>,
}

impl Switches {
    /// The overrides are those beside the Service that the registration names, or else beside `gateway`.
    pub(crate) async fn read(
        client: &kube::Client,
        gateway: &Service,
        config: &Config,
        now: Timestamp,
    ) -> Self {
        let (mut switches, mut gateway) = (Self::default(), gateway.clone());
        for (phase, kind) in [(Phase::Mutate, "mutating"), (Phase::Validate, "validating")] {
            let resource = format!("{kind}webhookconfigurations");
            let all = api::collection(builtin::ADMISSION_GROUP, "v1", &resource, "");
            match api::get::<Value>(client, &api::member(&all, &config.registration.name)).await {
                Ok(found) if found["webhooks"][0].is_object() => {
                    let service = &found["webhooks"][0]["clientConfig"]["service"];
                    if let Some(name) = service["name"].as_str() {
                        (gateway.namespace, gateway.name) =
                            (text(&service["namespace"]).into(), name.into());
                    }
                }
                Err(error) if !api::is_not_found(&error) => switches.errors.push(format!(
                    "can't tell whether the gateway is registered: {error:#}"
                )),
                _ => switches.unregistered.push(phase),
            }
        }
        let backends = Vec::from_iter(config.backends.iter().map(|one| &*one.name));
        match Editor::new(client.clone(), &gateway).read().await {
            Ok(found) => switches.overrides = Stored::read(found, Some(&backends), now).overrides,
            Err(error) => switches.errors.push(format!("{error:#}")),
        }
        switches
    }
}

/// The one with this name, or else all, with their labels.
pub(crate) async fn namespaces(
    client: &kube::Client,
    name: Option<&str>,
) -> anyhow::Result<Vec<(String, Labels)>> {
    let path = api::collection("", "v1", "namespaces", "");
    let described = |one: Namespace| (one.name_any(), one.metadata.labels.unwrap_or_default());
    if let Some(name) = name {
        return Ok(vec![described(
            api::get(client, &api::member(&path, name)).await?,
        )]);
    }
    let all = api::items(client, path).map(|item| Ok(described(serde_json::from_slice(&item?)?)));
    all.try_collect().await
}
