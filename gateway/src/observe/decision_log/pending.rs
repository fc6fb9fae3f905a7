//! A decision in the queue, and how it becomes a line.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use admission_gateway_backends::{Labels, Review, json};
use admission_gateway_config::Action;
use bytes::Bytes;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::record::{self, About, CallRecord, Record, Redaction, ShadowRecord};
use crate::engine::decision::{Call, Comparison, Decision, Phase};
use crate::engine::memory::ReviewMemory;
use crate::engine::plan::Selection;
use crate::engine::routing::{ACTIONS, NamespaceLabels, Stage, Subject};
use crate::engine::secrets::{self, Filter};
use crate::engine::snapshot::Snapshot;
use crate::engine::workloads::{ObjectName, WorkloadKind};
use crate::observe::totals::all_calls;

/// The bodies are copies: the originals count as bytes in flight, so a backlog that held on to
/// them would get requests refused.
pub(super) struct Pending {
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) size: usize,
    phase: Phase,
    selection: Selection,
    body: Bytes,
    mutated: Option<Bytes>,
    namespace_labels: Option<Arc<Labels>>,
    arrived: SystemTime,
    elapsed: Duration,
    workload: Option<ObjectName>,
    calls: Vec<Call>,
    shadows: Vec<Comparison>,
    is_follow_up: bool,
    allowed: bool,
    patch: Option<Bytes>,
}

impl Pending {
    pub(super) fn size_of(decision: &Decision) -> usize {
        let reviews = decision.mutated.iter().chain([&decision.review]);
        let verdicts = all_calls(decision).flat_map(|call| &call.result);
        reviews.map(|review| review.body().len()).sum::<usize>()
            + verdicts.map(|verdict| verdict.size()).sum::<usize>()
            + decision.answer.patch.as_ref().map_or(0, Vec::len)
    }

    pub(super) fn new(decision: &Decision, size: usize, is_follow_up: bool) -> Self {
        let copy = |review: &Arc<Review>| Bytes::copy_from_slice(review.body());
        Self {
            snapshot: decision.snapshot.clone(),
            size,
            phase: decision.phase,
            selection: decision.selection,
            body: copy(&decision.review),
            mutated: decision.mutated.as_ref().map(copy),
            namespace_labels: decision.namespace_labels.clone(),
            arrived: decision.arrived,
            elapsed: decision.elapsed,
            workload: decision.workload(),
            calls: if is_follow_up {
                Vec::new()
            } else {
                decision.calls.clone()
            },
            is_follow_up,
            shadows: decision.shadows.clone(),
            allowed: decision.answer.denial.is_none(),
            patch: decision
                .answer
                .patch
                .as_deref()
                .filter(|_| !is_follow_up)
                .map(Bytes::copy_from_slice),
        }
    }

    pub(super) async fn into_line(self) -> anyhow::Result<Vec<u8>> {
        let review = Arc::new(Review::parse(self.body.clone())?);
        let mutated = self.mutated.clone().map(Review::parse).transpose()?;
        let mutated = mutated.map(Arc::new);
        let withhold = |call| secrets::withhold(call, &review);
        let calls = self.calls.iter().map(withhold);
        let patch = (self.patch.clone()).map(|patch| Filter::new(&review, true).patch(patch));
        let mut record = Record {
            version: record::VERSION,
            time: self.arrived.try_into()?,
            configuration: self.snapshot.hash.clone(),
            phase: self.phase,
            entry: self.entry(),
            about: About::new(&review),
            workload: self.workload.as_ref().map(ToString::to_string),
            follow_up: self.is_follow_up,
            allowed: self.allowed,
            elapsed_ms: record::milliseconds(self.elapsed),
            calls: calls.map(|call| CallRecord::new(&call)).collect(),
            shadows: (self.shadows.iter())
                .map(|one| ShadowRecord::new(one, &withhold(&one.shadow)))
                .collect(),
            patch: patch.and_then(|patch| record::raw_patch(&patch)),
            elsewhere: Vec::new(),
            namespace_labels: None,
            redacted: Vec::new(),
            review: None,
        };
        let settings = &self.snapshot.config.decision_log;
        let holds_request = settings.requests && !self.is_follow_up;
        if holds_request {
            record.elsewhere = self.elsewhere(mutated.as_ref().unwrap_or(&review)).await;
            record.namespace_labels = self.namespace_labels.as_deref().cloned();
            if let Ok((review, redacted)) = for_recording(&review) {
                (record.review, record.redacted) = (Some(review), redacted);
            }
        }
        let mut line = serde_json::to_vec(&record)?;
        if holds_request && (record.review.is_none() || line.len() >= settings.max_bytes.0) {
            (record.review, record.redacted) = (None, vec![Redaction::Review]);
            line = serde_json::to_vec(&record)?;
        }
        line.push(b'\n');
        Ok(line)
    }

