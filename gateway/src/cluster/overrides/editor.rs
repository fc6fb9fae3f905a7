//! Reads and changes an installed gateway's overrides, with the caller's own rights.

use admission_gateway_config::{self as config, yaml};
use anyhow::{Context, ensure};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;

use super::stored::{self, Entry};
use crate::cluster;
use crate::cluster::manifest::CONFIG_KEY;

pub(crate) struct Editor {
    client: kube::Client,
    config_maps: Api<ConfigMap>,
    gateway: config::Service,
    name: String,
}

impl Editor {
    pub(crate) fn new(client: kube::Client, gateway: &config::Service) -> Self {
        Self {
            config_maps: Api::namespaced(client.clone(), &gateway.namespace),
            client,
            gateway: gateway.clone(),
            name: stored::config_map_name(&gateway.name),
        }
    }

    /// The gateway's backends, if its file alone tells. Fails if no gateway would read the overrides.
    pub(crate) async fn backends(&self) -> anyhow::Result<Option<Vec<String>>> {
        let name = &self.gateway.name;
        let Some(file) = self.configuration(name).await else {
            self.require_installed().await?;
            return Ok(None);
        };
        // Replicas stay on the last good file while the newer one is invalid.
        let last_good = self.configuration(&format!("{name}-last-good")).await;
        let files = || last_good.iter().chain([&file]);
        let mut manage =
            files().filter_map(|file| file.get("registration")?.get("manage")?.as_text());
        ensure!(
            manage.any(|text| text.eq_ignore_ascii_case("true")),
            "the gateway reads no overrides, since its registration.manage is off"
        );
        let backends = files().filter_map(|file| file.get("backends"));
        let names = (backends.flat_map(yaml::Node::items))
            .filter_map(|backend| Some(backend.get("name")?.as_text()?.to_owned()));
        let includes_more = files().any(|file| file.get("include").is_some());
        Ok((!includes_more).then(|| names.collect()))
    }

    /// The file is not decoded, since it may be for a newer gateway than this command.
    async fn configuration(&self, name: &str) -> Option<yaml::Node> {
        let data = self.config_maps.get(name).await.ok()?.data?;
        let documents = yaml::documents(CONFIG_KEY, data.get(CONFIG_KEY)?.as_bytes());
        documents.ok()?.pop()
    }

    /// A gateway that is registered by URL has a Lease but no Service.
    async fn require_installed(&self) -> anyhow::Result<()> {
        let config::Service {
            namespace, name, ..
        } = &self.gateway;
        let services = Api::<Service>::namespaced(self.client.clone(), namespace);
        let leases = Api::<Lease>::namespaced(self.client.clone(), namespace);
        let found = tokio::join!(services.get_opt(name), leases.get_opt(name));
        ensure!(
            !matches!(found, (Ok(None), Ok(None))),
            "there is no gateway {namespace}/{name}; name its Service with --gateway"
        );
        Ok(())
    }

    pub(crate) async fn read(&self) -> anyhow::Result<Option<ConfigMap>> {
        self.explain("read", self.config_maps.get_opt(&self.name).await)
    }

    /// Each backend's key has a field manager of its own, so no other key is touched.
    pub(crate) async fn set(&self, backend: &str, entry: &Entry) -> anyhow::Result<ConfigMap> {
        let reviews = Api::<SelfSubjectReview>::all(self.client.clone());
        let review = reviews
            .create(&PostParams::default(), &SelfSubjectReview::default())
            .await;
        // Not knowing the author must not stand in the way of an emergency.
        let author = review
            .ok()
            .and_then(|review| review.status?.user_info?.username);
        let object = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": self.name},
            "data": {backend: entry.written(author.as_deref())?},
        });
        let params = PatchParams::apply(&format!("override-{backend}")).force();
        let patch = Patch::Apply(object);
        self.explain(
            "write",
            self.config_maps.patch(&self.name, &params, &patch).await,
        )
    }

    /// What is left, and whether the backend had an entry.
    pub(crate) async fn clear(&self, backend: &str) -> anyhow::Result<(Option<ConfigMap>, bool)> {
        let found = self.read().await?;
        let has_entry = found.as_ref().is_some_and(|found| {
            let text = found.data.iter().flat_map(|data| data.keys());
            let binary = found.binary_data.iter().flat_map(|data| data.keys());
            text.chain(binary).any(|key| key == backend)
        });
        if !has_entry {
            return Ok((found, false));
        }
        let patch = Patch::Merge(json!({"data": {backend: null}, "binaryData": {backend: null}}));
        let params = PatchParams::default();
        let left = self.config_maps.patch(&self.name, &params, &patch).await;
        Ok((Some(self.explain("write", left)?), true))
    }

    fn explain<T>(&self, verb: &str, result: kube::Result<T>) -> anyhow::Result<T> {
        let result = result.map_err(cluster::explain);
        let (namespace, name) = (&self.gateway.namespace, &self.name);
        result.with_context(|| format!("can't {verb} the ConfigMap {namespace}/{name}"))
    }
}
