//! What `decisionLog.requests` adds to a record, so that `replay` can decide it again.

use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::{Review, json};
use admission_gateway_config::Action;
use bytes::Bytes;
use tokio::time::Instant;

use super::Decision;
use crate::engine::memory::ReviewMemory;
use crate::engine::namespaces::{Namespace, NamespaceSource};
use crate::engine::plan::Selection;
use crate::engine::routing::{ACTIONS, Stage, Subject};
use crate::engine::snapshot::Snapshot;
use crate::engine::workloads::WorkloadKind;
use crate::record::{BackendId, Phase, Record, RecordedReview, Redaction};

impl Decision {
    /// The bytes that [`Self::add_request`] holds until it is done.
    pub(crate) fn request_size(&self) -> usize {
        let bodies = self
            .mutated
            .iter()
            .chain([&self.review])
            .map(|review| review.body());
        let namespace = self.namespace.iter().flat_map(|one| &one.whole);
        bodies.chain(namespace).map(Bytes::len).sum()
    }

    /// The future has copies of the reviews. The originals count as bytes in flight, so a backlog
    /// that held on to them would get requests refused.
    pub(crate) fn add_request(&self, mut record: Record) -> impl Future<Output = Record> + use<> {
        let copy = |review: &Arc<Review>| Bytes::copy_from_slice(review.body());
        let (body, mutated) = (copy(&self.review), self.mutated.as_ref().map(copy));
        let (snapshot, namespace) = (self.snapshot.clone(), self.namespace.clone());
        let entry = (self.phase, self.selection);
        async move {
            let parse = |body| Review::parse(body).ok().map(Arc::new);
            let review = parse(body);
            if let Some(latest) = mutated.and_then(parse).as_ref().or(review.as_ref()) {
                record.elsewhere = elsewhere(&snapshot, entry, latest, namespace.as_ref()).await;
            }
            if let Some(Namespace { labels, whole }) = namespace.map(Arc::unwrap_or_clone) {
                record.namespace_labels = Some(labels);
                record.namespace_object =
                    whole.and_then(|text| json::parse(&text).ok().map(Box::new));
            }
            (record.review, record.redacted) = match review.and_then(|one| RecordedReview::of(&one))
            {
                Some((review, redacted)) => (Some(review), redacted),
                None => (None, vec![Redaction::Review]),
            };
            record
        }
    }
}

/// The backends that the request reaches through other entries. Their records may be in another
/// replica's log, and `replay` must not take them for uncalled.
async fn elsewhere(
    snapshot: &Snapshot,
    (own_phase, selection): (Phase, Selection),
    review: &Arc<Review>,
    namespace: Option<&Arc<Namespace>>,
) -> Vec<BackendId> {
    let Snapshot { router, plan, .. } = snapshot;
    if plan.entries.len() < 2 {
        return Vec::new();
    }
    let (source, deadline) = (
        NamespaceSource::given(namespace),
        Instant::now() + Duration::from_secs(1),
    );
    // All records pass through here in turn, so none waits for a team's conditions.
    let memory = ReviewMemory::new(&snapshot.memory, Action::Audit, None).closed_to_teams();
    let pod = pod_of(snapshot, review).map(Arc::new);
    let mut names = Vec::new();
    for (phase, stage, judged) in [
        (Phase::Mutate, Stage::Mutate, Some(review)),
        (Phase::Validate, Stage::Validate, Some(review)),
        (Phase::Validate, Stage::Template, pod.as_ref()),
    ] {
        let Some(judged) = judged else { continue };
        let subject = Subject::new(judged.clone(), &source, &memory, deadline);
        for action in ACTIONS {
            let is_elsewhere =
                |backend| phase != own_phase || !plan.selects(stage, selection, backend, action);
            for one in router.reach(stage, action, &subject, is_elsewhere).await {
                let name = &snapshot.callers[one.backend].name;
                if !names.contains(name) {
                    names.push(name.clone());
                }
            }
        }
    }
    names
}

/// The Pod that the written workload will make, if some route judges such Pods.
fn pod_of(Snapshot { config, .. }: &Snapshot, review: &Review) -> Option<Review> {
    config.routes.iter().find(|one| one.workloads.is_some())?;
    let kind = WorkloadKind::written_by(config, review)?;
    kind.pod(review, &json::parse(&review.object()?).ok()?)
        .ok()?
}