    fn entry(&self) -> Option<String> {
        let Selection::Entry(number) = self.selection else {
            return None;
        };
        let entries = &self.snapshot.plan.entries;
        let in_phase = entries.iter().filter(|entry| entry.phase == self.phase);
        (in_phase.count() > 1).then(|| entries[number].path.clone())
    }

    /// Their records may be in another replica's log. `replay` must not take them for uncalled.
    async fn elsewhere(&self, review: &Arc<Review>) -> Vec<String> {
        let Snapshot { router, plan, .. } = &*self.snapshot;
        if plan.entries.len() < 2 {
            return Vec::new();
        }
        let labels = NamespaceLabels::given(self.namespace_labels.as_ref());
        let deadline = Instant::now() + Duration::from_secs(1);
        // All records pass through here in turn, so none waits for a team's conditions.
        let memory =
            ReviewMemory::new(&self.snapshot.memory, Action::Audit, None).closed_to_teams();
        let pod = self.pod_of(review).map(Arc::new);
        let mut names = Vec::new();
        for (phase, stage, judged) in [
            (Phase::Mutate, Stage::Mutate, Some(review)),
            (Phase::Validate, Stage::Validate, Some(review)),
            (Phase::Validate, Stage::Template, pod.as_ref()),
        ] {
            let Some(judged) = judged else { continue };
            let subject = Subject::new(judged.clone(), &labels, &memory, deadline);
            for action in ACTIONS {
                let is_elsewhere = |backend| {
                    phase != self.phase || !plan.selects(stage, self.selection, backend, action)
                };
                for one in router.reach(stage, action, &subject, is_elsewhere).await {
                    let name = self.snapshot.callers[one.backend].name.to_string();
                    if !names.contains(&name) {
                        names.push(name);
                    }
                }
            }
        }
        names
    }

    /// The Pod that the written workload will make, if some route judges such Pods.
    fn pod_of(&self, review: &Review) -> Option<Review> {
        let config = &self.snapshot.config;
        config.routes.iter().find(|one| one.workloads.is_some())?;
        let kind = WorkloadKind::written_by(config, review)?;
        kind.pod(review, &json::parse(&review.object()?).ok()?)
            .ok()?
    }
}

fn for_recording(review: &Review) -> anyhow::Result<(Box<RawValue>, Vec<Redaction>)> {
    let without_values = review.without_secret_values()?;
    let review = without_values.as_ref().unwrap_or(review);
    let without_extra = review.without_user_extra()?;
    let review = without_extra.as_ref().unwrap_or(review);
    let redacted = [
        without_values.as_ref().map(|_| Redaction::SecretValues),
        without_extra.as_ref().map(|_| Redaction::UserExtra),
    ];
    // In JSON a line break can only stand between values.
    let one_line = str::from_utf8(review.body())?.replace(['\n', '\r'], " ");
    let redacted = redacted.into_iter().flatten().collect();
    Ok((RawValue::from_string(one_line)?, redacted))
}
