//! Runs a recorded write through the new configuration. Each backend gets the object it got before.

use std::convert::Infallible;
use std::sync::Arc;

use admission_gateway_backends::Review;
use serde_json::Value;

use super::Replay;
use super::writes::{Replayed, Write};
use crate::engine::admit::{Admission, admit};
use crate::engine::decision::Decision;
use crate::engine::dispatch::Question;
use crate::engine::namespaces::Namespace;
use crate::engine::patch::{self, Patch};
use crate::engine::plan::Selection;
use crate::engine::snapshot::Snapshot;
use crate::record::{CallRecord, Outcome, Phase, ShadowRecord};
use crate::tools::review::offline::object_of;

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
    let recorded = write.parts().find_map(|part| {
        let whole = part.record.namespace_object.as_ref();
        Some(Arc::new(Namespace {
            labels: part.record.namespace_labels.clone()?,
            whole: whole.map(|object| object.to_string().into()),
        }))
    });
    let namespace = match (recorded, replay.namespaces.of(&write.last().review)) {
        // The labels are to be as they were then, so a file supplies only the rest.
        (Some(recorded), Some(given)) if recorded.whole.is_none() => {
            Some(Arc::new(given.with_labels(&recorded.labels)))
        }
        (recorded, given) => recorded.or(given),
    };
    let mut mutations = write.in_phase(Phase::Mutate);
    let validations = write.in_phase(Phase::Validate);
    if mutations.is_empty() {
        // No mutator was asked, so the validators saw the object as it came.
        mutations.push(write.last());
    }
    let mut steps = assign(snapshot, Phase::Mutate, &mutations);
    steps.sort_by_key(|(_, part)| *part);
    let mutating = steps.len();
    steps.extend(assign(snapshot, Phase::Validate, &validations));
    let differences = |so_far: &Admission| {
        let parts = steps[..mutating].iter().map(|step| step.1);
        differences(write, &mutations, parts.zip(&so_far.decisions))
    };
    let records = || write.parts().map(|part| &part.record);
    let owners = records().map(|one| &one.owners).find(|all| !all.is_empty());
    let calls = records().flat_map(|one| &one.calls);
    let were_existing = Vec::from_iter(
        calls.filter_map(|call| Some((call.backend.clone(), call.existing_violation?))),
    );
    let entries = Vec::from_iter(steps.iter().map(|step| step.0));
    let mut mutated = write.last().review.clone();
    let admitted = admit(snapshot, mutated.clone(), &entries, |number, so_far| {
        let part = steps[number].1;
        if number == mutating {
            mutated = so_far.review.clone();
        }
        let review = match number {
            _ if number >= mutating => validations
                .get(part)
                .and_then(|seen| carry_over(&differences(so_far), &seen.review))
                .unwrap_or_else(|| mutated.clone()),
            1.. if steps[number - 1].1 == part => so_far.review.clone(),
            _ => mutations[part].review.clone(),
        };
        Ok::<_, Infallible>(Some(Question {
            owners: owners.cloned(),
            were_existing: were_existing.clone(),
            ..replay.simulation.question(review, namespace.as_ref())
        }))
    });
    let Ok(admission) = admitted.await;
    let mut rerun = Rerun {
        differences: differences(&admission),
        ..Rerun::default()
    };
    for record in admission.records(replay.shows_secrets) {
        if record.phase == Phase::Mutate {
            rerun.mutator_calls += record.calls.len();
        }
        rerun.calls.extend(record.calls);
        rerun.shadows.extend(record.shadows);
    }
    rerun
}

/// Each new decision comes with the number of the recorded mutation that it stands for.
fn differences<'a>(
    write: &Write,
    mutations: &[&Replayed],
    decisions: impl Iterator<Item = (usize, &'a Decision)>,
) -> Vec<(Value, Value)> {
    let (decisions, unrecorded) = (Vec::from_iter(decisions), write.unrecorded());
    let compared = mutations.iter().enumerate().filter_map(|(number, part)| {
        let own = decisions.iter().filter(|one| one.0 == number);
        let own = Vec::from_iter(own.map(|one| one.1));
        let review = own.last().map_or(&part.review, |last| last.result());
        let calls = own.iter().flat_map(|one| &one.calls);
        let mut patching = calls.filter(|call| call.effect() == Outcome::Patched);
        let is_untouched = part.record.patch.is_none() && Arc::ptr_eq(review, &part.review);
        let is_comparable =
            !is_untouched && !patching.any(|call| unrecorded.contains(&*call.backend));
        is_comparable.then(|| Some((recorded_result(part)?, object_of(review))))?
    });
    compared.filter(|(then, now)| then != now).collect()
}

/// What validators saw holds the API server's own additions too, so only the difference that the
/// new mutators make is applied to it.
fn carry_over(differences: &[(Value, Value)], validated: &Arc<Review>) -> Option<Arc<Review>> {
    if differences.is_empty() {
        return Some(validated.clone());
    }
    let mut object = object_of(validated);
    for (then, now) in differences {
        let patch = Patch::decode(&patch::diff(then, now)?).ok()?;
        object = patch.apply(&object).ok()?;
    }
    validated.with_object(&object).ok().map(Arc::new)
}

/// `None` if the recorded patch lost a value to redaction.
fn recorded_result(part: &Replayed) -> Option<Value> {
    let patch = match &part.record.patch {
        Some(patch) if patch.is_withheld() => return None,
        patch => Patch::decode(patch.as_ref().map_or(&[], |patch| patch.bytes())).ok()?,
    };
    patch.apply(&object_of(&part.review)).ok()
}

/// For each of the new entries, the recorded request that its backends saw, or else the last.
/// Entries can differ in the API version and, between mutators, in defaults.
fn assign(
    snapshot: &Snapshot,
    phase: Phase,
    parts: &[&Replayed],
) -> Vec<((Phase, Selection), usize)> {
    if parts.len() < 2 {
        return vec![((phase, Selection::Everything), 0)];
    }
    let entries = snapshot.plan.entries.iter().enumerate();
    let in_phase = entries.filter(|(_, entry)| entry.phase == phase);
    let steps = in_phase.map(|(number, entry)| {
        let names = || entry.backends.iter().map(|&b| &*snapshot.callers[b].name);
        let is_ours = |call: &CallRecord| names().any(|name| *name == *call.backend);
        let was_seen = |part: &&Replayed| part.record.calls.iter().any(is_ours);
        let seen = parts.iter().position(was_seen).unwrap_or(parts.len() - 1);
        ((phase, Selection::Entry(number)), seen)
    });
    steps.collect()
}
