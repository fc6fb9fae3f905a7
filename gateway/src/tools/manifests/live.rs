//! Reads from a cluster what a review of manifests rests on. It writes nothing.

use std::collections::{BTreeMap, BTreeSet};

use admission_gateway_backends::{Kind, Resource};
use admission_gateway_config::{Config, split_resource};
use anyhow::Context;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::documents::Document;
use super::kinds::{is_plain, kind_of};
use super::requests::{Identity, RequestBuilder, is_review};
use crate::engine::json::{items, text};
use crate::engine::routing::rule::lists;
use crate::engine::workloads::WorkloadKind;
use crate::tools::{api, exempts_namespace};

const READS_AT_ONCE: usize = 16;

/// The outer error is a cluster that does not answer, and the inner one its refusal.
async fn get(client: &kube::Client, path: &str) -> anyhow::Result<Result<Option<Value>, String>> {
    match api::get(client, path).await {
        Ok(object) => Ok(Ok(Some(object))),
        Err(error) if api::is_not_found(&error) => Ok(Ok(None)),
        Err(error) if api::is_refusal(&error) => Ok(Err(error.to_string())),
        Err(error) => Err(error.context("can't read the cluster")),
    }
}

impl RequestBuilder {
    /// Reads the definitions, the namespaces and the stored objects of the manifests that a route may take.
    pub(crate) async fn read_cluster(
        &mut self,
        client: &kube::Client,
        config: &Config,
        documents: &[Document],
    ) -> anyhow::Result<()> {
        api::get::<Value>(client, "/api")
            .await
            .context("can't read the cluster")?;
        let manifests = || {
            documents
                .iter()
                .map(|one| &one.value)
                .filter(|one| !is_review(one))
        };
        let (mut asked, mut undefined) = (BTreeSet::new(), BTreeMap::new());
        for kind in manifests().flat_map(kind_of) {
            let key = [kind.group.clone(), kind.kind.clone()];
            if !self.discovery.knows(&kind)
                && is_plain(&kind.group)
                && is_plain(&kind.version)
                && asked.insert(key.clone())
            {
                undefined.extend(
                    self.read_definition(client, &kind)
                        .await?
                        .err()
                        .map(|why| (key, why)),
                );
            }
        }
        let mut paths = BTreeMap::<Identity, String>::new();
        for (_, resource, identity) in
            Vec::from_iter(manifests().flat_map(|one| self.identify(one)))
        {
            let [group, kind, namespace, name] = identity.clone();
            let is_namespace = group.is_empty() && kind == "Namespace";
            if !is_namespace
                && (!may_be_routed(config, &resource) || exempts_namespace(config, &namespace))
            {
                continue;
            }
            if config.reads_namespaces() && !namespace.is_empty() {
                let path = format!("/api/v1/namespaces/{namespace}");
                paths.insert(["", "Namespace", "", &namespace].map(String::from), path);
            }
            if let Some(why) = undefined.get(&[group, kind]) {
                let lack = format!(
                    "can't read its CustomResourceDefinition, so add that to the input: {why}"
                );
                self.stored.insert(identity, Err(lack));
            } else if !name.is_empty() {
                let all = api::collection(
                    &resource.group,
                    &resource.version,
                    &resource.resource,
                    &namespace,
                );
                paths.insert(identity, api::member(&all, &name));
            }
        }
        let reads = stream::iter(paths)
            .map(async |(identity, path)| anyhow::Ok((identity, get(client, &path).await?)));
        let found: Vec<_> = reads.buffer_unordered(READS_AT_ONCE).try_collect().await?;
        for (identity, object) in found {
            let object = object.map_err(|why| format!("can't read the stored object: {why}"));
            self.stored
                .extend(object.transpose().map(|object| (identity, object)));
        }
        Ok(())
    }

    /// A kind that the cluster does not serve stays unknown.
    async fn read_definition(
        &mut self,
        client: &kube::Client,
        kind: &Kind,
    ) -> anyhow::Result<Result<(), String>> {
        let served = match get(client, &api::root(&kind.group, &kind.version)).await? {
            Ok(served) => served.unwrap_or_default(),
            Err(why) => return Ok(Err(why)),
        };
        let is_it = |one: &&Value| one["kind"] == *kind.kind && !text(&one["name"]).contains('/');
        let Some(resource) = items(&served["resources"]).find(is_it) else {
            return Ok(Ok(()));
        };
        let (plural, group) = (text(&resource["name"]), &kind.group);
        let scope = if resource["namespaced"] == true {
            "Namespaced"
        } else {
            "Cluster"
        };
        // That much is known of an aggregated API's kind too, which has no definition.
        self.discovery.define(&json!({"group": group, "scope": scope, "names": {"kind": kind.kind, "plural": plural}}));
        let path =
            format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.{group}");
        let found = get(client, &path).await?;
        Ok(found.map(|found| {
            found
                .iter()
                .for_each(|one| self.discovery.define(&one["spec"]))
        }))
    }
}

fn may_be_routed(config: &Config, resource: &Resource) -> bool {
    let is_workload = WorkloadKind::of(config, resource).is_some();
    config.routes.iter().any(|route| {
        (is_workload && route.workloads.is_some())
            || route.matcher.rules.iter().any(|rule| {
                let mut names = rule.resources.iter().map(|one| split_resource(one).0);
                lists(&rule.api_groups, &resource.group)
                    && names.any(|name| name == "*" || name == resource.resource)
            })
    })
}

/// The files in a ConfigMap of a release, or why they can't be had.
pub(crate) async fn config_map(
    client: &kube::Client,
    namespace: &str,
    name: &str,
) -> anyhow::Result<Result<Value, String>> {
    let all = api::collection("", "v1", "configmaps", namespace);
    match get(client, &api::member(&all, name)).await? {
        Ok(Some(mut found)) => return Ok(Ok(found["data"].take())),
        Ok(None) => {}
        Err(why) => return Ok(Err(why)),
    }
    // A team may have none yet. That can only be told from a wrong namespace where the chart is installed.
    let own = get(
        client,
        &format!("{all}?limit=1&labelSelector=app.kubernetes.io/name=admission-gateway"),
    )
    .await?;
    Ok(own.and_then(
        |own| match own.is_some_and(|list| list["items"][0].is_object()) {
            true => Ok(Value::Null),
            false => Err(format!(
                "the namespace {namespace} has neither it nor the gateway; see --release-namespace"
            )),
        },
    ))
}
