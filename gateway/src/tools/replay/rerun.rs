//! Runs a recorded write through the new configuration. Each backend gets the object it got before.

use std::sync::Arc;

use admission_gateway_backends::{Labels, Review};
use serde_json::Value;

use super::Replay;
use super::writes::{RecordedReview, Write};
use crate::engine::decision::{Effect, Phase};
use crate::engine::patch::{self, Patch};
use crate::engine::plan::Selection;
use crate::engine::secrets::is_withheld;
use crate::engine::snapshot::Snapshot;
use crate::observe::decision_log::record::{CallRecord, ShadowRecord};
use crate::tools::review::offline::{calls_of, decide, object_of, shadows_of};

#[derive(Default)]
pub(super) struct Rerun {
    pub(super) calls: Vec<CallRecord>,
    pub(super) shadows: Vec<ShadowRecord>,
    /// The first this many of `calls` went to mutators.
    pub(super) mutator_calls: usize,
    /// The object as mutators left it then and now, wherever the two differ.
    pub(super) differences: Vec<(Value, Value)>,
}

pub(super) async fn run(replay: &Replay, write: &Write) -> Rerun {
    let snapshot = &replay.snapshot;
    let mut recorded = write
        .parts()
        .filter_map(|p| p.record.namespace_labels.clone());
    let labels = recorded.next().map(Arc::new);
    let labels = labels.or_else(|| replay.namespaces.labels(&write.last().review));
    let mut rerun = Rerun::default();
    let mutated = rerun.mutate(replay, write, labels.as_ref()).await;
    rerun.mutator_calls = rerun.calls.len();
    if rerun.calls.iter().any(|call| call.effect.refuses()) {
        return rerun;
    }
    let validations = write.in_phase(Phase::Validate);
    for (selection, part) in assign(snapshot, Phase::Validate, &validations) {
        let review = validations
            .get(part)
            .and_then(|part| rerun.carry_over(&part.review));
        let review = review.as_ref().unwrap_or(&mutated);
        let entry = (Phase::Validate, selection);
        let decision = decide(snapshot, entry, review, labels.as_ref(), &replay.simulation).await;
        let calls = calls_of(&decision, replay.shows_secrets);
        rerun.calls.extend(calls);
        (rerun.shadows).extend(shadows_of(&decision, replay.shows_secrets));
    }
    rerun
}

impl Rerun {
    /// Returns the review as the last mutator left it.
    async fn mutate(
        &mut self,
        replay: &Replay,
        write: &Write,
        labels: Option<&Arc<Labels>>,
    ) -> Arc<Review> {
        let snapshot = &replay.snapshot;
        let mut parts = write.in_phase(Phase::Mutate);
        if parts.is_empty() {
            // No mutator was asked, so the validators saw the object as it came.
            parts.push(write.last());
        }
        let (assigned, unrecorded) = (assign(snapshot, Phase::Mutate, &parts), write.unrecorded());
        let mut review = write.last().review.clone();
        for (number, part) in parts.iter().enumerate() {
            review = part.review.clone();
            let mut comparable = true;
            for (selection, _) in assigned.iter().filter(|(_, part)| *part == number) {
                let decision = decide(
                    snapshot,
                    (Phase::Mutate, *selection),
                    &review,
                    labels,
                    &replay.simulation,
                )
                .await;
                let calls = calls_of(&decision, replay.shows_secrets);
                let mut patching = calls.iter().filter(|call| call.effect == Effect::Patched);
                comparable &= !patching.any(|call| unrecorded.contains(&*call.backend));
                self.calls.extend(calls);
                (self.shadows).extend(shadows_of(&decision, replay.shows_secrets));
                let kept = decision.answer.patch.and(decision.mutated);
                review = kept.unwrap_or(review);
            }
            let untouched = part.record.patch.is_none() && Arc::ptr_eq(&review, &part.review);
            if comparable && !untouched {
                let objects = recorded_result(part).map(|then| (then, object_of(&review)));
                self.differences
                    .extend(objects.filter(|(then, now)| then != now));
            }
        }
        review
    }

    /// What validators saw holds the API server's own additions too, so only the difference that
    /// the new mutators make is applied to it.
    fn carry_over(&self, validated: &Arc<Review>) -> Option<Arc<Review>> {
        if self.differences.is_empty() {
            return Some(validated.clone());
        }
        let mut object = object_of(validated);
        for (then, now) in &self.differences {
            object = Patch::decode(&patch::diff(then, now)?)
                .ok()?
                .apply(&object)
                .ok()?;
        }
        validated.with_object(&object).ok().map(Arc::new)
    }
}

/// `None` if the recorded patch lost a value to redaction.
fn recorded_result(part: &RecordedReview) -> Option<Value> {
    let patch = part.record.patch.as_ref().map_or("", |patch| patch.get());
    let patch = Patch::decode(patch.as_bytes())
        .ok()
        .filter(|_| !is_withheld(patch))?;
    patch.apply(&object_of(&part.review)).ok()
}

/// For each of the new entries, the recorded request that its backends saw, or else the last.
/// Entries can differ in the API version and, between mutators, in defaults.
fn assign(snapshot: &Snapshot, phase: Phase, parts: &[&RecordedReview]) -> Vec<(Selection, usize)> {
    if parts.len() < 2 {
        return vec![(Selection::Everything, 0)];
    }
    let entries = snapshot.plan.entries.iter().enumerate();
    let in_phase = entries.filter(|(_, entry)| entry.phase == phase);
    in_phase
        .map(|(number, entry)| {
            let names = || entry.backends.iter().map(|&b| &*snapshot.callers[b].name);
            let is_ours = |call: &CallRecord| names().any(|name| name == call.backend);
            let seen = parts
                .iter()
                .position(|part| part.record.calls.iter().any(is_ours));
            (Selection::Entry(number), seen.unwrap_or(parts.len() - 1))
        })
        .collect()
}
