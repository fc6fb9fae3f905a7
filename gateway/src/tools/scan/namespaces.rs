//! The labels of namespaces, read once for a scan.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use admission_gateway_backends::Labels;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::Instant;

use super::{Scan, api};
use crate::engine::routing::NamespaceReader;

const NAMESPACES: &str = "/api/v1/namespaces";

pub(super) struct Namespaces {
    client: kube::Client,
    known: Mutex<HashMap<String, Result<Arc<Labels>, String>>>,
}

#[derive(Deserialize)]
struct Namespace {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    #[serde(default)]
    labels: Arc<Labels>,
}

impl Namespaces {
    /// Fails if a namespace that was asked for does not exist, which would otherwise look clean.
    pub(super) async fn read_for(scan: &Scan) -> anyhow::Result<Self> {
        let (client, mut known) = (scan.client.clone(), HashMap::new());
        for name in &scan.scope.namespaces {
            if let Err(error) = get(&client, name).await
                && api::is_not_found(&error)
            {
                return Err(error);
            }
        }
        if scan.scope.namespaces.is_empty() && scan.snapshot.config.selects_namespaces() {
            // What this misses is read when it is needed, and a failure is reported then.
            let mut items = pin!(api::items(&client, NAMESPACES.into()));
            while let Some(Ok(item)) = items.next().await {
                let Namespace { metadata } = serde_json::from_slice(&item)?;
                known.insert(metadata.name, Ok(metadata.labels));
            }
        }
        let known = Mutex::new(known);
        Ok(Self { client, known })
    }
}

pub(super) async fn get(client: &kube::Client, name: &str) -> anyhow::Result<Arc<Labels>> {
    let namespace: Namespace = api::get(client, &format!("{NAMESPACES}/{name}")).await?;
    Ok(namespace.metadata.labels)
}

impl NamespaceReader for Namespaces {
    fn cached(&self, name: &str) -> Option<Arc<Labels>> {
        self.known.lock().get(name)?.clone().ok()
    }

    fn read<'a>(&'a self, name: &'a str, _: Instant) -> BoxFuture<'a, Result<Arc<Labels>, String>> {
        let known = self.known.lock().get(name).cloned();
        let reading = async move {
            if let Some(known) = known {
                return known;
            }
            let labels = get(&self.client, name).await.map_err(|e| format!("{e:#}"));
            self.known.lock().insert(name.into(), labels.clone());
            labels
        };
        reading.boxed()
    }
}
