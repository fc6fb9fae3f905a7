//! Bounds what is made from large reviews: parsed trees, and copies for views.
//!
//! `maxBytesInFlight` counts a review once, but these can be many times its size.

use std::time::Duration;

use admission_gateway_backends::{Cause, Failure, Review, json};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

/// Nearly every review is smaller, and pays nothing here.
const LARGE_REVIEW: usize = 64 << 10;
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// Mutation holds the original object, the current one and a draft.
const TREES_AT_ONCE: usize = 3;

/// Two pools, because a review may ask for a copy while it holds trees.
static TREES: Pool = Pool::new(128 << 20);
static COPIES: Pool = Pool::new(64 << 20);

/// Memory that is set aside until this is dropped.
#[derive(Default)]
pub(crate) struct Room(Option<SemaphorePermit<'static>>);

impl Room {
    pub(crate) async fn for_trees(review: &Review, deadline: Instant) -> Result<Self, Failure> {
        if review.body().len() < LARGE_REVIEW {
            return Ok(Self::default());
        }
        let bytes = TREES_AT_ONCE * json::tree_bytes(review.body());
        Box::pin(TREES.take(bytes, deadline)).await
    }

    pub(crate) async fn for_copy(review: &Review, deadline: Instant) -> Result<Self, Failure> {
        if review.body().len() < LARGE_REVIEW {
            return Ok(Self::default());
        }
        Box::pin(COPIES.take(review.body().len(), deadline)).await
    }

    pub(crate) fn shrink_to(&mut self, bytes: usize) {
        if let Some(permit) = &mut self.0 {
            drop(permit.split(permit.num_permits().saturating_sub(bytes)));
        }
    }
}

struct Pool {
    size: u32,
    free: Semaphore,
}

impl Pool {
    const fn new(size: u32) -> Self {
        Self {
            size,
            free: Semaphore::const_new(size as usize),
        }
    }

    /// What is larger than the pool takes all of it, and so runs alone.
    async fn take(&'static self, bytes: usize, deadline: Instant) -> Result<Room, Failure> {
        let bytes = u32::try_from(bytes).unwrap_or(u32::MAX).min(self.size);
        let patience = deadline.min(Instant::now() + LONGEST_WAIT);
        match timeout_at(patience, self.free.acquire_many(bytes)).await {
            Ok(Ok(permit)) => Ok(Room(Some(permit))),
            _ => {
                Err(Cause::Overload
                    .because("overloaded: too many large objects are being worked on"))
            }
        }
    }
}
