//! What stands behind a webhook's Service.

use std::collections::{HashMap, HashSet};

use admission_gateway_backends::Labels;
use anyhow::Context;
use serde_json::Value;
use url::form_urlencoded::byte_serialize;

use super::Facts;
use crate::engine::json::{items, labels, text};
use crate::tools::api;

#[derive(Default)]
pub(super) struct Server {
    /// `None` if the Service is missing.
    pub(super) service: Option<Value>,
    /// How many Pods are ready, or in files how many are asked for. `None` if that can't be told.
    pub(super) ready: Option<usize>,
    /// `None` if it has no Pods that can be seen.
    pub(super) pod_labels: Option<Labels>,
    /// Why its Pods could not be read.
    pub(super) unread_pods: Option<anyhow::Error>,
}

impl Server {
    /// A Service that stands for another host has no ports to compare.
    pub(super) fn has_port(&self, port: u16) -> bool {
        self.service.as_ref().is_some_and(|service| {
            is_external(service) || items(&service["spec"]["ports"]).any(|one| one["port"] == port)
        })
    }
}

fn is_external(service: &Value) -> bool {
    service["spec"]["type"] == "ExternalName"
}

pub(super) async fn in_cluster(
    client: &kube::Client,
    (namespace, name): &(String, String),
) -> anyhow::Result<Server> {
    let selected = |group, resource, selector: &str| {
        let selector = String::from_iter(byte_serialize(selector.as_bytes()));
        format!(
            "{}?labelSelector={selector}",
            api::collection(group, "v1", resource, namespace)
        )
    };
    let path = api::member(
        &(api::member("/api/v1/namespaces", namespace) + "/services"),
        name,
    );
    let service: Value = match api::get(client, &path).await {
        Err(error) if api::is_not_found(&error) => {
            return Ok(Server {
                ready: Some(0),
                ..Server::default()
            });
        }
        found => found?,
    };
    let mut server = Server::default();
    if !is_external(&service) {
        let slices = selected(
            "discovery.k8s.io",
            "endpointslices",
            &format!("kubernetes.io/service-name={name}"),
        );
        let slices = api::list(client, slices).await?;
        let endpoints = slices.iter().flat_map(|slice| items(&slice["endpoints"]));
        // A Pod has an endpoint for each IP family.
        let ready = endpoints.filter(|one| one["conditions"]["ready"] != false);
        let ready = ready.map(|one| {
            one["targetRef"]["name"]
                .as_str()
                .unwrap_or(text(&one["addresses"][0]))
        });
        server.ready = Some(HashSet::<_>::from_iter(ready).len());
    }
    let selector = labels(&service["spec"]["selector"]);
    if !selector.is_empty() {
        let terms = Vec::from_iter(selector.iter().map(|(key, value)| format!("{key}={value}")));
        let path = selected("", "pods", &terms.join(",")) + "&limit=1";
        match api::get::<Value>(client, &path).await {
            Ok(pods) => {
                let first = pods["items"].get(0);
                server.pod_labels =
                    Some(first.map_or(selector, |pod| labels(&pod["metadata"]["labels"])));
            }
            Err(error) => server.unread_pods = Some(error),
        }
    }
    server.service = Some(service);
    Ok(server)
}

pub(super) fn in_files(
    facts: &Facts,
    (namespace, name): &(String, String),
) -> anyhow::Result<Server> {
    // A chart may leave the namespace to whoever installs it.
    let beside = |kind| {
        let all = facts.all(kind);
        all.filter(|one| {
            one["metadata"]["namespace"]
                .as_str()
                .is_none_or(|own| own == namespace)
        })
    };
    let service = beside("Service").find(|one| one["metadata"]["name"] == **name);
    let service = service.with_context(|| format!("{namespace}/{name} is not in the files"))?;
    let selector = labels(&service["spec"]["selector"]);
    let mut server = Server {
        service: Some(service.clone()),
        ..Server::default()
    };
    // Of a workload that is given twice, the later one counts.
    let mut counts = HashMap::new();
    for workload in ["DaemonSet", "Deployment", "StatefulSet"]
        .into_iter()
        .flat_map(beside)
    {
        let own = labels(&workload["spec"]["template"]["metadata"]["labels"]);
        if !selector.is_empty()
            && selector
                .iter()
                .all(|(key, value)| own.get(key) == Some(value))
        {
            let mut scalers = beside("HorizontalPodAutoscaler").map(|one| &one["spec"]);
            let scaler =
                scalers.find(|one| one["scaleTargetRef"]["name"] == workload["metadata"]["name"]);
            let asked = scaler.map_or(&workload["spec"]["replicas"], |one| &one["minReplicas"]);
            counts.insert(
                (text(&workload["kind"]), text(&workload["metadata"]["name"])),
                (workload["kind"] != "DaemonSet").then(|| asked.as_u64().unwrap_or(1) as usize),
            );
            server.pod_labels = Some(own);
        }
    }
    server.ready = (!counts.is_empty())
        .then(|| counts.into_values().sum())
        .flatten();
    Ok(server)
}
