//! Puts a recorded write to the new configuration, showing each backend what it saw before.

use std::sync::Arc;

use admission_gateway_backends::{Labels, Review};
use serde_json::Value;

use super::writes::{Part, Write};
use crate::call::{Effect, Phase};
use crate::decision_log::record::CallRecord;
use crate::patch::{self, Patch};
use crate::registration::Selection;
use crate::rehearsal::namespaces::Namespaces;
use crate::rehearsal::{calls_of, decide, object_of};
use crate::secrets::REDACTED;
use crate::snapshot::Snapshot;

#[derive(Default)]
pub(super) struct Rerun {
    pub(super) calls: Vec<CallRecord>,
    /// How many of the calls, from the first on, went to mutators.
    pub(super) mutator_calls: usize,
    /// The object as mutators left it then and now, wherever the two differ.
    pub(super) differences: Vec<(Value, Value)>,
}

pub(super) async fn run(snapshot: &Arc<Snapshot>, namespaces: &Namespaces, write: &Write) -> Rerun {
    let mut recorded = write
        .parts()
        .filter_map(|p| p.record.namespace_labels.clone());
    let labels = recorded.next().map(Arc::new);
    let labels = labels.or_else(|| namespaces.labels(&write.last().review));
    let mut rerun = Rerun::default();
    let mutated = rerun.mutate(snapshot, write, labels.as_ref()).await;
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
        let decision = decide(
            snapshot,
            (Phase::Validate, selection),
            review,
            labels.as_ref(),
        )
        .await;
        rerun.calls.extend(calls_of(&decision));
    }
    rerun
}

impl Rerun {
    /// Returns the review as the last mutator left it.
    async fn mutate(
        &mut self,
        snapshot: &Arc<Snapshot>,
        write: &Write,
        labels: Option<&Arc<Labels>>,
    ) -> Arc<Review> {
        let mut parts = write.in_phase(Phase::Mutate);
        if parts.is_empty() {
            // No mutator was asked, so the validators saw the object as it came.
            parts.push(write.last());
        }
        let (assigned, unseen) = (assign(snapshot, Phase::Mutate, &parts), write.unseen());
        let mut review = write.last().review.clone();
        for (number, part) in parts.iter().enumerate() {
            review = part.review.clone();
            let mut comparable = true;
            for (selection, _) in assigned.iter().filter(|(_, part)| *part == number) {
                let decision = decide(snapshot, (Phase::Mutate, *selection), &review, labels).await;
                let calls = calls_of(&decision);
                let mut patching = calls.iter().filter(|call| call.effect == Effect::Patched);
                comparable &= !patching.any(|call| unseen.contains(&*call.backend));
                self.calls.extend(calls);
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
fn recorded_result(part: &Part) -> Option<Value> {
    let patch = part.record.patch.as_ref().map_or("", |patch| patch.get());
    let patch = Patch::decode(patch.as_bytes())
        .ok()
        .filter(|_| !patch.contains(REDACTED))?;
    patch.apply(&object_of(&part.review)).ok()
}

/// For each of the new entries, the recorded request that its backends saw, or else the last.
/// Entries can differ in the API version and, between mutators, in defaults.
fn assign(snapshot: &Snapshot, phase: Phase, parts: &[&Part]) -> Vec<(Selection, usize)> {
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
