//! The path of one backend's calls: view, cache, breaker, concurrency limit, retry, transport.

mod breaker;
mod cache;
mod limit;
pub(crate) mod view;

use std::sync::Arc;

use admission_gateway_backends::{Attempt, Cause, Client, Failure, Payload, Review, Verdict};
use admission_gateway_config::{Backend, FailurePolicy, Fault, SideEffects};
use tokio::time::{Instant, timeout_at};

use self::breaker::{Breaker, Gate};
use self::cache::{Cache, Lookup};
use self::limit::Limit;
use self::view::View;
use crate::call::CacheUse;
use crate::room::Room;

pub(crate) type Reply = Result<Arc<Verdict>, Failure>;

/// One backend with everything that outlives a request, and a reload that leaves it unchanged.
pub(crate) struct Caller {
    pub(crate) name: Arc<str>,
    pub(crate) settings: Backend,
    client: Client,
    view: View,
    cache: Option<Cache>,
    breaker: Breaker,
    limit: Limit,
}

/// How a backend is doing just now.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Health {
    pub(crate) breaker_open: bool,
    pub(crate) in_flight: usize,
    pub(crate) waiting: usize,
    pub(crate) cache_bytes: u64,
}

impl Caller {
    pub(crate) fn new(settings: &Backend) -> Result<Self, Fault> {
        Ok(Self {
            name: settings.name.as_str().into(),
            client: Client::new(settings)?,
            view: View::new(&settings.view),
            cache: settings.cache.as_ref().map(Cache::new),
            breaker: Breaker::default(),
            limit: Limit::new(settings.max_concurrency as usize),
            settings: settings.clone(),
        })
    }

    pub(crate) fn health(&self) -> Health {
        Health {
            breaker_open: self.breaker.is_open(),
            in_flight: self.limit.in_flight(),
            waiting: self.limit.waiting(),
            cache_bytes: self.cache.as_ref().map_or(0, Cache::bytes),
        }
    }

    /// Returns by the attempt's deadline or the backend's own timeout, whichever is first.
    pub(crate) async fn call(
        self: &Arc<Self>,
        review: &Arc<Review>,
        attempt: Attempt,
    ) -> (Reply, CacheUse) {
        let mut room = Room::default();
        if self.view.copies(review) {
            room = match Room::for_copy(review, attempt.deadline).await {
                Ok(room) => room,
                Err(failure) => return (Err(failure), CacheUse::Off),
            };
        }
        let payload = match self.payload(review) {
            Ok(Some(payload)) => payload,
            Ok(None) => return (Ok(Arc::default()), CacheUse::Off),
            Err(failure) => return (Err(failure), CacheUse::Off),
        };
        room.shrink_to(payload.size());
        let Some(cache) = &self.cache else {
            return (
                self.until_deadline(review, payload, room, attempt).await,
                CacheUse::Off,
            );
        };
        let deadline = attempt.deadline;
        let (flight, used) = match cache.look_up(payload.digest()) {
            Lookup::Hit(verdict) => return (Ok(verdict), CacheUse::Hit),
            Lookup::InFlight(flight) => (flight, CacheUse::Shared),
            Lookup::Miss(flight, filler) => {
                // Others may wait for it with later deadlines, so it runs to its own timeout.
                let (caller, review) = (self.clone(), review.clone());
                let attempt = self.unhurried(attempt);
                tokio::spawn(async move {
                    filler.fill(caller.until_deadline(&review, payload, room, attempt).await);
                });
                (flight, CacheUse::Miss)
            }
        };
        let reply = timeout_at(deadline, flight.reply()).await;
        (reply.unwrap_or_else(|_| Err(Failure::deadline())), used)
    }

    fn payload(&self, review: &Arc<Review>) -> Result<Option<Payload>, Failure> {
        let shown = self
            .view
            .of(review)
            .map_err(|e| Cause::Request.because(e))?;
        self.client.prepare(shown)
    }

