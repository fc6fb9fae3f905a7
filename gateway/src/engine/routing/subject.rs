//! A request being matched, with what had to be looked up for it.

use std::sync::{Arc, OnceLock};

use admission_gateway_backends::{Cause, Failure, Labels, Review};
use admission_gateway_config::{Operation, Team};
use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::selector;
use crate::engine::cel::Variable;
use crate::engine::conditions::Input;
use crate::engine::memory::{MemoryPermit, ReviewMemory};
use crate::engine::teams;

/// The labels of a cluster's namespaces.
pub(crate) trait NamespaceReader: Send + Sync {
    /// The labels, if they are at hand.
    fn cached(&self, name: &str) -> Option<Arc<Labels>>;

    /// The labels, or why they can't be had by the deadline.
    fn read<'a>(
        &'a self,
        name: &'a str,
        deadline: Instant,
    ) -> BoxFuture<'a, Result<Arc<Labels>, String>>;
}

/// Where the labels of a request's namespace come from.
#[derive(Clone)]
pub(crate) enum NamespaceLabels {
    Cluster(Arc<dyn NamespaceReader>),
    /// From a flag or a recording.
    Given(Arc<Labels>),
    /// A route that needs them is obstructed, never missed.
    Unknown,
}

impl NamespaceLabels {
    pub(crate) fn given(labels: Option<&Arc<Labels>>) -> Self {
        labels.cloned().map_or(Self::Unknown, Self::Given)
    }

    pub(crate) fn cached(&self, name: &str) -> Option<Arc<Labels>> {
        match self {
            Self::Cluster(cluster) => cluster.cached(name),
            Self::Given(labels) => Some(labels.clone()),
            Self::Unknown => None,
        }
    }

    pub(crate) async fn of(&self, name: &str, deadline: Instant) -> Result<Arc<Labels>, Failure> {
        let found = match (self.cached(name), self) {
            (Some(labels), _) => Ok(labels),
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

pub(crate) struct Subject<'a> {
    pub(crate) review: Arc<Review>,
    pub(crate) deadline: Instant,
    source: &'a NamespaceLabels,
    /// What conditions are evaluated with, and under which action.
    pub(crate) memory: &'a ReviewMemory,
    namespace_labels: OnceCell<Result<Arc<Labels>, Failure>>,
    condition_input: OnceLock<Result<Input, Failure>>,
    parsing_memory: OnceCell<Result<MemoryPermit, Failure>>,
}

impl<'a> Subject<'a> {
    pub(crate) fn new(
        review: Arc<Review>,
        source: &'a NamespaceLabels,
        memory: &'a ReviewMemory,
        deadline: Instant,
    ) -> Self {
        Self {
            review,
            deadline,
            source,
            memory,
            namespace_labels: OnceCell::new(),
            condition_input: OnceLock::new(),
            parsing_memory: OnceCell::new(),
        }
    }

    /// Runs `evaluate` on the request as the team may see it, within the team's quota.
    pub(super) async fn for_team<T>(
        &self,
        team: &Team,
        evaluate: impl AsyncFnOnce(&Subject<'_>) -> T,
    ) -> Result<T, Failure> {
        let memory = self.memory.for_team(&team.name, &self.review)?;
        let shown = teams::shown(team, &self.review)?;
        Ok(evaluate(&Subject::new(shown, self.source, &memory, self.deadline)).await)
    }

    /// Sets memory aside, once, for the objects as CEL values, and tells how much.
    pub(super) async fn reserve_for_parsing(&self) -> Result<usize, Failure> {
        let reserve = || self.memory.reserve_for_cel(&self.review, self.deadline);
        let reserved = self.parsing_memory.get_or_init(reserve).await;
        reserved
            .as_ref()
            .map(MemoryPermit::bytes)
            .map_err(Clone::clone)
    }

    /// The namespace's labels, if matching had to look them up.
    pub(crate) fn looked_up_labels(&self) -> Option<Arc<Labels>> {
        self.namespace_labels.get()?.clone().ok()
    }

    /// The labels of a namespaced object's namespace, if they need no lookup.
    pub(super) fn cached_namespace_labels(&self) -> Option<Arc<Labels>> {
        let review = &self.review;
        let is_namespaced = !review.namespace.is_empty() && !review.is_namespace();
        is_namespaced.then(|| self.source.cached(&review.namespace))?
    }

    /// `None` for a cluster-scoped object, which every `namespaceSelector` lets through.
    pub(super) async fn namespace_labels(&self) -> Result<Option<&Labels>, Failure> {
        let review = &self.review;
        let writes_object = matches!(review.operation, Operation::Create | Operation::Update);
        if review.is_namespace() && review.sub_resource.is_empty() && writes_object {
            static NONE: Labels = Labels::new();
            let metadata = review.metadata().map_err(selector::unreadable)?;
            return Ok(Some(metadata.map_or(&NONE, |metadata| &*metadata.labels)));
        }
        let name = if review.is_namespace() {
            review.object_name()
        } else if review.namespace.is_empty() {
            return Ok(None);
        } else {
            &review.namespace
        };
        let looked_up = self
            .namespace_labels
            .get_or_init(|| self.source.of(name, self.deadline))
            .await;
        looked_up.as_deref().map(Some).map_err(Clone::clone)
    }

    pub(crate) fn condition_input(&self, with_request: bool) -> Result<&Input, Failure> {
        let input = self.condition_input.get_or_init(|| {
            let variables = Variable::of(&self.review, with_request);
            variables
                .map(Arc::new)
                .map_err(|error| Cause::Request.because(error))
        });
        input.as_ref().map_err(Clone::clone)
    }
}
