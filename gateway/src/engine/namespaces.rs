//! What the engine knows of a request's namespace, and where it gets that from.

use std::sync::Arc;

use admission_gateway_backends::{Cause, Failure, Labels, json};
use admission_gateway_config::NamespaceNeed;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::time::Instant;

/// What the API server leaves in the metadata of `namespaceObject`.
#[rustfmt::skip]
const METADATA: [&str; 11] = [
    "annotations", "creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "finalizers",
    "generateName", "generation", "labels", "name", "resourceVersion", "uid",
];

#[derive(Clone, Default)]
pub(crate) struct Namespace {
    pub(crate) labels: Labels,
    /// `namespaceObject` as JSON. It is kept only for expressions that read more than the labels.
    pub(crate) whole: Option<Bytes>,
}

/// A cluster's namespaces.
pub(crate) trait NamespaceReader: Send + Sync {
    /// The namespace, if it is at hand.
    fn cached(&self, name: &str) -> Option<Arc<Namespace>>;

    /// The namespace, or why it can't be had by the deadline.
    fn read<'a>(
        &'a self,
        name: &'a str,
        deadline: Instant,
    ) -> BoxFuture<'a, Result<Arc<Namespace>, String>>;
}

#[derive(Clone)]
pub(crate) enum NamespaceSource {
    Cluster(Arc<dyn NamespaceReader>),
    /// From a flag, a manifest or a recording.
    Given(Arc<Namespace>),
    /// A route that needs it is obstructed, never missed.
    Unknown,
}

impl Namespace {
    /// Keeps what is needed of a Namespace.
    pub(crate) fn of(mut object: Value, need: NamespaceNeed) -> Self {
        let labels = object["metadata"]["labels"]
            .as_object()
            .into_iter()
            .flatten();
        let labels =
            labels.map(|(key, value)| (key.clone(), value.as_str().unwrap_or_default().into()));
        let labels = labels.collect();
        let whole = (need == NamespaceNeed::Whole).then(|| {
            if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
                metadata.retain(|key, value| METADATA.contains(&&**key) && !value.is_null());
            }
            let parts = ["metadata", "spec", "status"].map(|key| (key, object[key].clone()));
            Bytes::copy_from_slice(Value::from_iter(parts).to_string().as_bytes())
        });
        Self { labels, whole }
    }

    pub(crate) fn with_labels(&self, labels: &Labels) -> Self {
        let whole = self.whole.as_ref().and_then(|text| {
            let mut object = json::parse(text).ok()?;
            *object.pointer_mut("/metadata/labels")? = json!(labels);
            Some(object.to_string().into())
        });
        let labels = labels.clone();
        Self { labels, whole }
    }

    /// `namespaceObject` as JSON, with no more than is needed, so that a cache's key changes seldom.
    pub(crate) fn object(&self, name: &str, need: NamespaceNeed) -> Result<Bytes, Failure> {
        match (need, &self.whole) {
            (NamespaceNeed::Whole, Some(whole)) => Ok(whole.clone()),
            (NamespaceNeed::Whole, None) => Err(Cause::Labels.because(format_args!(
                "the policy reads more of namespace {name} than the labels that were given"
            ))),
            _ => Ok(json!({"metadata": {"name": name, "labels": self.labels}})
                .to_string()
                .into()),
        }
    }
}

impl NamespaceSource {
    pub(crate) fn given(namespace: Option<&Arc<Namespace>>) -> Self {
        namespace.cloned().map_or(Self::Unknown, Self::Given)
    }

    pub(crate) fn cached(&self, name: &str) -> Option<Arc<Namespace>> {
        match self {
            Self::Cluster(cluster) => cluster.cached(name),
            Self::Given(namespace) => Some(namespace.clone()),
            Self::Unknown => None,
        }
    }

    pub(crate) async fn of(
        &self,
        name: &str,
        deadline: Instant,
    ) -> Result<Arc<Namespace>, Failure> {
        let found = match (self.cached(name), self) {
            (Some(namespace), _) => Ok(namespace),
            (None, Self::Cluster(cluster)) => cluster.read(name, deadline).await,
            (None, _) => Err("they were not given".into()),
        };
        found.map_err(|why| {
            Cause::Labels.because(format_args!(
                "can't read the labels of namespace {name}: {why}"
            ))
        })
    }
}