    /// The attempt with a deadline that lies safely past the backend's own timeout.
    fn unhurried(&self, attempt: Attempt) -> Attempt {
        let deadline =
            Instant::now() + 2 * self.settings.timeout.0 + std::time::Duration::from_secs(1);
        Attempt {
            deadline,
            ..attempt
        }
    }

    fn obeys_breaker(&self) -> bool {
        self.settings.breaker && self.settings.failure_policy == FailurePolicy::Ignore
    }

    async fn until_deadline(
        self: &Arc<Self>,
        review: &Review,
        payload: Payload,
        room: Room,
        attempt: Attempt,
    ) -> Reply {
        if self.obeys_breaker() {
            let gate = self.breaker.gate();
            if gate == Gate::Trial {
                self.try_in_background(review, payload.clone(), attempt.clone());
            }
            if gate != Gate::Closed {
                return Err(
                    Cause::Breaker.because("not called: it keeps failing, so its breaker is open")
                );
            }
        }
        let (now, deadline) = (Instant::now(), attempt.deadline);
        if deadline <= now {
            return Err(Failure::deadline());
        }
        let timeout = now + self.settings.timeout.0;
        let mut call = Box::pin(self.clone().until_timeout(payload, attempt, timeout));
        if timeout <= deadline {
            return call.await;
        }
        timeout_at(deadline, &mut call).await.unwrap_or_else(|_| {
            // Only its own full timeout shows that a backend hangs, so the call runs on unawaited.
            tokio::spawn(async move {
                call.await.ok();
                drop(room);
            });
            Err(Failure::deadline())
        })
    }

    /// No request waits for a backend that is probably still down. Its verdict goes unused, so it
    /// must have no effects either.
    fn try_in_background(self: &Arc<Self>, review: &Review, payload: Payload, attempt: Attempt) {
        let harmless = match self.settings.side_effects {
            SideEffects::None => Some(payload),
            SideEffects::NoneOnDryRun => (review.as_dry_run().ok())
                .and_then(|review| self.payload(&Arc::new(review)).ok().flatten()),
        };
        if let Some(payload) = harmless {
            let timeout = Instant::now() + self.settings.timeout.0;
            tokio::spawn(
                self.clone()
                    .until_timeout(payload, self.unhurried(attempt), timeout),
            );
        }
    }

    async fn until_timeout(
        self: Arc<Self>,
        payload: Payload,
        mut attempt: Attempt,
        timeout: Instant,
    ) -> Reply {
        attempt.deadline = attempt.deadline.min(timeout);
        let turn = self.limit.enter(attempt.deadline).await?;
        // gRPC ends a call at the deadline it carries, and the breaker must see the full timeout.
        if self.settings.grpc.is_some() && self.obeys_breaker() {
            attempt.deadline = timeout;
        }
        let hurried = attempt.deadline < timeout;
        let reply = match timeout_at(timeout, self.send(&payload, &attempt)).await {
            Ok(Err(failure)) if failure.cause == Cause::Deadline && !hurried => {
                Err(Failure::timeout(self.settings.timeout.0))
            }
            Ok(reply) => reply.map(Arc::new),
            Err(_) => Err(Failure::timeout(self.settings.timeout.0)),
        };
        // A bad reply or a shortened wait may be one tenant's doing, and must not switch a policy off.
        match reply.as_ref().map_err(|failure| failure.cause) {
            Err(Cause::Timeout) if turn.waited => {}
            Err(Cause::Deadline) => {}
            Err(Cause::Connection | Cause::Timeout) => self.breaker.failed(),
            _ => self.breaker.answered(),
        }
        reply
    }

    async fn send(&self, payload: &Payload, attempt: &Attempt) -> Result<Verdict, Failure> {
        let mut may_retry = self.settings.retry && self.settings.side_effects == SideEffects::None;
        loop {
            match self.client.send(payload, attempt).await {
                Err(failure) if failure.cause == Cause::Connection && may_retry => {
                    may_retry = false
                }
                outcome => return outcome,
            }
        }
    }
}
