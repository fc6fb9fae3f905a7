//! Stored workloads, and the Pods of their templates.

use std::collections::HashMap;
use std::sync::Arc;

use admission_gateway_backends::{Resource, Review, json};
use admission_gateway_config::Config;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::{OwnerReference, WorkloadKind, review_like};

/// A cluster's workloads.
pub(crate) trait WorkloadReader: Send + Sync {
    /// The object as JSON, or `None` if it can't be had by the deadline.
    fn read<'a>(
        &'a self,
        namespace: &'a str,
        owner: &'a OwnerReference,
        reason: blake3::Hash,
        deadline: Instant,
    ) -> BoxFuture<'a, Option<Bytes>>;
}

/// Where an object's owners come from.
#[derive(Clone)]
pub(crate) enum StoredWorkloads {
    Cluster(Arc<dyn WorkloadReader>),
    /// Those in a command's input, by kind, namespace and name. For any other it takes the request's word.
    Given(Arc<HashMap<[String; 3], Bytes>>),
    Unknown,
}

impl StoredWorkloads {
    /// The workload that the reference names, and no other that has taken its name since.
    ///
    /// A recent copy serves only those who ask for the same `reason`, so a new violation or a new template
    /// is never put to an old copy.
    pub(crate) async fn read(
        &self,
        namespace: &str,
        owner: &OwnerReference,
        reason: blake3::Hash,
        deadline: Instant,
    ) -> Option<Bytes> {
        #[derive(Deserialize)]
        struct Stored {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        struct Metadata {
            uid: String,
        }
        match self {
            Self::Cluster(cluster) => {
                let found = cluster.read(namespace, owner, reason, deadline).await?;
                let stored: Stored = serde_json::from_slice(&found).ok()?;
                (stored.metadata.uid == owner.uid).then_some(found)
            }
            Self::Given(all) => all.get(&key(namespace, owner)).cloned(),
            Self::Unknown => None,
        }
    }

    /// Whether a command was not given this workload.
    pub(crate) fn lacks(&self, namespace: &str, owner: &OwnerReference) -> bool {
        matches!(self, Self::Given(all) if !all.contains_key(&key(namespace, owner)))
    }
}

fn key(namespace: &str, owner: &OwnerReference) -> [String; 3] {
    [&*owner.kind, namespace, &owner.name].map(String::from)
}

impl OwnerReference {
    /// The Pod of the `stored` workload that this names. It has the name of `judged`, which a denial may quote.
    pub(crate) fn pod(&self, config: &Config, stored: &[u8], judged: &Review) -> Option<Review> {
        let (group, resource) = self.resource()?;
        let resource = Resource {
            group: group.into(),
            version: "v1".into(),
            resource: resource.into(),
        };
        let request = json!({
            "uid": judged.uid,
            "operation": "CREATE",
            "kind": {"group": group, "version": "v1", "kind": self.kind},
            "resource": resource,
            "namespace": judged.namespace,
            "name": self.name,
        });
        let (creation, workload) = (
            review_like(judged, request).ok()?,
            json::parse(stored).ok()?,
        );
        let kind = WorkloadKind::of(config, &resource)?;
        kind.named_pod(&creation, &workload, Some(judged)).ok()?
    }
}
