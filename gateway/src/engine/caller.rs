//! The path of one backend's calls: view, breaker, cache, concurrency limit, attempts.

mod attempts;
mod breaker;
mod cache;
mod cel;
#[cfg(test)]
pub(crate) mod fake;
mod limit;
mod probe;
pub(crate) mod view;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use admission_gateway_backends::{Cause, Client, Failure, Payload, Review, Verdict};
use admission_gateway_config::{Action, Backend, Fault, SideEffects};
use http::HeaderMap;
use tokio::time::{Instant, timeout_at};

use self::attempts::{Sender, Transport};
use self::breaker::Breaker;
use self::cache::{Cache, Lookup};
pub(crate) use self::cel::CelPolicy;
use self::limit::Limit;
use self::view::View;
use crate::engine::decision::{BackendId, CacheUse};
use crate::engine::failures;
use crate::engine::memory::{self, Memory, MemoryPermit, ReviewMemory};
use crate::engine::timeouts::LONGEST_TIMEOUT;

pub(crate) type CallResult = Result<Arc<Verdict>, Failure>;

/// One backend with everything that outlives a request, and a reload that leaves it unchanged.
pub(crate) struct Caller {
    pub(crate) name: BackendId,
    pub(crate) settings: Arc<Backend>,
    sender: Arc<Sender>,
    /// Takes the place of the sender for a `cel` backend.
    cel: Option<Arc<CelPolicy>>,
    view: View,
    cache: Option<Cache>,
    breaker: Breaker,
    limit: Limit,
    memory: Arc<Memory>,
}

/// What a call needs to know of its review.
#[derive(Clone)]
pub(crate) struct CallContext {
    pub(crate) deadline: Instant,
    /// The trace context.
    pub(crate) headers: HeaderMap,
    /// It also tells the call's action.
    pub(crate) memory: ReviewMemory,
    /// Whether some route enforces this backend, so that advisory calls must leave it room.
    pub(crate) backend_is_enforced: bool,
}

/// How a backend is doing just now.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CallerState {
    pub(crate) breaker_open: bool,
    pub(crate) in_flight: usize,
    pub(crate) waiting: usize,
    pub(crate) cache_bytes: u64,
    pub(crate) hedges_sent: u64,
    pub(crate) hedges_over_budget: u64,
}

/// A payload, and the memory of its view if it has one.
struct Prepared(Payload, Option<MemoryPermit>);

impl Caller {
    pub(crate) fn new(settings: &Backend, memory: &Arc<Memory>) -> Result<Self, Fault> {
        let client = Box::new(Client::new(settings)?);
        let cel = settings.cel.as_ref().map(CelPolicy::compile).transpose();
        Ok(Self {
            cel: cel
                .map_err(|mut faults| faults.swap_remove(0))?
                .map(Arc::new),
            ..Self::with_transport(settings, memory, client)
        })
    }

    fn with_transport(
        settings: &Backend,
        memory: &Arc<Memory>,
        transport: Box<dyn Transport>,
    ) -> Self {
        let settings = Arc::new(settings.clone());
        let view = View::new(&settings.view);
        let probe = probe::review().and_then(|review| view.of(&Arc::new(review)));
        let probe = probe
            .ok()
            .filter(|_| settings.breaker && settings.connection().is_some());
        let probe = probe.and_then(|review| transport.prepare(review).ok().flatten());
        let sender = Arc::new(Sender::new(settings.clone(), transport));
        Self {
            name: settings.name.as_str().into(),
            breaker: Breaker::new(sender.clone(), probe),
            cache: settings.cache.as_ref().map(Cache::new),
            limit: Limit::new(settings.max_concurrency as usize),
            memory: memory.clone(),
            sender,
            cel: None,
            view,
            settings,
        }
    }

    pub(crate) fn state(&self) -> CallerState {
        CallerState {
            breaker_open: self.breaker.is_open(),
            in_flight: self.limit.in_flight(),
            waiting: self.limit.waiting(),
            cache_bytes: self.cache.as_ref().map_or(0, Cache::bytes),
            hedges_sent: self.sender.hedges_sent.load(Relaxed),
            hedges_over_budget: self.sender.hedges_over_budget.load(Relaxed),
        }
    }

    /// For a call that is no part of a review.
    pub(crate) fn context(&self, action: Action, deadline: Instant) -> CallContext {
        CallContext {
            deadline,
            headers: HeaderMap::new(),
            memory: ReviewMemory::new(&self.memory, action, None),
            backend_is_enforced: true,
        }
    }

