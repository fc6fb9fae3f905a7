//! The path of one backend's calls: view, breaker, cache, concurrency limit, attempts.

mod attempts;
mod breaker;
mod built_in;
mod cache;
mod canary;
mod cel_policy;
#[cfg(test)]
pub(crate) mod fake;
mod limit;
pub(crate) mod view;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use admission_gateway_backends::{Cause, Client, Failure, Payload, Review, Verdict};
use admission_gateway_config::{Action, Backend, Fault, SideEffects};
use http::HeaderMap;
use tokio::time::{Instant, timeout_at};

use self::attempts::{Sender, Transport};
use self::breaker::Breaker;
use self::built_in::BuiltIn;
use self::cache::{Cache, Lookup};
pub(crate) use self::cel_policy::{CelPolicy, NamespaceInput, compile_all};
use self::limit::Limit;
use self::view::View;
use crate::engine::failures;
use crate::engine::memory::{self, Memory, MemoryPermit, ReviewMemory};
use crate::engine::objects::Objects;
use crate::engine::timeouts::LONGEST_TIMEOUT;
use crate::record::{BackendId, BackendLoad, CacheUse};

pub(crate) type CallResult = Result<Arc<Verdict>, Failure>;

/// One backend with everything that outlives a request, and a reload that leaves it unchanged.
pub(crate) struct Caller {
    pub(crate) name: BackendId,
    pub(crate) settings: Arc<Backend>,
    kind: Kind,
    view: View,
    cache: Option<Cache>,
    memory: Arc<Memory>,
}

enum Kind {
    Remote(Box<Remote>),
    BuiltIn(BuiltIn),
}

struct Remote {
    sender: Arc<Sender>,
    breaker: Breaker,
    limit: Limit,
}

/// What a call needs to know of its review.
#[derive(Clone)]
pub(crate) struct CallContext {
    pub(crate) deadline: Instant,
    /// The trace context.
    pub(crate) headers: HeaderMap,
    pub(crate) action: Action,
    pub(crate) memory: ReviewMemory,
    /// Whether some route enforces this backend, so that advisory calls must leave it room.
    pub(crate) backend_is_enforced: bool,
    /// These two are for a `cel` backend.
    pub(crate) objects: Option<Arc<Objects>>,
    pub(crate) namespace: NamespaceInput,
}

/// A payload, and the memory of its view if it has one.
struct Prepared(Payload, Option<MemoryPermit>);

impl Caller {
    pub(crate) fn new(settings: &Backend, memory: &Arc<Memory>) -> Result<Self, Fault> {
        let settings = Arc::new(settings.clone());
        let kind = match BuiltIn::of(&settings)? {
            Some(built_in) => Kind::BuiltIn(built_in),
            None => Remote::over(Box::new(Client::new(&settings)?), &settings),
        };
        Ok(Self::of_kind(kind, settings, memory))
    }

    fn of_kind(kind: Kind, settings: Arc<Backend>, memory: &Arc<Memory>) -> Self {
        Self {
            name: settings.name.as_str().into(),
            cache: settings.cache.as_ref().map(Cache::new),
            memory: memory.clone(),
            view: View::new(&settings.view),
            kind,
            settings,
        }
    }

    pub(crate) fn cel_policy(&self) -> Option<&CelPolicy> {
        match &self.kind {
            Kind::BuiltIn(BuiltIn::Cel(policy)) => Some(policy),
            _ => None,
        }
    }

    pub(crate) fn load(&self) -> BackendLoad {
        let cache_bytes = self.cache.as_ref().map_or(0, Cache::bytes);
        let Kind::Remote(remote) = &self.kind else {
            return BackendLoad {
                cache_bytes,
                ..BackendLoad::default()
            };
        };
        BackendLoad {
            breaker_open: remote.breaker.is_open(),
            recovered: remote.breaker.recovered(),
            in_flight: remote.limit.in_flight() as u64,
            waiting: remote.limit.waiting() as u64,
            cache_bytes,
            hedges_sent: remote.sender.hedges_sent.load(Relaxed),
            hedges_over_budget: remote.sender.hedges_over_budget.load(Relaxed),
        }
    }

