//! The ConfigMap that keeps a copy of the last good configuration, for new Pods to fall back on.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use tokio::sync::watch;

use super::api::{Handle, Write};
use crate::cluster::manifest::{CONFIG_KEY, PROBE_ANNOTATION, PROBE_ANSWER};

/// The ConfigMap that the configuration is mounted from.
#[derive(Clone)]
pub(crate) struct OwnConfigMap {
    pub(crate) name: String,
    /// Its content when it last loaded without a fault.
    pub(crate) good: watch::Receiver<Option<Arc<ConfigFiles>>>,
}

/// The configuration and the files beside it.
pub(crate) struct ConfigFiles {
    /// The hash of the configuration.
    pub(crate) hash: String,
    pub(crate) data: BTreeMap<String, String>,
}

pub(super) struct LastGood {
    copy: Handle<ConfigMap>,
    own: OwnConfigMap,
    /// What this replica last found stored, or stored itself.
    saved: Option<Arc<ConfigFiles>>,
}

impl LastGood {
    pub(super) fn new(client: &kube::Client, namespace: &str, own: OwnConfigMap) -> Self {
        Self {
            copy: Handle::namespaced(client, namespace, &format!("{}-last-good", own.name)),
            own,
            saved: None,
        }
    }

    /// The name of the ConfigMap that this is a copy of.
    pub(super) fn original(&self) -> &str {
        &self.own.name
    }

    /// Returns once there are new files to save.
    pub(super) async fn changed(&mut self) -> Option<()> {
        self.own.good.changed().await.ok()
    }

    pub(super) async fn read(&self) -> anyhow::Result<ConfigMap> {
        let found = self.copy.api.get(&self.copy.name).await;
        self.copy.explain("read", found)
    }

    /// Stores the good files, if they belong to the configuration with this `hash`.
    pub(super) async fn save(&mut self, mut copy: ConfigMap, hash: &str) -> anyhow::Result<()> {
        let Some(files) = self.own.good.borrow().clone().filter(|f| f.hash == hash) else {
            return Ok(());
        };
        let data = copy.data.get_or_insert_default();
        // The kubelets update the replicas at different times, so each writes a change only once.
        let is_new = !self.saved.as_ref().is_some_and(|s| Arc::ptr_eq(s, &files));
        if *data != files.data && (is_new || data.get(CONFIG_KEY) != files.data.get(CONFIG_KEY)) {
            data.clone_from(&files.data);
            self.copy.write(&copy, Write::Stored).await?;
            tracing::info!(configuration = hash, "saved the last good configuration");
        }
        self.saved = Some(files);
        Ok(())
    }

    /// Whether the API server reaches a replica. This sends a dry run that any replica refuses. The
    /// entry fails open, so a dry run that succeeds did not arrive.
    pub(super) async fn check_reachability(&self, copy: &ConfigMap) -> anyhow::Result<bool> {
        let (name, mut marked) = (copy.name_any(), copy.clone());
        marked.metadata.resource_version = None;
        (marked.annotations_mut()).insert(PROBE_ANNOTATION.into(), String::new());
        let params = Write::DryRun.params();
        match self.copy.api.replace(&name, &params, &marked).await {
            Ok(_) => Ok(false),
            Err(kube::Error::Api(status)) if status.reason == PROBE_ANSWER => Ok(true),
            Err(error) => self.copy.explain("make a dry run of", Err(error)),
        }
    }
}
