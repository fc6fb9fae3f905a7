//! The connection to the cluster, made only if the configuration needs one.

mod changes;
pub(crate) mod credentials;
pub(crate) mod events;
pub(crate) mod followed;
pub(crate) mod forwarding;
pub(crate) mod kubeconfig;
pub(crate) mod manifest;
mod namespaces;
pub(crate) mod overrides;
pub(crate) mod parking;
pub(crate) mod registrar;
pub(crate) mod replicas;
pub(crate) mod webhook;
mod workloads;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use admission_gateway_config::{Config, NamespaceNeed};
use anyhow::{Context, anyhow};
use arc_swap::ArcSwapOption;
use tokio::sync::OnceCell;

use self::followed::Followed;
pub(crate) use self::namespaces::Namespaces;
pub(crate) use self::workloads::Workloads;
use crate::engine::workloads::StoredWorkloads;

/// So long a configuration waits for the CAs of its `caBundleFrom`, before it serves without them.
const WAIT_FOR_CAS: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Cluster {
    client: OnceLock<kube::Client>,
    /// The gateway's own username, which is known once the Events probe has asked for it.
    pub(crate) username: OnceCell<String>,
    pub(crate) followed: Followed,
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
            let client = connect().context(
                "a namespaceSelector, namespaceObject, existingViolations, exceptions for workloads, caBundleFrom, Events and registration.manage need a cluster; \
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
        if let Some(client) = self.client() {
            self.followed.add(client, config);
            tokio::time::timeout(WAIT_FOR_CAS, self.followed.were_read())
                .await
                .ok();
        }
        Ok(())
    }

    /// Ends the watches for which the configuration that now serves has no use. It may also lack
    /// the right to them.
    pub(crate) fn settle_on(&self, config: &Config) {
        self.followed.retain(config);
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
fn connect() -> anyhow::Result<kube::Client> {
    if std::env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty()) {
        return credentials::client(kubeconfig::find(None, None)?);
    }
    let config = kube::Config::incluster()?;
    tracing::info!(cluster = %config.cluster_url, "using a cluster");
    credentials::client(config)
}

/// What went wrong, in the API server's own words if it answered.
pub(crate) fn explain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message.trim()),
        other => anyhow!("{}", anyhow::Error::from(other).root_cause()),
    }
}
