//! Calls under the action `Audit`, made after the API server has its answer.

use std::sync::Arc;

use admission_gateway_backends::{Cause, Review};
use admission_gateway_config::SideEffects;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::{Run, mutate};
use crate::call::Call;
use crate::room::Room;
use crate::routing::Reached;
use crate::timeouts::LONGEST_TIMEOUT;

/// A hung `Audit` backend must not keep so many reviews in memory that new ones are refused.
const MAX_BYTES: u32 = 16 << 20;
static BYTES: Semaphore = Semaphore::const_new(MAX_BYTES as usize);

pub(super) struct Audit {
    reached: Reached,
    review: Arc<Review>,
}

impl Audit {
    pub(super) fn new(reached: Reached, review: &Arc<Review>) -> Self {
        Self {
            reached,
            review: review.clone(),
        }
    }

    pub(super) async fn call(self, run: &Run) -> Call {
        let Self {
            mut reached,
            mut review,
        } = self;
        let size = u32::try_from(review.body().len()).unwrap_or(MAX_BYTES);
        let room = BYTES.try_acquire_many(size.min(MAX_BYTES));
        if room.is_err() {
            let overload =
                Cause::Overload.because("not called: too many Audit calls are in flight");
            reached.obstacle.get_or_insert(overload);
        }
        let settings = &run.snapshot.callers[reached.backend].settings;
        if settings.side_effects != SideEffects::None && !review.dry_run {
            match review.as_dry_run() {
                Ok(marked) => review = Arc::new(marked),
                Err(error) => reached.obstacle = Some(Cause::Request.because(error)),
            }
        }
        let mut call = run
            .call(reached, &review, Instant::now() + 2 * LONGEST_TIMEOUT)
            .await;
        if call.has_patch() {
            match Room::for_trees(&review, Instant::now() + LONGEST_TIMEOUT).await {
                Ok(_trees) => drop(mutate::try_patch(run, &mut call, &review, None).await),
                Err(failure) => call.result = Err(failure),
            }
        }
        call
    }
}
