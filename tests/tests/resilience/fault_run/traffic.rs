//! The callers of the run, and the count of what they were told.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use admission_gateway_tests::eventually;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::case::{Case, OUTCOMES};
use super::labels::Labels;
use super::policies::REGISTERED_TIMEOUT;
use super::service::Service;

const QUICK_CALLERS: usize = 16;
/// These send the reviews that are large or have to wait, which would slow the others down.
const PATIENT_CALLERS: usize = 16;
const PATIENT_PAUSE: Duration = Duration::from_millis(100);
/// So many wrong or late replies end the run.
const MAX_FAULTS: usize = 50;

#[derive(Default)]
pub struct Tally {
    sent: AtomicU64,
    in_flight: Mutex<BTreeSet<u64>>,
    outcomes: Mutex<BTreeMap<&'static str, u64>>,
    faults: Mutex<Vec<String>>,
    /// The largest share of the entry's timeout that a reply took, in percent.
    slowest: AtomicU64,
}

pub struct Traffic {
    stop: CancellationToken,
    callers: Vec<JoinHandle<()>>,
}

impl Traffic {
    /// `large` is the size of the largest objects.
    pub fn start(
        service: &Arc<Service>,
        labels: &Arc<Labels>,
        tally: &Arc<Tally>,
        large: usize,
    ) -> Self {
        let stop = CancellationToken::new();
        let caller = |index| {
            let (service, labels, tally, stop) =
                (service.clone(), labels.clone(), tally.clone(), stop.clone());
            tokio::spawn(async move {
                while !stop.is_cancelled() {
                    let number = tally.sent.fetch_add(1, SeqCst);
                    let case = if index < QUICK_CALLERS {
                        Case::quick(number)
                    } else {
                        Case::patient(number, large)
                    };
                    tally.in_flight.lock().insert(number);
                    tally.send(&case, &service, &labels).await;
                    tally.in_flight.lock().remove(&number);
                    if index >= QUICK_CALLERS {
                        tokio::time::sleep(PATIENT_PAUSE).await;
                    }
                }
            })
        };
        let callers = (0..QUICK_CALLERS + PATIENT_CALLERS).map(caller).collect();
        Self { stop, callers }
    }

    pub fn has_failed(&self) -> bool {
        self.callers.iter().any(JoinHandle::is_finished)
    }

    /// Returns once every review sent so far has its verdict.
    pub async fn catch_up(&self, tally: &Tally) {
        let sent = tally.sent();
        let is_past = || tally.in_flight.lock().first().is_none_or(|n| *n >= sent);
        eventually("earlier reviews", async || is_past() || self.has_failed()).await;
    }

    pub async fn finish(self) {
        self.stop.cancel();
        for caller in self.callers {
            caller.await.unwrap();
        }
    }
}

impl Tally {
    pub fn sent(&self) -> u64 {
        self.sent.load(SeqCst)
    }

    async fn send(&self, case: &Case, service: &Service, labels: &Labels) {
        let (body, sent) = (case.body(), Instant::now());
        let (response, elapsed) = service.post(&case.path(), body).await;
        let limit = Duration::from_secs(REGISTERED_TIMEOUT);
        self.slowest.fetch_max(
            (100 * elapsed.as_millis() / limit.as_millis()) as u64,
            SeqCst,
        );
        let mut faults = self.faults.lock();
        if elapsed >= limit {
            faults.push(format!("late: {case:?} took {elapsed:?}"));
        }
        match case.outcome(&response, labels, sent) {
            Some(outcome) => *self.outcomes.lock().entry(outcome).or_default() += 1,
            None => faults.push(format!(
                "wrong: {case:?} got {} {}",
                response.status, response.body
            )),
        }
        assert!(faults.len() < MAX_FAULTS, "{faults:#?}");
    }

    pub fn assert_all_were_right(&self) {
        let (faults, outcomes) = (self.faults.lock(), self.outcomes.lock());
        assert!(faults.is_empty(), "{faults:#?}");
        assert_eq!(
            (outcomes.len(), outcomes.values().sum()),
            (OUTCOMES, self.sent())
        );
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let faults = self.faults.lock().len();
        let (outcomes, slowest) = (self.outcomes.lock(), self.slowest.load(SeqCst));
        let sent = self.sent();
        write!(
            f,
            "{sent} reviews: {outcomes:?}; {faults} wrong or late; the slowest took {slowest}% of the entry's timeout"
        )
    }
}
