//! The mutators, one after another, with the API server's second pass.

use std::collections::BTreeSet;
use std::sync::Arc;

use admission_gateway_backends::{Cause, Failure, Review, json};
use admission_gateway_config::{Action, Backend, ReinvocationPolicy};
use serde_json::Value;

use super::{Audit, Run};
use crate::call::Call;
use crate::patch::{self, Patch};
use crate::routing::Subject;

/// Work on more bytes than this would hold up the other requests on its thread.
const OFF_THREAD_BYTES: usize = 128 << 10;

/// The object before and after one patch, and the review that holds the latter.
pub(super) struct Change {
    before: Arc<Value>,
    after: Arc<Value>,
    review: Arc<Review>,
}

/// The calls made, and one patch with the effect of all of theirs. `subject` ends up mutated.
pub(super) async fn chain(
    run: &Run,
    subject: &mut Subject<'_>,
    audits: &mut Vec<Audit>,
) -> (Vec<Call>, Option<Vec<u8>>) {
    let mut calls = Vec::new();
    let (mut original, mut current) = (None, None);
    // Those who may be called again, and those of them since whose call the object has changed.
    let (mut called, mut redo) = (BTreeSet::new(), BTreeSet::new());
    let mut reached = run.reach(subject).await;
    for second_pass in [false, true] {
        let mut next = 0;
        while let Some(one) = reached
            .iter()
            .find(|one| one.backend >= next && (!second_pass || redo.contains(&one.backend)))
            .cloned()
        {
            let position = one.backend;
            next = position + 1;
            if one.action == Action::Audit {
                audits.push(Audit::new(one, &subject.review));
                continue;
            }
            let was_matched = one.obstacle.is_none();
            let mut call = run.call(one, &subject.review, subject.deadline).await;
            if call.has_patch()
                && let Err(failure) = subject.make_room().await
            {
                call.result = Err(failure);
            }
            let change = try_patch(run, &mut call, &subject.review, current.clone()).await;
            let (enforced, refused) = (call.action == Action::Deny, call.effect().refuses());
            calls.push(call);
            if refused {
                return (calls, None);
            }
            if let Some(change) = change.filter(|_| enforced) {
                original.get_or_insert(change.before);
                current = Some(change.after);
                subject.replace(change.review);
                redo.append(&mut called);
                reached = run.reach(subject).await;
            }
            let policy = run.snapshot.callers[position].settings.reinvocation_policy;
            if was_matched && policy == ReinvocationPolicy::IfNeeded {
                called.insert(position);
            }
        }
    }
    let Some((original, current)) = original.zip(current) else {
        return (calls, None);
    };
    let size = subject.review.body().len();
    (
        calls,
        sized(size, move || patch::diff(&original, &current)).await,
    )
}

/// Applies the call's patch to a copy. A patch that does not apply makes the call a failure, where
/// the API server would fail the request whatever the policy.
pub(super) async fn try_patch(
    run: &Run,
    call: &mut Call,
    review: &Arc<Review>,
    parsed: Option<Arc<Value>>,
) -> Option<Change> {
    let patch = call.result.as_ref().ok()?.patch.clone();
    if patch.is_empty() {
        return None;
    }
    let (caller, review) = (run.snapshot.callers[call.position].clone(), review.clone());
    let size = review.body().len() + patch.len();
    let change = sized(size, move || {
        apply(&caller.settings, &patch, &review, parsed)
    })
    .await;
    call.changes_object = matches!(change, Ok(Some(_)));
    change.unwrap_or_else(|failure| {
        call.result = Err(failure);
        None
    })
}

fn apply(
    backend: &Backend,
    patch: &[u8],
    review: &Review,
    parsed: Option<Arc<Value>>,
) -> Result<Option<Change>, Failure> {
    fn invalid(why: impl std::fmt::Display) -> Failure {
        Cause::Patch.because(format_args!("its patch can't be applied: {why}"))
    }
    let patch = Patch::decode(patch).map_err(invalid)?;
    if patch.is_empty() {
        return Ok(None);
    }
    let before = match (parsed, review.object()) {
        (Some(parsed), _) => parsed,
        (None, Some(raw)) => Arc::new(json::parse(&raw).map_err(invalid)?),
        (None, None) => Arc::new(Value::Null),
    };
    let after = patch.apply(&before).map_err(invalid)?;
    if after == *before {
        return Ok(None);
    }
    if let Some(paths) = &backend.patch_paths {
        patch::confine(&before, &after, paths).map_err(invalid)?;
    }
    let review = review.with_object(&after).map_err(invalid)?;
    Ok(Some(Change {
        before,
        after: Arc::new(after),
        review: Arc::new(review),
    }))
}

async fn sized<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    if bytes <= OFF_THREAD_BYTES {
        return work();
    }
    match tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| error.try_into_panic())
    {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and takes this task with it.
        Err(Err(_)) => std::future::pending().await,
    }
}
