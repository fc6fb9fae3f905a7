//! Reviews that the gateway makes of others, within the memory account and without holding up other requests.

use std::sync::Arc;

use admission_gateway_backends::{Failure, Review};
use tokio::time::Instant;

use crate::engine::blocking::off_thread_if_large;
use crate::engine::memory::{MemoryPermit, ReviewMemory};

pub(super) struct Derived<T = ()> {
    pub(super) review: Arc<Review>,
    /// For its body.
    pub(super) memory: MemoryPermit,
    /// What else was found out while it was made.
    pub(super) found: T,
}

/// Runs `make`, which reads `size` bytes and needs `room` meanwhile.
pub(super) async fn derive<T: Send + 'static>(
    (size, room): (usize, usize),
    memory: &ReviewMemory,
    deadline: Instant,
    make: impl FnOnce() -> Result<Option<(Review, T)>, Failure> + Send + 'static,
) -> Result<Option<Derived<T>>, Failure> {
    let permit = memory.reserve(room, deadline).await?;
    // The work holds the permit, since it goes on if the request is dropped.
    let (made, permit) = off_thread_if_large(size, move || (make(), permit)).await;
    Ok(made?.map(|(review, found)| Derived {
        memory: memory.shrink(permit, review.body().len()),
        review: Arc::new(review),
        found,
    }))
}

/// The same, for a review that the caller can do without.
pub(super) async fn try_derive(
    bytes: (usize, usize),
    memory: &ReviewMemory,
    deadline: Instant,
    make: impl FnOnce() -> Option<Review> + Send + 'static,
) -> Option<Derived> {
    let make = move || Ok(make().zip(Some(())));
    derive(bytes, memory, deadline, make).await.ok()?
}
