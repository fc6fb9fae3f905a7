//! Namespaces, read once for a scan.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use admission_gateway_config::NamespaceNeed;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::{Scan, api};
use crate::engine::namespaces::{Namespace, NamespaceReader};

const NAMESPACES: &str = "/api/v1/namespaces";

pub(super) struct Namespaces {
    client: kube::Client,
    need: NamespaceNeed,
    known: Mutex<HashMap<String, Result<Arc<Namespace>, String>>>,
}

impl Namespaces {
    /// Fails if a namespace that was asked for does not exist, which would otherwise look clean.
    pub(super) async fn read_for(scan: &Scan) -> anyhow::Result<Self> {
        let (client, mut known) = (scan.client.clone(), HashMap::new());
        let need = scan.snapshot.config.namespace_object_need();
        for name in &scan.scope.namespaces {
            if let Err(error) = get(&client, name, need).await
                && api::is_not_found(&error)
            {
                return Err(error);
            }
        }
        if scan.scope.namespaces.is_empty() && scan.snapshot.config.reads_namespaces() {
            // What this misses is read when it is needed, and a failure is reported then.
            let mut items = pin!(api::items(&client, NAMESPACES.into()));
            while let Some(Ok(item)) = items.next().await {
                let object: Value = serde_json::from_slice(&item)?;
                let name = object["metadata"]["name"]
                    .as_str()
                    .unwrap_or_default()
                    .to_owned();
                known.insert(name, Ok(Arc::new(Namespace::of(object, need))));
            }
        }
        let known = Mutex::new(known);
        Ok(Self {
            client,
            need,
            known,
        })
    }
}

pub(super) async fn get(
    client: &kube::Client,
    name: &str,
    need: NamespaceNeed,
) -> anyhow::Result<Arc<Namespace>> {
    let object = api::get(client, &format!("{NAMESPACES}/{name}")).await?;
    Ok(Arc::new(Namespace::of(object, need)))
}

impl NamespaceReader for Namespaces {
    fn cached(&self, name: &str) -> Option<Arc<Namespace>> {
        self.known.lock().get(name)?.clone().ok()
    }

    fn read<'a>(
        &'a self,
        name: &'a str,
        _: Instant,
    ) -> BoxFuture<'a, Result<Arc<Namespace>, String>> {
        let known = self.known.lock().get(name).cloned();
        let reading = async move {
            if let Some(known) = known {
                return known;
            }
            let found = get(&self.client, name, self.need)
                .await
                .map_err(|e| format!("{e:#}"));
            self.known.lock().insert(name.into(), found.clone());
            found
        };
        reading.boxed()
    }
}
