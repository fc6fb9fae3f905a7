//! Calls that run side by side: validators, and mutators whose patches will not be applied.

use std::ops::Range;
use std::sync::Arc;

use admission_gateway_backends::{Cause, Failure, Review};
use admission_gateway_config::{Action, SideEffects};
use futures_util::StreamExt;
use futures_util::future::join;
use futures_util::stream::FuturesUnordered;
use tokio::time::Instant;

use super::{Run, patching};
use crate::engine::decision::Call;
use crate::engine::memory::{self, MemoryPermit, ReviewMemory};
use crate::engine::routing::{Reached, Stage};

/// A review as each enforced mutator left it, and the memory that this takes.
pub(super) struct Versions {
    pub(super) stage: Stage,
    /// Never empty. Validators see the last.
    pub(super) all: Vec<Version>,
    /// The first is for the action whose calls are being made.
    pub(super) memory: Vec<ReviewMemory>,
    /// For the reviews that the gateway made itself.
    pub(super) copies: Vec<MemoryPermit>,
    /// False if the action's share had no room for it. No calls are made then.
    pub(super) is_counted: bool,
}

#[derive(Clone)]
pub(super) struct Version {
    pub(super) review: Arc<Review>,
    /// The positions of the mutators that are to see it.
    pub(super) mutators: Range<usize>,
}

impl Versions {
    pub(super) fn new(stage: Stage, review: Arc<Review>, memory: ReviewMemory) -> Self {
        Self {
            stage,
            all: vec![Version {
                review,
                mutators: 0..usize::MAX,
            }],
            memory: vec![memory],
            copies: Vec::new(),
            is_counted: true,
        }
    }

    pub(super) fn latest(&self) -> &Arc<Review> {
        &self.all[self.all.len() - 1].review
    }

    /// Lets go of the enforced memory for the request's body, which other calls may still count.
    pub(super) fn release_enforced_body(&mut self) {
        if self.memory[0].action() == Action::Deny {
            self.memory[0] = self.memory[0].without_body();
        }
    }

    /// Frees the memory that it has held so far, and counts it against this action's instead.
    pub(super) async fn move_to(&mut self, run: &Run, action: Action) -> ReviewMemory {
        if self.memory[0].action() != action {
            let bodies = self.all.iter().map(|version| version.review.body().len());
            let verdicts = self.memory.iter().map(ReviewMemory::kept_bytes);
            let is_predicted = self.stage == Stage::Template
                && !Arc::ptr_eq(&self.all[0].review, &run.question.review);
            let workload = is_predicted.then(|| run.question.review.body().len());
            let body = run
                .snapshot
                .memory
                .admit(action, bodies.chain(verdicts).chain(workload).sum())
                .await;
            self.is_counted = body.is_some();
            self.memory = vec![ReviewMemory::new(&run.snapshot.memory, action, body)];
            self.copies.clear();
        }
        self.memory[0].clone()
    }
}

/// Makes the calls under `Deny` and under `Warn`. They come back in configuration order.
pub(super) async fn enforce_and_warn(run: &Run, versions: &mut Versions) -> Vec<Call> {
    let (memory, deadline) = (versions.memory[0].clone(), run.deadlines.enforced);
    if memory.action() != Action::Deny {
        drop(memory);
        return Box::pin(warn(run, versions)).await;
    }
    if !run.has(versions.stage, Action::Warn) {
        return call_all(run, versions, &memory, deadline).await;
    }
    // The body's enforced memory is freed when the enforced calls end, however long `Warn` takes.
    let replies = memory.without_body();
    let enforced = Versions {
        all: versions.all.clone(),
        memory: Vec::new(),
        copies: std::mem::take(&mut versions.copies),
        ..*versions
    };
    let enforcing = async move { call_all(run, &enforced, &memory, deadline).await };
    let (mut calls, warned) = Box::pin(join(enforcing, warn(run, versions))).await;
    versions.memory.push(replies);
    calls.extend(warned);
    calls.sort_by_key(|call| call.position);
    calls
}

pub(super) async fn warn(run: &Run, versions: &mut Versions) -> Vec<Call> {
    if !run.has(versions.stage, Action::Warn) {
        return Vec::new();
    }
    let memory = versions.move_to(run, Action::Warn).await;
    call_all(run, versions, &memory, run.deadlines.early).await
}

/// Makes the calls under the memory's action. They come back in configuration order.
pub(super) async fn call_all(
    run: &Run,
    versions: &Versions,
    memory: &ReviewMemory,
    mut deadline: Instant,
) -> Vec<Call> {
    // Routes are still tried, without any wait, so that each call that is left out is recorded.
    let shortage = (!versions.is_counted).then(memory::shortage);
    if shortage.is_some() {
        deadline = Instant::now();
    }
    let mut calls = Vec::new();
    for (number, Version { review, mutators }) in versions.all.iter().enumerate() {
        let sees_it = |backend: usize| match run.snapshot.callers[backend].settings.mutating {
            true => mutators.contains(&backend),
            false => number + 1 == versions.all.len(),
        };
        for mut one in run
            .reach(versions.stage, review, memory, deadline, sees_it)
            .await
        {
            one.obstacle = shortage.clone().or(one.obstacle);
            calls.push(Box::pin(call(run, one, review, memory, deadline)));
        }
    }
    if calls.len() == 1
        && let Some(only) = calls.pop()
    {
        return vec![only.await];
    }
    let mut made: Vec<Call> = FuturesUnordered::from_iter(calls).collect().await;
    made.sort_unstable_by_key(|call| call.position);
    made
}

pub(super) async fn call(
    run: &Run,
    mut reached: Reached,
    review: &Arc<Review>,
    memory: &ReviewMemory,
    deadline: Instant,
) -> Call {
    let (stage, settings) = (
        reached.stage,
        &run.snapshot.callers[reached.backend].settings,
    );
    // The write may be long done, so an audit must have no effects. A shadow is not taken at its word.
    let has_effects = (settings.side_effects != SideEffects::None || settings.shadow_of.is_some())
        && !review.dry_run;
    let mut copy = None;
    if reached.action == Action::Audit && has_effects && reached.obstacle.is_none() {
        match Box::pin(as_dry_run(review, memory, deadline)).await {
            Ok(marked) => copy = Some(marked),
            Err(failure) => reached.obstacle = Some(failure),
        }
    }
    let review = copy.as_ref().map_or(review, |(marked, _)| marked);
    let mut call = run.call(reached, review, memory, deadline).await;
    if stage == Stage::Mutate {
        Box::pin(patching::try_patch(&mut call, review, memory, deadline)).await;
    }
    call
}

pub(super) async fn as_dry_run(
    review: &Review,
    memory: &ReviewMemory,
    deadline: Instant,
) -> Result<(Arc<Review>, MemoryPermit), Failure> {
    let permit = memory.reserve(review.body().len(), deadline).await?;
    let marked = review
        .as_dry_run()
        .map_err(|error| Cause::Request.because(error))?;
    Ok((Arc::new(marked), permit))
}
