//! The connection to the cluster, made only if the configuration needs one.

mod namespaces;

use std::sync::OnceLock;

use admission_gateway_config::Config;
use anyhow::Context;

pub(crate) use self::namespaces::Namespaces;

#[derive(Default)]
pub(crate) struct Cluster {
    client: OnceLock<kube::Client>,
    namespaces: OnceLock<Namespaces>,
}

impl Cluster {
    /// Sets up what this configuration needs, before it serves. Whatever is set up stays.
    pub(crate) async fn prepare_for(&self, config: &Config) -> anyhow::Result<()> {
        if config.needs_cluster() && self.client().is_none() {
            let client = connect().await.context(
                "a namespaceSelector, Events and registration.manage need a cluster; \
                 set KUBECONFIG, or run in a Pod",
            )?;
            self.client.get_or_init(|| client);
        }
        if let Some(client) = self.client().filter(|_| config.selects_namespaces()) {
            self.namespaces
                .get_or_init(|| Namespaces::watch(client.clone()));
        }
        Ok(())
    }

    /// Present whenever a configuration that needs a cluster is serving.
    pub(crate) fn client(&self) -> Option<&kube::Client> {
        self.client.get()
    }

    pub(crate) fn namespaces(&self) -> Option<&Namespaces> {
        self.namespaces.get()
    }
}

/// Never `~/.kube/config` unasked: trying a configuration must not register it on whichever
/// cluster kubectl last pointed at.
async fn connect() -> anyhow::Result<kube::Client> {
    let config = if std::env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty()) {
        kube::Config::from_kubeconfig(&Default::default()).await?
    } else {
        kube::Config::incluster()?
    };
    tracing::info!(cluster = %config.cluster_url, "using a cluster");
    Ok(config.try_into()?)
}