    /// For a call that is no part of a review.
    pub(crate) fn context(&self, action: Action, deadline: Instant) -> CallContext {
        CallContext {
            deadline,
            action,
            headers: HeaderMap::new(),
            memory: ReviewMemory::new(&self.memory, action, None),
            backend_is_enforced: true,
            objects: None,
            namespace: NamespaceInput::default(),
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
        let cache = self.cache.as_ref().and_then(|cache| {
            let NamespaceInput { name, object } = &context.namespace;
            let beside = [name.as_bytes(), object.as_deref().unwrap_or_default()];
            Some((cache, prepared.0.digest(&beside.concat())?))
        });
        if let Some(verdict) = cache.and_then(|(cache, key)| cache.get(&key)) {
            return (Ok(verdict), CacheUse::Hit);
        }
        if let Some(breaker) = self.open_breaker(&context) {
            if breaker.is_trial_due() {
                self.try_in_background(review);
            }
            return (Err(breaker::skipped()), CacheUse::Off);
        }
        let Some((cache, key)) = cache else {
            return (self.send(prepared, &context).await, CacheUse::Off);
        };
        let (flight, used) = match cache.join_flight(key, context.action) {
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
        let shown = self
            .view
            .of(review)
            .map_err(|error| Cause::Request.because(error))?;
        match &self.kind {
            Kind::Remote(remote) => remote.sender.transport.prepare(shown),
            Kind::BuiltIn(_) => Ok(Some(shown.into())),
        }
    }

    /// The breaker, if it keeps this call from being made.
    fn open_breaker(&self, context: &CallContext) -> Option<&Breaker> {
        let Kind::Remote(remote) = &self.kind else {
            return None;
        };
        (remote.breaker.is_open() && failures::obeys_breaker(context.action, &self.settings))
            .then_some(&remote.breaker)
    }

    /// A call that the gateway had to give up would have failed anyway if the backend is down.
    fn unless_down(&self, failure: Failure, context: &CallContext) -> Failure {
        self.open_breaker(context)
            .map_or(failure, |_| breaker::skipped())
    }

    /// Waits for a turn and makes the call, unless the deadline comes or the call has to give way.
    async fn send(&self, Prepared(payload, view): Prepared, context: &CallContext) -> CallResult {
        let now = Instant::now();
        if context.deadline <= now {
            return Err(Failure::deadline());
        }
        let admitted = context.memory.admit_call()?;
        let Remote {
            sender,
            breaker,
            limit,
        } = match &self.kind {
            Kind::Remote(remote) => &**remote,
            Kind::BuiltIn(built_in) => {
                let deadline = context.deadline.min(now + self.settings.timeout.0);
                return built_in
                    .review(payload.review(), context, deadline)
                    .await
                    .map(Arc::new);
            }
        };
        let may_fail_open = failures::obeys_breaker(context.action, &self.settings);
        let crowded = || {
            if may_fail_open {
                breaker.suspect();
            }
        };
        let mut queued = false;
        let call = async {
            let waiting = || {
                queued = true;
                crowded();
            };
            let _turn = limit.enter(context, waiting).await;
            let waited_for_backend = std::mem::replace(&mut queued, true);
            let _connection = context.memory.turn_for_call(context.deadline).await?;
            queued = waited_for_backend;
            let watched = breaker.watch();
            let outcome = sender.send(&payload, Some(context)).await;
            watched.finish(outcome.as_ref().err().map(|error| error.class));
            outcome.map(Arc::new).map_err(|error| error.failure)
        };
        let permits = view.iter().chain(&admitted);
        let held = context.memory.body_bytes() + permits.map(MemoryPermit::bytes).sum::<usize>();
        let gave_way = tokio::select! {
            biased;
            reply = call => return reply,
            gave_way = limit.deadline_or_shortage(now, held, context, crowded) => gave_way,
        };
        let failure = match (gave_way, queued) {
            (true, _) => memory::shortage(),
            (false, true) => limit.overload(),
            (false, false) => Failure::deadline(),
        };
        Err(self.unless_down(failure, context))
    }

    /// A backend might hang on the canary alone, so real reviews get to close the breaker too.
    /// Their verdicts go unused, so they must have no effects either.
    fn try_in_background(self: &Arc<Self>, review: &Arc<Review>) {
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

impl Remote {
    fn over(transport: Box<dyn Transport>, settings: &Arc<Backend>) -> Kind {
        let canary =
            canary::review().and_then(|review| View::new(&settings.view).of(&Arc::new(review)));
        let canary = canary.ok().filter(|_| settings.breaker);
        let canary = canary.and_then(|review| transport.prepare(review).ok().flatten());
        let sender = Arc::new(Sender::new(settings.clone(), transport));
        Kind::Remote(Box::new(Self {
            breaker: Breaker::new(sender.clone(), canary),
            limit: Limit::new(settings.max_concurrency as usize),
            sender,
        }))
    }
}

#[cfg(test)]
mod tests;
