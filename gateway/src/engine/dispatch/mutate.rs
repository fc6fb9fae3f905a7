//! The enforced mutators, one after another, with the API server's second pass.

use std::collections::BTreeSet;

use admission_gateway_config::{Action, ReinvocationPolicy};
use tokio::time::Instant;

use super::fan_out::{Version, Versions, warn};
use super::{Run, patching};
use crate::engine::decision::Call;
use crate::engine::memory::ReviewMemory;
use crate::engine::patch::Places;
use crate::engine::routing::Stage;
use crate::record::Outcome;

/// The calls made, and one patch with the effect of all of theirs. `versions` gains each change.
pub(super) async fn run(run: &Run, versions: &mut Versions) -> (Vec<Call>, Option<Vec<u8>>) {
    let (memory, deadline) = (versions.memory[0].clone(), run.deadlines.enforced);
    let (mut calls, changed) = chain(run, versions, &memory, deadline).await;
    let mut patch = None;
    if !calls.iter().any(|call| call.effect().refuses())
        && let Some(last_change) = calls
            .iter_mut()
            .rfind(|call| call.effect() == Outcome::Patched)
    {
        let reviews = [run.question.review.clone(), versions.latest().clone()];
        // Without a patch the write would be stored unchanged, so this failure must refuse it.
        match patching::diff(reviews, changed, &memory, deadline).await {
            Ok(combined) => patch = combined,
            Err(failure) => last_change.result = Err(failure),
        }
    }
    drop(memory);
    // `Warn` mutators come last, or one that hangs would use up the enforced ones' time.
    for call in warn(run, versions).await {
        let later = calls
            .iter()
            .position(|other| other.position > call.position);
        calls.insert(later.unwrap_or(calls.len()), call);
    }
    (calls, patch)
}

/// The calls made, and the places where they may have changed the object.
pub(super) async fn chain(
    run: &Run,
    versions: &mut Versions,
    memory: &ReviewMemory,
    deadline: Instant,
) -> (Vec<Call>, Places) {
    let predicts = run.only_predicts(Stage::Mutate);
    let has_advisers =
        predicts || run.has(Stage::Mutate, Action::Warn) || run.has(Stage::Mutate, Action::Audit);
    let heeds_teams = !predicts
        || run.snapshot.plan.team(run.question.selection).is_some()
        || !run.snapshot.config.distrusts_mutators();
    // Only the API server can tell whether a mutator with `apiServerConditions` would be called.
    let wanted = |backend: usize| {
        let settings = &run.snapshot.callers[backend].settings;
        !predicts
            || settings.api_server_conditions.is_empty() && (settings.team.is_none() || heeds_teams)
    };
    let (mut review, mut calls) = (versions.latest().clone(), Vec::new());
    let mut changed = Places::NONE;
    // The `IfNeeded` mutators that have been called, and those that need a second call.
    let (mut called, mut redo) = (BTreeSet::new(), BTreeSet::new());
    let mut reached = run
        .reach(Stage::Mutate, &review, memory, deadline, wanted)
        .await;
    for second_pass in [false, true] {
        let mut next = 0;
        while let Some(mut one) = reached
            .iter()
            .find(|one| one.backend >= next && (!second_pass || redo.contains(&one.backend)))
            .cloned()
        {
            let (position, was_matched) = (one.backend, one.obstacle.is_none());
            next = position + 1;
            if predicts {
                one.action = Action::Audit;
            }
            let mut call = run.call(one, &review, memory, deadline).await;
            let change = patching::try_patch(&mut call, &review, memory, deadline).await;
            let change = change.filter(|_| call.waiver.is_none());
            let refused = call.effect().refuses();
            calls.push(call);
            // Advisory mutators see the object as the first pass had it at their place.
            if !second_pass
                && (refused || change.is_some())
                && let Some(last) = versions.all.last_mut()
            {
                last.mutators.end = next;
            }
            if refused {
                return (calls, changed);
            }
            if let Some(change) = change {
                review = change.review;
                changed.merge(change.found);
                if !has_advisers && !run.has_shadowed_calls() {
                    versions.all.clear();
                    versions.copies.clear();
                }
                versions.copies.push(change.memory);
                versions.all.push(Version {
                    review: review.clone(),
                    mutators: if second_pass { 0..0 } else { next..usize::MAX },
                });
                redo.append(&mut called);
                reached = run
                    .reach(Stage::Mutate, &review, memory, deadline, wanted)
                    .await;
            }
            let policy = run.snapshot.callers[position].settings.reinvocation_policy;
            if was_matched && policy == ReinvocationPolicy::IfNeeded {
                called.insert(position);
            }
        }
    }
    (calls, changed)
}
