//! One attempt at a call: what goes with it, and how it can fail.

use std::net::SocketAddr;
use std::pin::Pin;

use http::HeaderMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::Failure;

/// What travels beside a payload.
#[derive(Debug, Clone)]
pub struct Attempt {
    /// When the answer stops being of use. The backend is told; the caller enforces it.
    pub deadline: Instant,
    /// The trace context.
    pub headers: HeaderMap,
}

/// What the attempts of one call share.
pub trait CallState: Sync {
    /// The addresses that earlier attempts went to. A later one prefers another.
    fn tried(&self) -> &Mutex<Vec<SocketAddr>>;

    /// Waits until there is memory for a large reply of up to this many bytes.
    fn reserve_reply(
        &self,
        bytes: usize,
    ) -> Pin<Box<dyn Future<Output = Result<(), Failure>> + Send + '_>>;
}

/// A call with no limit on memory.
impl CallState for Mutex<Vec<SocketAddr>> {
    fn tried(&self) -> &Self {
        self
    }

    fn reserve_reply(
        &self,
        _: usize,
    ) -> Pin<Box<dyn Future<Output = Result<(), Failure>> + Send + '_>> {
        Box::pin(std::future::ready(Ok(())))
    }
}

/// A failed attempt, and how far it got.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{failure}")]
pub struct AttemptError {
    /// What to report if no other attempt succeeds.
    pub failure: Failure,
    /// What follows for retries and for the backend's health.
    pub class: FailureClass,
}

/// How far a failed attempt got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureClass {
    /// The request provably reached no handler.
    NotSent,
    /// It was sent, and the connection broke. The object may have caused that.
    Broken,
    /// It was sent, and the backend's own timeout ran out. The object may have caused that.
    TimedOut,
    /// The endpoint answered that it can't serve just now.
    Unavailable,
    /// The endpoint answered, but not with a verdict. Another would probably do the same.
    BadAnswer,
}

impl FailureClass {
    /// A failed attempt of this class.
    pub fn with(self, failure: Failure) -> AttemptError {
        AttemptError {
            failure,
            class: self,
        }
    }
}

impl From<Failure> for AttemptError {
    fn from(failure: Failure) -> Self {
        FailureClass::BadAnswer.with(failure)
    }
}
