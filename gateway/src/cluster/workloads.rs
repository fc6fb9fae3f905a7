//! Reads the owners of an object that a backend has objected to. No other write waits for this.

use std::time::Duration;

use admission_gateway_config::is_dns_label;
use anyhow::Context;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use crate::engine::workloads::{OwnerReference, WorkloadReader};
use crate::throttle::Throttle;

const MAX_READS: usize = 8;
/// A mutator's patch can wait for a read, and the later mutators need their time.
const TIMEOUT: Duration = Duration::from_secs(2);
const CACHE_BYTES: u64 = 4 << 20;
/// Long enough for the Pods of one scaling. A StatefulSet's or a DaemonSet's template can change meanwhile.
const CACHE_TIME: Duration = Duration::from_secs(5);

pub(crate) struct Workloads {
    client: kube::Client,
    /// By path, uid and the reason for the read.
    recent: moka::sync::Cache<(String, String, blake3::Hash), Bytes>,
    reads: Semaphore,
}

impl Workloads {
    pub(crate) fn new(client: kube::Client) -> Self {
        let recent = moka::sync::Cache::builder()
            .weigher(|key: &(_, String, _), object: &Bytes| {
                (key.1.len() + object.len()).try_into().unwrap_or(u32::MAX)
            })
            .max_capacity(CACHE_BYTES)
            .time_to_live(CACHE_TIME);
        Self {
            client,
            recent: recent.build(),
            reads: Semaphore::new(MAX_READS),
        }
    }

    async fn get(
        &self,
        namespace: &str,
        owner: &OwnerReference,
        reason: blake3::Hash,
    ) -> anyhow::Result<Bytes> {
        let key = (path(namespace, owner)?, owner.uid.clone(), reason);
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
        namespace: &'a str,
        owner: &'a OwnerReference,
        reason: blake3::Hash,
        deadline: Instant,
    ) -> BoxFuture<'a, Option<Bytes>> {
        static FAILURES: Throttle = Throttle::new();
        Box::pin(async move {
            let deadline = deadline.min(Instant::now() + TIMEOUT);
            let read = timeout_at(deadline, self.get(namespace, owner, reason)).await;
            let read = read.unwrap_or_else(|late| Err(late.into()));
            if let Err(error) = &read
                && let Some(left_out) = FAILURES.admit()
            {
                let cause = error.to_string();
                tracing::warn!(
                    cause,
                    left_out,
                    "can't read a workload, so what it makes is neither excused nor tolerated"
                );
            }
            read.ok()
        })
    }
}

/// The engine asks only for built-in workloads with valid names.
fn path(namespace: &str, owner: &OwnerReference) -> anyhow::Result<String> {
    let (name, known) = (
        &owner.name,
        owner.resource().filter(|_| is_dns_label(namespace)),
    );
    Ok(match known.context("there can be no such workload")? {
        ("", resource) => format!("/api/v1/namespaces/{namespace}/{resource}/{name}"),
        (group, resource) => format!("/apis/{group}/v1/namespaces/{namespace}/{resource}/{name}"),
    })
}
