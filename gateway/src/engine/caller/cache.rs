//! One backend's verdicts by the digest of what it was sent, and its calls in flight by the same.
//!
//! A backend whose configuration changes gets a new cache, so the key need not name it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::{Cause, Digest, Verdict};
use admission_gateway_config::Action;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::CallResult;

/// What moka keeps for each entry beside the verdict.
const ENTRY_OVERHEAD: usize = 320;

#[derive(Clone)]
pub(super) struct Cache {
    verdicts: moka::sync::Cache<Digest, Arc<Verdict>>,
    /// Locked only on a miss.
    flights: Arc<Mutex<HashMap<(Digest, usize), Flight>>>,
}

pub(super) enum Lookup {
    Hit(Arc<Verdict>),
    InFlight(Flight),
    /// The caller is to make the call.
    Miss(Flight, Filler),
}

/// A call that any number of requests may wait for.
#[derive(Clone)]
pub(super) struct Flight(watch::Receiver<Option<CallResult>>);

/// Held by the one request that makes the call. Dropping it wakes the others that wait for the verdict.
pub(super) struct Filler {
    cache: Cache,
    key: (Digest, usize),
    waiters: watch::Sender<Option<CallResult>>,
}

impl Cache {
    pub(super) fn new(settings: &admission_gateway_config::Cache) -> Self {
        let weight = |_: &Digest, verdict: &Arc<Verdict>| {
            u32::try_from(verdict.size() + ENTRY_OVERHEAD).unwrap_or(u32::MAX)
        };
        let verdicts = moka::sync::Cache::builder()
            .max_capacity(settings.max_bytes.0 as u64)
            .weigher(weight)
            .expire_after(Lifetimes {
                allowed: settings.ttl.0,
                denied: settings.denial_lifetime().0,
            });
        Self {
            verdicts: verdicts.build(),
            flights: Arc::default(),
        }
    }

    pub(super) fn get(&self, key: &Digest) -> Option<Arc<Verdict>> {
        self.verdicts.get(key)
    }

    /// Calls share a flight only under one action, since it may fail for lack of that one's memory.
    pub(super) fn join_flight(&self, key: Digest, action: Action) -> Lookup {
        let mut flights = self.flights.lock();
        if let Some(flight) = flights.get(&(key, action as usize)) {
            return Lookup::InFlight(flight.clone());
        }
        // A flight may have ended since the caller looked.
        if let Some(verdict) = self.verdicts.get(&key) {
            return Lookup::Hit(verdict);
        }
        let (waiters, receiver) = watch::channel(None);
        let key = (key, action as usize);
        flights.insert(key, Flight(receiver.clone()));
        let cache = self.clone();
        Lookup::Miss(
            Flight(receiver),
            Filler {
                cache,
                key,
                waiters,
            },
        )
    }

    pub(super) fn bytes(&self) -> u64 {
        self.verdicts.run_pending_tasks();
        self.verdicts.weighted_size()
    }
}

impl Flight {
    pub(super) async fn reply(mut self) -> CallResult {
        let ended = self.0.wait_for(Option::is_some).await;
        let reply = ended.ok().and_then(|reply| reply.clone());
        reply.unwrap_or_else(|| Err(Cause::Request.because("the shared call was abandoned")))
    }
}

impl Filler {
    pub(super) fn fill(self, reply: CallResult) {
        if let Ok(verdict) = &reply {
            self.cache.verdicts.insert(self.key.0, verdict.clone());
        }
        // The flight goes first, or a request made after this failure could still be handed it.
        let waiters = self.waiters.clone();
        drop(self);
        waiters.send_replace(Some(reply));
    }
}

impl Drop for Filler {
    fn drop(&mut self) {
        self.cache.flights.lock().remove(&self.key);
    }
}

struct Lifetimes {
    allowed: Duration,
    denied: Duration,
}

impl moka::Expiry<Digest, Arc<Verdict>> for Lifetimes {
    fn expire_after_create(
        &self,
        _: &Digest,
        verdict: &Arc<Verdict>,
        _: std::time::Instant,
    ) -> Option<Duration> {
        Some(if verdict.denial.is_some() {
            self.denied
        } else {
            self.allowed
        })
    }

    /// moka treats storing over an expired entry as an update.
    fn expire_after_update(
        &self,
        key: &Digest,
        verdict: &Arc<Verdict>,
        at: std::time::Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        self.expire_after_create(key, verdict, at)
    }
}

#[cfg(test)]
mod tests {
    use admission_gateway_backends::Payload;
    use admission_gateway_config::ByteSize;

    use super::*;

    fn digest(number: u32) -> Digest {
        let review = super::super::canary::review().unwrap();
        let review = review
            .with_object(&serde_json::json!({"n": number}))
            .unwrap();
        Payload::from(Arc::new(review)).digest(&[]).unwrap()
    }

    #[test]
    fn it_stays_within_its_bytes() {
        let max_bytes = ByteSize(64 << 10);
        let cache = Cache::new(&admission_gateway_config::Cache {
            max_bytes,
            ..Default::default()
        });
        for number in 0..1000_u32 {
            let Lookup::Miss(_, filler) = cache.join_flight(digest(number), Action::Deny) else {
                panic!("a new key must miss");
            };
            let warnings = vec!["w".repeat(1000)];
            filler.fill(Ok(Arc::new(Verdict {
                warnings,
                ..Verdict::default()
            })));
        }
        assert!((1..=max_bytes.0 as u64).contains(&cache.bytes()));
        assert!(cache.verdicts.entry_count() < 64);
        assert!(cache.flights.lock().is_empty());
    }
}
