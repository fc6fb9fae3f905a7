//! Applies and combines patches.

use std::sync::Arc;

use admission_gateway_backends::{Cause, Failure, Review, json};
use admission_gateway_config::Backend;
use serde_json::Value;
use tokio::time::Instant;

use super::derived::{Derived, derive};
use crate::engine::blocking::off_thread_if_large;
use crate::engine::decision::Call;
use crate::engine::memory::ReviewMemory;
use crate::engine::patch::{self, Patch, Places, Rest};

/// Up to this size parsed objects are not counted. No thread holds more than one call's.
const SMALL_BYTES: usize = 32 << 10;

/// Applies the call's patch to a copy, and finds the places that it may have changed. A patch that
/// does not apply makes the call a failure, where the API server would fail the request whatever the policy.
pub(super) async fn try_patch(
    call: &mut Call,
    review: &Arc<Review>,
    memory: &ReviewMemory,
    deadline: Instant,
) -> Option<Derived<Places>> {
    let patch = call.result.as_ref().ok()?.patch.clone();
    if patch.is_empty() {
        return None;
    }
    let backend = call.settings.clone();
    let (review, size) = (review.clone(), review.body().len() + patch.len());
    let room = size + 2 * trees(size, [review.body(), &patch]);
    let make = move || apply(&backend, &patch, &review);
    let change = derive((size, room), memory, deadline, make).await;
    let change = change
        .map_err(|failure| call.result = Err(failure))
        .ok()??;
    call.changes_object = true;
    Some(change)
}

/// One patch from the first review's object to the second's, which differ only at these places.
pub(super) async fn diff(
    reviews: [Arc<Review>; 2],
    places: Places,
    memory: &ReviewMemory,
    deadline: Instant,
) -> Result<Option<Vec<u8>>, Failure> {
    let bodies = reviews.each_ref().map(|review| &review.body()[..]);
    let size = bodies[0].len().max(bodies[1].len());
    let permit = memory.reserve(trees(size, bodies), deadline).await?;
    let work = move || {
        let _permit = permit;
        let [before, after] = reviews.map(|review| excerpt(&review, &places));
        Ok(patch::diff(&before?.0, &after?.0))
    };
    off_thread_if_large(size, work).await
}

/// The memory that two documents take once parsed, where that is worth counting.
fn trees(size: usize, documents: [&[u8]; 2]) -> usize {
    match size {
        ..=SMALL_BYTES => 0,
        _ => documents.into_iter().map(json::tree_bytes).sum(),
    }
}

fn excerpt(review: &Review, places: &Places) -> Result<(Value, Rest), Failure> {
    let [object, _] = review.outlined_objects();
    let excerpt = places.excerpt(&object.unwrap_or_else(|| "null".into()));
    excerpt.map_err(|error| {
        Cause::Request.because(format_args!("the object can't be patched: {error}"))
    })
}

/// `None` if the patch changes nothing.
fn apply(
    backend: &Backend,
    patch: &[u8],
    review: &Review,
) -> Result<Option<(Review, Places)>, Failure> {
    fn invalid(why: impl std::fmt::Display) -> Failure {
        Cause::Patch.because(format_args!("its patch can't be applied: {why}"))
    }
    let patch = Patch::decode(patch).map_err(invalid)?;
    if patch.is_empty() {
        return Ok(None);
    }
    if backend.view.redacts_secrets()
        && let Some(shown) = review.without_secret_values().map_err(invalid)?
    {
        let [shown, whole] = [&shown, review].map(|one| excerpt(one, &Places::Whole));
        patch
            .keeps_to(&mut shown?.0, &mut whole?.0)
            .map_err(invalid)?;
    }
    let places = patch.places();
    let (before, rest) = excerpt(review, &places)?;
    let after = patch.apply(&before).map_err(invalid)?;
    if after == before {
        return Ok(None);
    }
    if let Some(paths) = &backend.patch_paths {
        patch::confine(&before, &after, paths).map_err(invalid)?;
    }
    let (mut object, mut large) = (Vec::with_capacity(review.body().len()), Vec::new());
    rest.write_with(&after, &mut object, &mut large)
        .map_err(invalid)?;
    let review = review.with_raw_object(&object, &large).map_err(invalid)?;
    Ok(Some((review, places)))
}
