//! A request being matched, with what had to be looked up for it.

use std::sync::{Arc, OnceLock};

use admission_gateway_backends::{Failure, Labels, Review};
use admission_gateway_config::{Operation, Team};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::selector;
use crate::engine::memory::ReviewMemory;
use crate::engine::namespaces::{Namespace, NamespaceSource};
use crate::engine::objects::Objects;
use crate::engine::teams;

pub(crate) struct Subject<'a> {
    pub(crate) review: Arc<Review>,
    pub(crate) deadline: Instant,
    source: &'a NamespaceSource,
    /// What conditions are evaluated with, and under which action.
    pub(crate) memory: &'a ReviewMemory,
    namespace: OnceCell<Result<Arc<Namespace>, Failure>>,
    objects: OnceLock<Arc<Objects>>,
}

impl<'a> Subject<'a> {
    pub(crate) fn new(
        review: Arc<Review>,
        source: &'a NamespaceSource,
        memory: &'a ReviewMemory,
        deadline: Instant,
    ) -> Self {
        Self {
            review,
            deadline,
            source,
            memory,
            namespace: OnceCell::new(),
            objects: OnceLock::new(),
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

    pub(crate) fn objects(&self) -> &Arc<Objects> {
        self.objects.get_or_init(|| Objects::new(&self.review))
    }

    /// The namespace, if matching had to look it up.
    pub(crate) fn looked_up_namespace(&self) -> Option<Arc<Namespace>> {
        self.namespace.get()?.clone().ok()
    }

    /// A namespaced object's namespace, if it needs no lookup.
    pub(super) fn cached_namespace(&self) -> Option<Arc<Namespace>> {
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
        let look_up = || self.source.of(name, self.deadline);
        let looked_up = self.namespace.get_or_init(look_up).await.as_ref();
        looked_up.map(|one| Some(&one.labels)).map_err(Clone::clone)
    }
}
