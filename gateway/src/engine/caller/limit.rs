//! Bounds one backend's calls, so that a slow one can't take what the others need.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use admission_gateway_backends::{Cause, Failure};
use admission_gateway_config::Action;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::CallContext;
use crate::engine::memory::SMALL;

/// A call that has held its memory this long is slow.
const SLOW: Duration = Duration::from_secs(1);

pub(super) struct Limit {
    most: usize,
    calls: Semaphore,
    /// Half as many, for the advisory calls of a backend that is also enforced.
    advisory_calls: Semaphore,
    /// The memory account bounds how many there are.
    waiting: AtomicUsize,
    /// What slow calls hold, by [`Action`], and then for small and for large ones.
    slow_bytes: [[AtomicUsize; 2]; 3],
}

/// An amount that is part of a total until this is dropped.
struct Counted<'a>(&'a AtomicUsize, usize);

impl Limit {
    pub(super) fn new(most: usize) -> Self {
        Self {
            most,
            calls: Semaphore::new(most),
            advisory_calls: Semaphore::new(most.div_ceil(2)),
            waiting: AtomicUsize::new(0),
            slow_bytes: Default::default(),
        }
    }

    /// Waits for one of the `maxConcurrency` places. `on_wait` is told if none is free.
    pub(super) async fn enter(
        &self,
        context: &CallContext,
        mut on_wait: impl FnMut(),
    ) -> [Option<SemaphorePermit<'_>>; 2] {
        let is_capped = context.backend_is_enforced && context.action != Action::Deny;
        let gates = [is_capped.then_some(&self.advisory_calls), Some(&self.calls)];
        let mut permits = [None, None];
        for (gate, permit) in gates.into_iter().flatten().zip(&mut permits) {
            *permit = gate.try_acquire().ok();
            if permit.is_none() {
                on_wait();
                let (_waiting, _) = Counted::add(&self.waiting, 1);
                *permit = gate.acquire().await.ok();
            }
        }
        permits
    }

    /// Returns `false` at the deadline, or `true` sooner if the call should free the bytes that it
    /// holds. That is when it is slow, the backend's slow calls hold more than their allowance, and
    /// something else is waiting for the memory. `on_excess` is told when the first two hold.
    pub(super) async fn deadline_or_shortage(
        &self,
        started: Instant,
        bytes: usize,
        CallContext {
            deadline,
            memory,
            action,
            ..
        }: &CallContext,
        on_excess: impl Fn(),
    ) -> bool {
        sleep_until((started + SLOW).min(*deadline)).await;
        // Small calls are counted apart, or they would be lost to a flood that they have no part in.
        let alike = &self.slow_bytes[*action as usize][usize::from(bytes > SMALL)];
        let (_slow, before) = Counted::add(alike, bytes);
        if before == 0 || before + bytes <= memory.allowance_for_slow_calls() {
            sleep_until(*deadline).await;
            return false;
        }
        on_excess();
        (timeout_at(*deadline, memory.wanted_elsewhere()).await).is_ok()
    }

    pub(super) fn overload(&self) -> Failure {
        Cause::Overload.because(format_args!(
            "overloaded: no turn in time, since {} calls to it are in flight",
            self.in_flight()
        ))
    }

    pub(super) fn in_flight(&self) -> usize {
        self.most - self.calls.available_permits()
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting.load(Relaxed)
    }
}

impl<'a> Counted<'a> {
    /// Also returns the total as it was.
    fn add(total: &'a AtomicUsize, amount: usize) -> (Self, usize) {
        (Self(total, amount), total.fetch_add(amount, Relaxed))
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}
