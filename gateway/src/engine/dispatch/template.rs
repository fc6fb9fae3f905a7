//! Judges a workload by the Pod that it will make.

use std::sync::Arc;

use admission_gateway_backends::{Cause, Failure, Review, json};
use admission_gateway_config::{Action, Operation};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::fan_out::{Version, Versions, as_dry_run, enforce_and_warn};
use super::patching::off_thread_if_large;
use super::{Run, mutate};
use crate::engine::decision::Call;
use crate::engine::memory::{self, MemoryPermit, ReviewMemory};
use crate::engine::routing::Stage;
use crate::engine::timeouts::LONGEST_TIMEOUT;
use crate::engine::workloads::{self, StoredOwner, StoredWorkloads, WorkloadReader};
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
    let changes_template = !matches!(
        read,
        Ok(Some(Read {
            is_unchanged: true,
            ..
        }))
    );
    run.changes_template.set(changes_template).ok();
    let mut calls = Vec::new();
    match read {
        Ok(None) => return (calls, None),
        Ok(Some(read)) => {
            pod.all[0].review = read.pod;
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
/// controller creates. `judged` is the Pod to compare it with. It is boxed because calls lead here.
pub(super) fn stored_pod<'a>(
    run: &'a Run,
    judged: &'a Arc<Review>,
    memory: &'a ReviewMemory,
    deadline: Instant,
) -> BoxFuture<'a, Option<Arc<Review>>> {
    let predict = move || async move {
        let (pod, permit) = match (run.question.review.operation, &run.question.stored) {
            (Operation::Update, _) => {
                let read = read(run, Review::old_object, memory, deadline)
                    .await
                    .ok()??;
                (read.pod, read.memory)
            }
            (_, StoredWorkloads::Cluster(cluster)) => {
                owners_pod(run, &**cluster, judged, memory, deadline).await?
            }
            (_, StoredWorkloads::Assumed) => {
                StoredOwner::of(&run.question.review)?;
                let (pod, permit) = as_dry_run(judged, memory, deadline).await.ok()?;
                memory.keep(permit);
                return Some(pod);
            }
            (_, StoredWorkloads::Unknown) => return None,
        };
        let mut pod = Versions::new(Stage::Template, pod, memory.clone());
        if run.question.phase == Phase::Validate {
            mutate_pod(run, &mut pod, memory, deadline).await;
        }
        memory.keep(pod.copies.pop().unwrap_or(permit));
        Some(pod.latest().clone())
    };
    Box::pin(async move { run.stored_pod.get_or_init(predict).await.clone() })
}

async fn owners_pod(
    run: &Run,
    cluster: &dyn WorkloadReader,
    judged: &Arc<Review>,
    memory: &ReviewMemory,
    deadline: Instant,
) -> Option<(Arc<Review>, MemoryPermit)> {
    let owner = StoredOwner::of(&run.question.review)?;
    let (kind, judged) = (owner.kind(&run.snapshot.config)?, judged.clone());
    let stored = cluster.read(&owner, deadline).await?;
    let (size, tree) = (
        stored.len(),
        json::tree_bytes(&stored).min(json::MAX_TREE_BYTES),
    );
    let permit = memory.reserve(2 * (tree + size), deadline).await.ok()?;
    let pod = off_thread_if_large(size, move || owner.pod(&kind, &stored, &judged)).await?;
    let permit = memory.shrink(permit, pod.body().len());
    Some((Arc::new(pod), permit))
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
    if pod.all.len() > 1
        && let Some((review, permit)) = with_defaults(pod.latest().clone(), memory, deadline).await
    {
        pod.copies.push(permit);
        pod.all.push(Version {
            review,
            mutators: 0..0,
        });
    }
    calls
}

async fn with_defaults(
    pod: Arc<Review>,
    memory: &ReviewMemory,
    deadline: Instant,
) -> Option<(Arc<Review>, MemoryPermit)> {
    let size = pod.body().len();
    let tree = json::tree_bytes(pod.body()).min(json::MAX_TREE_BYTES);
    let permit = memory.reserve(tree + 2 * size, deadline).await.ok()?;
    let pod = off_thread_if_large(size, move || workloads::with_defaults(&pod).ok()).await?;
    let permit = memory.shrink(permit, pod.body().len());
    Some((Arc::new(pod), permit))
}

struct Read {
    pod: Arc<Review>,
    memory: MemoryPermit,
    /// Whether the old object has the same template.
    is_unchanged: bool,
}

async fn read(
    run: &Run,
    object: fn(&Review) -> Option<Bytes>,
    memory: &ReviewMemory,
    deadline: Instant,
) -> Result<Option<Read>, Failure> {
    fn unreadable(why: impl std::fmt::Display) -> Failure {
        Cause::Request.because(format_args!("can't read the Pod template: {why}"))
    }
    let (review, Some(kind)) = (run.question.review.clone(), run.workload.clone()) else {
        return Ok(None);
    };
    // The objects as trees, and the Pod as a tree and as text.
    let size = review.body().len();
    let trees = json::tree_bytes(review.body()).min(json::MAX_TREE_BYTES);
    let permit = memory.reserve(2 * trees + size, deadline).await?;
    let work = move || {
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
        Ok::<_, Failure>(pod.map(|pod| (pod, is_unchanged)))
    };
    let found = off_thread_if_large(size, work).await?;
    Ok(found.map(|(pod, is_unchanged)| Read {
        memory: memory.shrink(permit, pod.body().len()),
        pod: Arc::new(pod),
        is_unchanged,
    }))
}
