//! Notices a backend that is down, so that requests stop waiting for it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const FAILURES_TO_OPEN: u32 = 10;
const TRIAL_EVERY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Breaker {
    failures_in_a_row: AtomicU32,
    /// Locked only while the breaker is open.
    next_trial: Mutex<Option<Instant>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Gate {
    Closed,
    Open,
    /// Open, and it is this caller's turn to see whether the backend is back.
    Trial,
}

impl Breaker {
    pub(super) fn is_open(&self) -> bool {
        self.failures_in_a_row.load(Relaxed) >= FAILURES_TO_OPEN
    }

    pub(super) fn gate(&self) -> Gate {
        if !self.is_open() {
            return Gate::Closed;
        }
        let (mut next_trial, now) = (self.next_trial.lock(), Instant::now());
        if next_trial.is_some_and(|due| now < due) {
            return Gate::Open;
        }
        *next_trial = Some(now + TRIAL_EVERY);
        Gate::Trial
    }

    pub(super) fn failed(&self) {
        let more = |count| (count < FAILURES_TO_OPEN).then_some(count + 1);
        if self.failures_in_a_row.fetch_update(Relaxed, Relaxed, more) == Ok(FAILURES_TO_OPEN - 1) {
            *self.next_trial.lock() = Some(Instant::now() + TRIAL_EVERY);
        }
    }

    pub(super) fn answered(&self) {
        if self.failures_in_a_row.load(Relaxed) != 0 {
            self.failures_in_a_row.store(0, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_opens_after_ten_in_a_row_tries_now_and_then_and_closes_on_an_answer() {
        let breaker = Breaker::default();
        (0..9).for_each(|_| breaker.failed());
        breaker.answered();
        (0..9).for_each(|_| breaker.failed());
        assert_eq!(breaker.gate(), Gate::Closed);

        breaker.failed();
        assert_eq!(breaker.gate(), Gate::Open);
        tokio::time::advance(TRIAL_EVERY).await;
        assert_eq!([breaker.gate(), breaker.gate()], [Gate::Trial, Gate::Open]);

        breaker.answered();
        assert_eq!(breaker.gate(), Gate::Closed);
    }
}
