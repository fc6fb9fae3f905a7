//! Reads the owner of an object that a backend has denied. No allowed write waits for this.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use crate::engine::workloads::{StoredOwner, WorkloadReader};
use crate::throttle::Throttle;

const MAX_READS: usize = 8;
const CACHE_BYTES: u64 = 4 << 20;
/// Long enough for the Pods of one scaling. A StatefulSet's or a DaemonSet's template can change meanwhile.
const CACHE_TIME: Duration = Duration::from_secs(5);

pub(crate) struct Workloads {
    client: kube::Client,
    /// By path and uid.
    recent: moka::sync::Cache<(String, String), Bytes>,
    reads: Semaphore,
}

impl Workloads {
    pub(super) fn new(client: kube::Client) -> Self {
        let recent = moka::sync::Cache::builder()
            .weigher(|_, object: &Bytes| object.len().try_into().unwrap_or(u32::MAX))
            .max_capacity(CACHE_BYTES)
            .time_to_live(CACHE_TIME);
        Self {
            client,
            recent: recent.build(),
            reads: Semaphore::new(MAX_READS),
        }
    }

    async fn get(&self, owner: &StoredOwner) -> anyhow::Result<Bytes> {
        let key = (path(owner)?, owner.reference.uid.clone());
        if let Some(known) = self.recent.get(&key) {
            return Ok(known);
        }
        let _turn = self.reads.acquire().await;
        // The Pods of one workload come together, so another may have read it meanwhile.
        if let Some(known) = self.recent.get(&key) {
            return Ok(known);
        }
        let request = http::Request::get(&key.0).body(Vec::new())?;
        let object = Bytes::from(
            self.client
                .request_text(request)
                .await
                .map_err(super::explain)?,
        );
        self.recent.insert(key, object.clone());
        Ok(object)
    }
}

impl WorkloadReader for Workloads {
    fn read<'a>(
        &'a self,
        owner: &'a StoredOwner,
        deadline: Instant,
    ) -> BoxFuture<'a, Option<Bytes>> {
        static FAILURES: Throttle = Throttle::new();
        Box::pin(async move {
            let read = timeout_at(deadline, self.get(owner)).await;
            let read = read.unwrap_or_else(|late| Err(late.into()));
            if let Err(error) = &read
                && let Some(left_out) = FAILURES.admit()
            {
                let cause = error.to_string();
                tracing::warn!(
                    cause,
                    left_out,
                    "can't read a workload, so its violation is taken for a new one"
                );
            }
            read.ok()
        })
    }
}

fn path(owner: &StoredOwner) -> anyhow::Result<String> {
    let (namespace, name) = (&owner.namespace, &owner.reference.name);
    let is_name = |text: &&String| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.')
    };
    anyhow::ensure!(
        [namespace, name].iter().all(is_name),
        "no workload can have that name"
    );
    let resource = &owner.resource.resource;
    Ok(match &*owner.resource.group {
        "" => format!("/api/v1/namespaces/{namespace}/{resource}/{name}"),
        group => format!("/apis/{group}/v1/namespaces/{namespace}/{resource}/{name}"),
    })
}
