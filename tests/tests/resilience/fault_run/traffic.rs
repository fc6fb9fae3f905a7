//! Seeded reviews, each checked against the verdict that it must get.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use admission_gateway_tests::{Verdict, eventually};
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::policies::{CALM, FAILS_OPEN, FAULTS, MUTATOR, STORMY};
use super::service::Service;
use crate::scene::pod;

const CALLERS: usize = 16;

#[derive(Default)]
pub struct Tally {
    sent: AtomicU64,
    in_flight: Mutex<BTreeSet<u64>>,
    outcomes: Mutex<BTreeMap<&'static str, u64>>,
    /// The largest share of its timeout that a reply took, in percent.
    slowest: AtomicU64,
}

pub struct Traffic {
    stop: CancellationToken,
    callers: Vec<JoinHandle<()>>,
}

impl Traffic {
    pub fn start(service: &Arc<Service>, tally: &Arc<Tally>) -> Self {
        let stop = CancellationToken::new();
        let caller = |_| {
            let (service, tally, stop) = (service.clone(), tally.clone(), stop.clone());
            tokio::spawn(async move {
                let mut review = pod();
                review["request"]["object"] = json!({"metadata": {}});
                while !stop.is_cancelled() {
                    let case = Case::new(tally.sent.fetch_add(1, SeqCst));
                    tally.in_flight.lock().insert(case.number);
                    case.run(&service, &tally, &mut review).await;
                    tally.in_flight.lock().remove(&case.number);
                }
            })
        };
        let callers = (0..CALLERS).map(caller).collect();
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

#[derive(Debug)]
struct Case {
    number: u64,
    stormy: bool,
    /// Whether it reaches only the backend that is given the order.
    alone: bool,
    /// The backend that is given the order.
    backend: &'static str,
    order: &'static str,
    name: String,
}

impl Case {
    fn new(number: u64) -> Self {
        let mut random = Rng::with_seed(number);
        let stormy = random.u8(..5) == 0;
        let backend = match (stormy, random.usize(..12)) {
            (true, pick) => [STORMY[0], STORMY[1], FAILS_OPEN][pick % 3],
            (false, pick) => [CALM[0], CALM[1], CALM[2], MUTATOR][pick % 4],
        };
        let order = match random.u8(..10) {
            0 if stormy => random.choice(FAULTS).unwrap(),
            ..4 => "deny",
            _ => "allow",
        };
        // Few enough names for cache hits, and too many for the cache to hold.
        let name = format!("{backend}:{order}:{}", random.u8(..100));
        Self {
            number,
            stormy,
            alone: backend == MUTATOR || (!stormy && random.u8(..4) != 0),
            backend,
            order,
            name,
        }
    }

    async fn run(&self, service: &Service, tally: &Tally, review: &mut Value) {
        let (weather, seconds) = if self.stormy {
            ("stormy", 2)
        } else {
            (if self.alone { self.backend } else { "calm" }, 10)
        };
        let phase = if self.backend == MUTATOR {
            "mutate"
        } else {
            "validate"
        };
        let request = &mut review["request"];
        request["uid"] = self.number.to_string().into();
        request["name"] = self.name.clone().into();
        request["object"]["metadata"]["labels"]["weather"] = weather.into();

        let (path, start) = (format!("/{phase}?timeout={seconds}s"), Instant::now());
        let response = service.post(&path, review.to_string()).await;
        let elapsed = start.elapsed();
        assert!(
            elapsed < Duration::from_secs(seconds),
            "{self:?} took {elapsed:?}"
        );
        let verdict = response.verdict();
        assert_eq!(verdict.0["uid"], review["request"]["uid"]);
        let outcome = self.outcome(&verdict);
        let outcome = outcome.unwrap_or_else(|| panic!("wrong verdict for {self:?}: {verdict:?}"));
        *tally.outcomes.lock().entry(outcome).or_default() += 1;
        let share = elapsed.as_millis() as u64 / (10 * seconds);
        tally.slowest.fetch_max(share, SeqCst);
    }

    /// What became of the review, unless the verdict is wrong.
    fn outcome(&self, verdict: &Verdict) -> Option<&'static str> {
        let said = |backend: &str, key: &str| verdict.annotation(&format!("{backend}.{key}"));
        let consented = |backend: &&str| said(backend, "allowed") == Some(&self.name);
        if verdict.allowed() {
            let needed: &[&str] = match (self.alone, self.stormy) {
                (true, _) => &[self.backend],
                (_, true) => &STORMY,
                _ => &CALM,
            };
            let patch = json!([{"op": "add", "path": "/seen", "value": self.name}]);
            let is_patched_right = verdict.patch() == (self.backend == MUTATOR).then_some(patch);
            let failed_open = said(FAILS_OPEN, "failed-open").is_some();
            let is_excused = self.order == "allow" || (self.backend == FAILS_OPEN && failed_open);
            return (needed.iter().all(consented) && is_patched_right && is_excused).then_some(
                if failed_open {
                    "failed open"
                } else {
                    "allowed"
                },
            );
        }
        if self.order == "deny" && verdict.message() == format!("{}: {}", self.backend, self.name) {
            return Some("denied");
        }
        let failed = |backend: &&str| {
            verdict
                .message()
                .contains(&format!("{backend}: call failed"))
        };
        (self.stormy && STORMY.iter().any(failed)).then_some("failed closed")
    }
}

impl Tally {
    pub fn sent(&self) -> u64 {
        self.sent.load(SeqCst)
    }

    pub fn assert_every_outcome_occurred(&self) {
        let outcomes = self.outcomes.lock();
        assert_eq!((outcomes.len(), outcomes.values().sum()), (4, self.sent()));
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (outcomes, slowest) = (self.outcomes.lock(), self.slowest.load(SeqCst));
        let sent = self.sent();
        write!(
            f,
            "{sent} reviews: {outcomes:?}; the slowest took {slowest}% of its timeout"
        )
    }
}
