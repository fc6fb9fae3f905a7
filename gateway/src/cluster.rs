//! The connection to the cluster, made only if the configuration needs one.

pub(crate) mod events;
pub(crate) mod forwarding;
pub(crate) mod kubeconfig;
pub(crate) mod manifest;
mod namespaces;
pub(crate) mod overrides;
pub(crate) mod registrar;
pub(crate) mod replicas;
mod workloads;

use std::sync::{Arc, OnceLock};

use admission_gateway_config::{Config, NamespaceNeed};
use anyhow::{Context, anyhow};
use arc_swap::ArcSwapOption;
use kube::config::Kubeconfig;
use tokio::sync::OnceCell;

pub(crate) use self::namespaces::Namespaces;
pub(crate) use self::workloads::Workloads;
use crate::engine::workloads::StoredWorkloads;

#[derive(Default)]
pub(crate) struct Cluster {
    client: OnceLock<kube::Client>,
    /// The gateway's own username, which is known once the Events probe has asked for it.
    pub(crate) username: OnceCell<String>,
    namespaces: ArcSwapOption<Namespaces>,
    workloads: OnceLock<StoredWorkloads>,
}

impl Cluster {
    /// The demo's, whose Pods have owners that no cluster knows.
    pub(crate) fn pretended() -> Self {
        Self {
            workloads: StoredWorkloads::Given(Arc::default()).into(),
            ..Self::default()
        }
    }

    /// Sets up what this configuration needs, before it serves.
    pub(crate) async fn prepare_for(&self, config: &Config) -> anyhow::Result<()> {
        let reads_cluster =
            config.reads_namespaces() || config.reads_workloads() && self.workloads.get().is_none();
        if (config.needs_cluster() || reads_cluster) && self.client().is_none() {
            let client = connect().await.context(
                "a namespaceSelector, namespaceObject, existingViolations, exceptions for workloads, Events and registration.manage need a cluster; \
                 set KUBECONFIG, or run in a Pod",
            );
            match client {
                Ok(client) => _ = self.client.get_or_init(|| client),
                Err(error) if config.needs_cluster() => return Err(error),
                Err(error) => {
                    let cause = format!("{error:#}");
                    tracing::error!(
                        cause,
                        "the routes that need a cluster will refuse more than they should"
                    );
                }
            }
        }
        if let Some(client) = self.client().filter(|_| config.reads_workloads()) {
            self.workloads
                .get_or_init(|| StoredWorkloads::Cluster(Arc::new(Workloads::new(client.clone()))));
        }
        let need = config.namespace_object_need().max(NamespaceNeed::Labels);
        if let Some(client) = self.client().filter(|_| config.reads_namespaces())
            && self
                .namespaces()
                .is_none_or(|watched| watched.need() < need)
        {
            self.namespaces
                .store(Some(Arc::new(Namespaces::watch(client.clone(), need))));
        }
        Ok(())
    }

    /// Ends the watch if the configuration that now serves has no use for it. It may also lack
    /// the right to watch.
    pub(crate) fn settle_on(&self, config: &Config) {
        if !config.reads_namespaces() {
            self.namespaces.store(None);
        }
    }

    /// Present whenever a configuration that needs a cluster is serving.
    pub(crate) fn client(&self) -> Option<&kube::Client> {
        self.client.get()
    }

    pub(crate) fn workloads(&self) -> StoredWorkloads {
        self.workloads
            .get()
            .cloned()
            .unwrap_or(StoredWorkloads::Unknown)
    }

    pub(crate) fn namespaces(&self) -> Option<Arc<Namespaces>> {
        self.namespaces.load_full()
    }
}

/// This never reads `~/.kube/config` unasked: trying a configuration must not register it on whichever
/// cluster kubectl last pointed at.
async fn connect() -> anyhow::Result<kube::Client> {
    let config = if std::env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty()) {
        kubeconfig::settings(Kubeconfig::read()?, None).await?
    } else {
        kube::Config::incluster()?
    };
    tracing::info!(cluster = %config.cluster_url, "using a cluster");
    Ok(config.try_into()?)
}

/// What went wrong, in the API server's own words if it answered.
pub(crate) fn explain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message.trim()),
        other => anyhow!("{}", anyhow::Error::from(other).root_cause()),
    }
}