    /// Returns by the context's deadline.
    pub(crate) async fn call(
        self: &Arc<Self>,
        review: &Arc<Review>,
        context: CallContext,
    ) -> (CallResult, CacheUse) {
        let prepared = match self.prepare(review, &context).await {
            Ok(Some(prepared)) => prepared,
            Ok(None) => return (Ok(Arc::default()), CacheUse::Off),
            Err(failure) => return (Err(failure), CacheUse::Off),
        };
        let cache = (self.cache.as_ref()).map(|cache| (cache, prepared.0.digest()));
        if let Some(verdict) = cache.and_then(|(cache, key)| cache.get(&key)) {
            return (Ok(verdict), CacheUse::Hit);
        }
        if self.is_skipped(&context) {
            self.try_in_background(review);
            return (Err(breaker::skipped()), CacheUse::Off);
        }
        let Some((cache, key)) = cache else {
            return (self.send(prepared, &context).await, CacheUse::Off);
        };
        let (flight, used) = match cache.join_flight(key, context.memory.action()) {
            Lookup::Hit(verdict) => return (Ok(verdict), CacheUse::Hit),
            Lookup::InFlight(flight) => (flight, CacheUse::Shared),
            Lookup::Miss(flight, filler) => {
                // Others may wait for it with later deadlines, so it runs to its own timeout.
                let context = CallContext {
                    deadline: context.deadline + LONGEST_TIMEOUT,
                    ..context.clone()
                };
                let caller = self.clone();
                tokio::spawn(async move { filler.fill(caller.send(prepared, &context).await) });
                (flight, CacheUse::Miss)
            }
        };
        let reply = timeout_at(context.deadline, flight.reply()).await;
        let late = |_| Err(self.unless_down(Failure::deadline(), &context));
        (reply.unwrap_or_else(late), used)
    }

    /// `None` if the backend's protocol has nothing to ask about this review.
    async fn prepare(
        &self,
        review: &Arc<Review>,
        CallContext {
            memory, deadline, ..
        }: &CallContext,
    ) -> Result<Option<Prepared>, Failure> {
        let mut permit = None;
        if let Some(bytes) = self.view.memory_needed(review) {
            permit = Some(memory.reserve(bytes, *deadline).await?);
        }
        Ok(self.payload(review)?.map(|payload| {
            let permit = permit.map(|permit| memory.shrink(permit, payload.size()));
            Prepared(payload, permit)
        }))
    }

    fn payload(&self, review: &Arc<Review>) -> Result<Option<Payload>, Failure> {
        let shown = self.view.of(review);
        (self.sender.transport).prepare(shown.map_err(|error| Cause::Request.because(error))?)
    }

    fn is_skipped(&self, context: &CallContext) -> bool {
        self.breaker.is_open() && failures::obeys_breaker(context.memory.action(), &self.settings)
    }

    /// A call that the gateway had to give up would have failed anyway if the backend is down.
    fn unless_down(&self, failure: Failure, context: &CallContext) -> Failure {
        if self.is_skipped(context) {
            breaker::skipped()
        } else {
            failure
        }
    }

    /// Waits for a turn and makes the call, unless the deadline comes or the call has to give way.
    async fn send(&self, Prepared(payload, view): Prepared, context: &CallContext) -> CallResult {
        if context.deadline <= Instant::now() {
            return Err(Failure::deadline());
        }
        let admitted = context.memory.admit_call()?;
        if let Some(policy) = &self.cel {
            let deadline = context
                .deadline
                .min(Instant::now() + self.settings.timeout.0);
            return Box::pin(policy.review(payload.review(), context, deadline))
                .await
                .map(Arc::new);
        }
        let may_fail_open = failures::obeys_breaker(context.memory.action(), &self.settings);
        let crowded = || {
            if may_fail_open {
                self.breaker.suspect();
            }
        };
        let mut queued = false;
        let call = async {
            let waiting = || {
                queued = true;
                crowded();
            };
            let _turn = self.limit.enter(context, waiting).await;
            let waited_for_backend = std::mem::replace(&mut queued, true);
            let _connection = context.memory.turn_for_call(context.deadline).await?;
            queued = waited_for_backend;
            let watched = self.breaker.watch();
            let outcome = Box::pin(self.sender.send(&payload, Some(context))).await;
            watched.finish(outcome.as_ref().err().map(|error| error.class));
            outcome.map(Arc::new).map_err(|error| error.failure)
        };
        let permits = view.iter().chain(&admitted);
        let held = context.memory.body_bytes() + permits.map(MemoryPermit::bytes).sum::<usize>();
        let gave_way = tokio::select! {
            biased;
            reply = call => return reply,
            gave_way = self.limit.deadline_or_shortage(held, context, crowded) => gave_way,
        };
        let failure = match (gave_way, queued) {
            (true, _) => memory::shortage(),
            (false, true) => self.limit.overload(),
            (false, false) => Failure::deadline(),
        };
        Err(self.unless_down(failure, context))
    }

    /// A backend might hang on the probe alone, so real reviews get to close the breaker too.
    /// Their verdicts go unused, so they must have no effects either.
    fn try_in_background(self: &Arc<Self>, review: &Arc<Review>) {
        if !self.breaker.is_trial_due() {
            return;
        }
        let (caller, mut review) = (self.clone(), review.clone());
        tokio::spawn(async move {
            let _body = caller
                .memory
                .admit(Action::Audit, review.body().len())
                .await?;
            if caller.settings.side_effects != SideEffects::None {
                review = Arc::new(review.as_dry_run().ok()?);
            }
            let context = caller.context(Action::Audit, Instant::now() + LONGEST_TIMEOUT);
            let prepared = caller.prepare(&review, &context).await.ok()??;
            caller.send(prepared, &context).await.ok()
        });
    }
}

#[cfg(test)]
mod tests;
