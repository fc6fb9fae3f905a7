//! A request being matched, with what had to be looked up for it.

use std::sync::{Arc, OnceLock};

use admission_gateway_backends::{Cause, Failure, Labels, Review};
use admission_gateway_config::Operation;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::selector;
use crate::cluster::Namespaces;
use crate::conditions::Input;
use crate::room::Room;

/// Where the labels of a request's namespace come from.
#[derive(Clone, Copy)]
pub(crate) enum NamespaceLabels<'a> {
    Cluster(&'a Namespaces),
    /// From a flag or a recording.
    Given(&'a Arc<Labels>),
    /// A route that needs them is obstructed, never missed.
    Unknown,
}

pub(crate) struct Subject<'a> {
    pub(crate) review: Arc<Review>,
    pub(crate) deadline: Instant,
    source: NamespaceLabels<'a>,
    namespace_labels: OnceCell<Result<Arc<Labels>, Failure>>,
    condition_input: OnceLock<Result<Input, Failure>>,
    room: OnceCell<Result<Room, Failure>>,
}

impl<'a> Subject<'a> {
    pub(crate) fn new(review: Arc<Review>, source: NamespaceLabels<'a>, deadline: Instant) -> Self {
        Self {
            review,
            deadline,
            source,
            namespace_labels: OnceCell::new(),
            condition_input: OnceLock::new(),
            room: OnceCell::new(),
        }
    }

    /// Later matching sees the object as a mutator left it.
    pub(crate) fn replace(&mut self, review: Arc<Review>) {
        self.review = review;
        self.condition_input.take();
    }

    /// Sets memory aside, once, before the objects are parsed.
    pub(crate) async fn make_room(&self) -> Result<(), Failure> {
        let make = || Room::for_trees(&self.review, self.deadline);
        let room = self.room.get_or_init(make).await;
        room.as_ref().map(drop).map_err(Clone::clone)
    }

    /// Frees what matching parsed, so that a slow backend does not keep it.
    pub(crate) fn finish_matching(&mut self) {
        self.condition_input.take();
        self.room.take();
    }

    /// The namespace's labels, if matching needed them or they are at hand.
    pub(crate) fn known_namespace_labels(&self) -> Option<Arc<Labels>> {
        match (self.namespace_labels.get(), self.source) {
            (Some(looked_up), _) => looked_up.clone().ok(),
            (None, NamespaceLabels::Cluster(cluster)) => cluster.cached(&self.review.namespace),
            (None, NamespaceLabels::Given(labels)) => Some(labels.clone()),
            (None, NamespaceLabels::Unknown) => None,
        }
    }

    /// `None` for a cluster-scoped object, which every `namespaceSelector` lets through.
    pub(super) async fn namespace_labels(&self) -> Result<Option<&Labels>, Failure> {
        let review = &self.review;
        let writes_object = matches!(review.operation, Operation::Create | Operation::Update);
        if review.is_namespace() && review.sub_resource.is_empty() && writes_object {
            static NONE: Labels = Labels::new();
            let metadata = review.metadata().map_err(selector::unreadable)?;
            return Ok(Some(metadata.map_or(&NONE, |metadata| &metadata.labels)));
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
            .get_or_init(|| self.look_up(name))
            .await;
        looked_up.as_deref().map(Some).map_err(Clone::clone)
    }

    async fn look_up(&self, name: &str) -> Result<Arc<Labels>, Failure> {
        let found = match self.source {
            NamespaceLabels::Cluster(cluster) => cluster.labels(name, self.deadline).await,
            NamespaceLabels::Given(labels) => Ok(labels.clone()),
            NamespaceLabels::Unknown => Err("they were not given".into()),
        };
        found.map_err(|why| {
            Cause::Labels.because(format_args!(
                "can't read the labels of namespace {name}: {why}"
            ))
        })
    }

    pub(super) fn condition_input(&self, with_request: bool) -> Result<&Input, Failure> {
        let review = &self.review;
        let input = self.condition_input.get_or_init(|| {
            let request = with_request.then(|| review.for_conditions()).transpose();
            let request = request.map_err(|error| Cause::Condition.because(error))?;
            let request = request.unwrap_or_default();
            Ok(Input::new(request, review.object(), review.old_object()))
        });
        input.as_ref().map_err(Clone::clone)
    }
}
