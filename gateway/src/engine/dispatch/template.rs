//! Judges a workload by the Pod that it will make.

use std::sync::Arc;

use admission_gateway_backends::{Cause, Failure, Review, json};
use admission_gateway_config::{Action, Operation};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::derived::{Derived, derive, try_derive};
use super::fan_out::{Version, Versions, as_dry_run, enforce_and_warn};
use super::waivers::Asked;
use super::{Run, mutate};
use crate::engine::decision::Call;
use crate::engine::memory::{self, ReviewMemory};
use crate::engine::routing::Stage;
use crate::engine::timeouts::LONGEST_TIMEOUT;
use crate::engine::workloads;
use crate::record::Phase;

/// Predicts the Pod, and makes the calls under `Deny` and `Warn`. There is no Pod without a template.
pub(super) async fn judge(run: &Run, memory: ReviewMemory) -> (Vec<Call>, Option<Box<Versions>>) {
    let mut pod = Box::new(Versions::new(
        Stage::Template,
        run.question.review.clone(),
        memory,
    ));
    let action = run.strictest(Stage::Template).unwrap_or(Action::Audit);
    let mut memory = pod.move_to(run, action).await;
    let read = match pod.is_counted {
        true => read(run, Review::object, &memory, deadline(run, action)).await,
        false => Err(memory::shortage()),
    };
    let changes_template = !matches!(&read, Ok(Some(Derived { found: true, .. })));
    run.changes_template.set(changes_template).ok();
    let mut calls = Vec::new();
    match read {
        Ok(None) => return (calls, None),
        Ok(Some(read)) => {
            pod.all[0].review = read.review;
            pod.copies.push(read.memory);
            if !changes_template && action == Action::Deny {
                memory = pod.move_to(run, Action::Warn).await;
            }
            if pod.is_counted {
                calls = mutate_pod(run, &mut pod, &memory, deadline(run, memory.action())).await;
            }
        }
        Err(failure) => _ = run.unreadable_template.set(failure),
    }
    drop(memory);
    calls.extend(enforce_and_warn(run, &mut pod).await);
    pod.release_enforced_body();
    (calls, Some(pod))
}

/// The Pod of the template that is stored: the workload's own before an update, or the owner's for what a
/// controller creates. It is boxed because calls lead here.
pub(super) fn stored_pod<'a>(
    run: &'a Run,
    reason: blake3::Hash,
    Asked {
        judged,
        memory,
        deadline,
        ..
    }: Asked<'a>,
) -> BoxFuture<'a, Option<Arc<Review>>> {
    let predict = move || async move {
        let (request, stored) = (&run.question.review, &run.question.stored);
        let (pod, permit) = if request.operation == Operation::Update {
            let read = read(run, Review::old_object, memory, deadline)
                .await
                .ok()??;
            (read.review, read.memory)
        } else {
            let owner = run.claim()?.owner.clone();
            // A command takes the object for a true copy of an owner that it was not given.
            if stored.lacks(&request.namespace, &owner) {
                let (pod, permit) = as_dry_run(judged, memory, deadline).await.ok()?;
                memory.keep(permit);
                return Some(pod);
            }
            let json = stored
                .read(&request.namespace, &owner, reason, deadline)
                .await?;
            let bytes = (json.len(), 2 * (json::tree_bytes(&json) + json.len()));
            let (config, judged) = (run.snapshot.config.clone(), judged.clone());
            let make = move || owner.pod(&config, &json, &judged);
            let pod = try_derive(bytes, memory, deadline, make).await?;
            (pod.review, pod.memory)
        };
        let mut pod = Versions::new(Stage::Template, pod, memory.clone());
        if run.question.phase == Phase::Validate {
            mutate_pod(run, &mut pod, memory, deadline).await;
        }
        memory.keep(pod.copies.pop().unwrap_or(permit));
        Some(pod.latest().clone())
    };
    let stored = &run.stored_pods[memory.action() as usize];
    Box::pin(async move { stored.get_or_init(predict).await.clone() })
}

fn deadline(run: &Run, action: Action) -> Instant {
    match action {
        Action::Deny => run.deadlines.enforced,
        Action::Warn => run.deadlines.early,
        Action::Audit => Instant::now() + LONGEST_TIMEOUT,
    }
}

/// Returns the calls that failed, which may explain a denial. They never refuse the workload: the
/// validators judge the Pod without their patches.
async fn mutate_pod(
    run: &Run,
    pod: &mut Versions,
    memory: &ReviewMemory,
    deadline: Instant,
) -> Vec<Call> {
    // Mutators leave the validators their time, or half of what there is.
    let left = deadline.saturating_duration_since(Instant::now());
    let for_validators = run.snapshot.plan.template_timeout(run.question.selection);
    let deadline = deadline - for_validators.min(left / 2);
    let (mut calls, _) = mutate::chain(run, pod, memory, deadline).await;
    calls.retain(|call| call.result.is_err());
    if pod.all.len() > 1 {
        let (size, mutated) = (pod.latest().body().len(), pod.latest().clone());
        let bytes = (size, json::tree_bytes(mutated.body()) + 2 * size);
        let with_defaults = move || workloads::with_defaults(&mutated).ok();
        if let Some(Derived { review, memory, .. }) =
            try_derive(bytes, memory, deadline, with_defaults).await
        {
            pod.copies.push(memory);
            let mutators = 0..0;
            pod.all.push(Version { review, mutators });
        }
    }
    calls
}

/// The Pod of the object's template, and whether the old object has the same template.
async fn read(
    run: &Run,
    object: fn(&Review) -> Option<Bytes>,
    memory: &ReviewMemory,
    deadline: Instant,
) -> Result<Option<Derived<bool>>, Failure> {
    fn unreadable(why: impl std::fmt::Display) -> Failure {
        Cause::Request.because(format_args!("can't read the Pod template: {why}"))
    }
    let (review, Some(kind)) = (run.question.review.clone(), run.workload.clone()) else {
        return Ok(None);
    };
    // The objects as trees, and the Pod as a tree and as text.
    let size = review.body().len();
    let room = 2 * json::tree_bytes(review.body()) + size;
    let make = move || {
        let parse = |raw: Option<Bytes>| {
            raw.map(|raw| json::parse(&raw))
                .transpose()
                .map_err(unreadable)
        };
        let (workload, old) = (
            parse(object(&review))?.unwrap_or_default(),
            parse(review.old_object())?,
        );
        let is_unchanged = old.is_some_and(|old| kind.template(&old) == kind.template(&workload));
        let pod = kind.pod(&review, &workload).map_err(unreadable)?;
        Ok(pod.map(|pod| (pod, is_unchanged)))
    };
    derive((size, room), memory, deadline, make).await
}
