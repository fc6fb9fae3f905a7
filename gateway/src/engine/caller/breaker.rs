//! Notices a backend that is down, so that calls which can't block stop waiting for it.
//!
//! Failed calls only raise a suspicion, since one tenant's objects can crash or stall a handler.
//! The breaker opens when the gateway's own canary gets no answer either.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};
use std::time::Duration;

use admission_gateway_backends::{Cause, Failure, FailureClass, Payload};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::attempts::Sender;
use crate::engine::failures::{confirms_outage, suggests_outage};

const FAILURES_TO_SUSPECT: u32 = 10;
/// A backend that is merely busy answers some call within this time, and is spared the canary.
const FIRST_CANARY_AFTER: Duration = Duration::from_millis(250);
const CANARY_EVERY: Duration = Duration::from_secs(1);
const TRIAL_EVERY: Duration = Duration::from_secs(2);

const CLOSED: u8 = 0;
const SUSPECT: u8 = 1;
const OPEN: u8 = 2;

pub(super) struct Breaker {
    state: Arc<State>,
    sender: Arc<Sender>,
    /// Absent if the breaker is switched off.
    canary: Option<Payload>,
    checking: Mutex<Option<AbortOnDropHandle<()>>>,
    next_trial: Mutex<Instant>,
}

#[derive(Default)]
struct State {
    stage: AtomicU8,
    unanswered_in_a_row: AtomicU32,
    /// When the breaker last closed after being open.
    recovered: Mutex<Option<Timestamp>>,
}

/// A call under way. One that is dropped counts as unanswered.
pub(super) struct Watched<'a> {
    breaker: &'a Breaker,
    answered: bool,
}

pub(super) fn skipped() -> Failure {
    Cause::Breaker.because("not called: it is down, so its breaker is open")
}

impl Breaker {
    pub(super) fn new(sender: Arc<Sender>, canary: Option<Payload>) -> Self {
        Self {
            state: Arc::default(),
            sender,
            canary,
            checking: Mutex::default(),
            next_trial: Mutex::new(Instant::now()),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.state.stage.load(Relaxed) == OPEN
    }

    pub(super) fn recovered(&self) -> Option<Timestamp> {
        *self.state.recovered.lock()
    }

    pub(super) fn watch(&self) -> Watched<'_> {
        Watched {
            breaker: self,
            answered: false,
        }
    }

    /// Starts sending canaries, unless that is under way.
    pub(super) fn suspect(&self) {
        if let Some(canary) = &self.canary
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
            && self.state.advance(CLOSED, SUSPECT)
        {
            let checking = (self.state.clone()).send_canaries(self.sender.clone(), canary.clone());
            *self.checking.lock() = Some(AbortOnDropHandle::new(runtime.spawn(checking)));
        }
    }

    /// Whether it is this review's turn to see if the backend is back.
    pub(super) fn is_trial_due(&self) -> bool {
        let (mut next_trial, now) = (self.next_trial.lock(), Instant::now());
        let is_due = *next_trial <= now;
        if is_due {
            *next_trial = now + TRIAL_EVERY;
        }
        is_due
    }
}

impl State {
    fn advance(&self, from: u8, to: u8) -> bool {
        (self.stage.compare_exchange(from, to, Relaxed, Relaxed)).is_ok()
    }

    fn close(&self) {
        self.unanswered_in_a_row.store(0, Relaxed);
        if self.stage.swap(CLOSED, Relaxed) == OPEN {
            *self.recovered.lock() = Some(Timestamp::now());
        }
    }

    /// Runs until anything is answered. Canaries overlap, or one that hangs would hide a recovery.
    async fn send_canaries(self: Arc<Self>, sender: Arc<Sender>, canary: Payload) {
        sleep(FIRST_CANARY_AFTER).await;
        let (mut pending, mut next) = (FuturesUnordered::new(), Instant::now());
        while self.stage.load(Relaxed) != CLOSED {
            if next <= Instant::now() {
                pending.push(sender.send(&canary, None));
                next = Instant::now() + CANARY_EVERY;
            }
            tokio::select! {
                Some(outcome) = pending.next() => match outcome {
                    // The gateway itself could not send the canary, which says nothing of the backend.
                    Err(error) if error.class == FailureClass::NotSent && error.failure.cause == Cause::Overload => {}
                    Err(error) if confirms_outage(error.class) => _ = self.advance(SUSPECT, OPEN),
                    _ => self.close(),
                },
                () = sleep_until(next) => {}
            }
        }
    }
}

impl Watched<'_> {
    pub(super) fn finish(mut self, failure: Option<FailureClass>) {
        self.answered = !failure.is_some_and(suggests_outage);
    }
}

impl Drop for Watched<'_> {
    fn drop(&mut self) {
        let state = &self.breaker.state;
        if self.answered {
            state.close();
        } else if state.unanswered_in_a_row.fetch_add(1, Relaxed) >= FAILURES_TO_SUSPECT - 1 {
            self.breaker.suspect();
        }
    }
}
