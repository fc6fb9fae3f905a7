//! How one endpoint has been doing, which decides its share of the calls.

use std::time::Duration;

use tokio::time::Instant;

use crate::FailureClass;

/// With this many strikes and no answer between them, an endpoint is ejected.
const STRIKES_TO_EJECT: u32 = 3;
/// The first ejection lasts this long, and each further one twice as long as the last.
pub(super) const FIRST_EJECTION: Duration = Duration::from_secs(2);
const MAX_DOUBLINGS: u32 = 4;

#[derive(Default)]
pub(super) struct EndpointHealth {
    in_flight: usize,
    /// The number of the last attempt that went here.
    last_turn: u64,
    strikes: u32,
    failed_at: Option<Instant>,
    answered_at: Option<Instant>,
}

/// An attempt goes to the endpoint with the lowest rank.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    /// How many times in a row it was ejected, or 0 if it takes calls now.
    pub(super) ejections: u32,
    in_flight: usize,
    last_turn: u64,
}

impl EndpointHealth {
    /// After an ejection an endpoint gets one call at a time, until it has answered one.
    pub(super) fn rank(&self, now: Instant) -> Rank {
        let ejections = self.strikes / STRIKES_TO_EJECT;
        let lasts = FIRST_EJECTION * (1 << ejections.saturating_sub(1).min(MAX_DOUBLINGS));
        let ejected = self.in_flight > 0 || self.failed_at.is_some_and(|at| now < at + lasts);
        Rank {
            ejections: if ejected { ejections } else { 0 },
            in_flight: self.in_flight,
            last_turn: self.last_turn,
        }
    }

    pub(super) fn begin(&mut self, turn: u64) {
        self.in_flight += 1;
        self.last_turn = turn;
    }

    pub(super) fn end(&mut self) {
        self.in_flight -= 1;
    }

    /// A slow attempt is one strike, like a broken one, unless others were answered meanwhile.
    pub(super) fn record_slow(&mut self, started: Instant) {
        if self.answered_at <= Some(started) {
            self.record(started, Some(FailureClass::Broken));
        }
    }

    /// Takes the outcome of an attempt: `None` for an answer.
    pub(super) fn record(&mut self, started: Instant, failure: Option<FailureClass>) {
        // An attempt from before the ejection is old news, be it a dying server's last reply or
        // one of the many failures that it takes along.
        if self.strikes >= STRIKES_TO_EJECT && self.failed_at > Some(started) {
            return;
        }
        let now = Some(Instant::now());
        self.strikes = self.strikes.saturating_add(match failure {
            None => {
                (self.strikes, self.answered_at) = (0, now);
                return;
            }
            // It has answered others meanwhile, so the object was the cause.
            Some(FailureClass::TimedOut) if self.answered_at > Some(started) => return,
            Some(FailureClass::Broken | FailureClass::BadAnswer) => 1,
            Some(_) => STRIKES_TO_EJECT,
        });
        self.failed_at = now;
    }
}
