//! The stored workload for which a controller creates an object, and the Pod of its template.

use std::sync::Arc;

use admission_gateway_backends::{Resource, Review, json};
use admission_gateway_config::builtin::POD_CONTROLLERS;
use admission_gateway_config::{Config, Operation};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::time::Instant;

use super::{OwnerReference, WorkloadKind, is_controllers_pod, is_intermediate, review_like};

/// A cluster's workloads.
pub(crate) trait WorkloadReader: Send + Sync {
    /// The object as JSON, or `None` if it can't be had by the deadline.
    fn read<'a>(
        &'a self,
        owner: &'a StoredOwner,
        deadline: Instant,
    ) -> BoxFuture<'a, Option<Bytes>>;
}

/// Where the owner of a controller's object comes from.
#[derive(Clone)]
pub(crate) enum StoredWorkloads {
    Cluster(Arc<dyn WorkloadReader>),
    /// A command has no cluster, and takes the object for a true copy of its owner's template.
    Assumed,
    /// No violation can be shown to be an old one.
    Unknown,
}

/// A workload of a built-in kind, as an owner reference names it.
#[derive(Clone)]
pub(crate) struct StoredOwner {
    pub(crate) resource: Resource,
    pub(crate) namespace: String,
    pub(crate) reference: OwnerReference,
}

impl StoredOwner {
    /// `None` unless one of Kubernetes' own controllers is creating the object, since anyone else can
    /// write any owner reference.
    pub(crate) fn of(request: &Review) -> Option<Self> {
        let creates = request.operation == Operation::Create;
        (creates && (is_controllers_pod(request) || is_intermediate(request))).then_some(())?;
        let [reference, _] = OwnerReference::controllers_in(request);
        let reference = reference?;
        let plural = reference.kind.to_lowercase() + "s";
        let (_, group, resource, _) = POD_CONTROLLERS.into_iter().find(|kind| kind.2 == plural)?;
        Some(Self {
            resource: Resource {
                group: group.into(),
                version: "v1".into(),
                resource: resource.into(),
            },
            namespace: request.namespace.clone(),
            reference,
        })
    }

    pub(crate) fn kind(&self, config: &Config) -> Option<WorkloadKind> {
        WorkloadKind::of(config, &self.resource)
    }

    /// The Pod of the `stored` workload. It has the name of `judged`, which a denial may quote.
    pub(crate) fn pod(
        &self,
        kind: &WorkloadKind,
        stored: &[u8],
        judged: &Review,
    ) -> Option<Review> {
        let workload = json::parse(stored).ok()?;
        // Another workload may have taken the name since.
        (workload["metadata"]["uid"] == *self.reference.uid).then_some(())?;
        let Resource { group, version, .. } = &self.resource;
        let request = json!({
            "uid": judged.uid,
            "operation": "CREATE",
            "kind": {"group": group, "version": version, "kind": self.reference.kind},
            "resource": self.resource,
            "namespace": self.namespace,
            "name": self.reference.name,
        });
        let creation = review_like(judged, request).ok()?;
        kind.named_pod(&creation, &workload, Some(judged)).ok()?
    }
}
