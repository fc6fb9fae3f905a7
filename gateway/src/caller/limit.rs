//! Bounds one backend's calls, so that a slow one can't take what the others need.

use admission_gateway_backends::{Cause, Failure};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

const WAITING_PER_CALL: usize = 4;

pub(super) struct Limit {
    most: usize,
    calls: Semaphore,
    queue: Semaphore,
}

pub(super) struct Turn<'a> {
    pub(super) waited: bool,
    _permit: SemaphorePermit<'a>,
}

impl Limit {
    pub(super) fn new(most: usize) -> Self {
        Self {
            most,
            calls: Semaphore::new(most),
            queue: Semaphore::new(most * WAITING_PER_CALL),
        }
    }

    pub(super) async fn enter(&self, deadline: Instant) -> Result<Turn<'_>, Failure> {
        if let Ok(_permit) = self.calls.try_acquire() {
            return Ok(Turn {
                waited: false,
                _permit,
            });
        }
        let overload = || {
            Cause::Overload.because(format_args!(
                "not called: {} calls to it are in flight",
                self.most
            ))
        };
        let _place = self.queue.try_acquire().map_err(|_| overload())?;
        match timeout_at(deadline, self.calls.acquire()).await {
            Ok(Ok(_permit)) => Ok(Turn {
                waited: true,
                _permit,
            }),
            _ => Err(overload()),
        }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.most - self.calls.available_permits()
    }

    pub(super) fn waiting(&self) -> usize {
        self.most * WAITING_PER_CALL - self.queue.available_permits()
    }
}
