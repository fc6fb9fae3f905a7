//! The attempts of one call, within the backend's own timeout.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use admission_gateway_backends::{
    Attempt, AttemptError, CallState, Cause, Client, Failure, FailureClass, Payload, Review,
    Verdict,
};
use admission_gateway_config::Backend;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, poll_fn};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use tower::retry::budget::{Budget, TpsBudget};

use super::CallContext;
use crate::engine::failures::{self, Retry};
use crate::engine::memory::{self, MemoryPermit};

/// The timeout is counted in steps, each from the end of the last. So a pause of the gateway's own
/// process costs a call one step at most. After each, a slow call may go to another endpoint too.
const STEPS: u32 = 3;
/// A reply is held as it arrived, decoded, and in the answer or the patched object.
const COPIES_OF_A_REPLY: usize = 3;

/// Retries and hedges together may add a fifth to a backend's calls, and ten a second whatever its load.
fn retry_budget() -> TpsBudget {
    TpsBudget::new(Duration::from_secs(10), 10, 0.2)
}

/// The way to a backend. Tests put a fake in the client's place.
pub(super) trait Transport: Send + Sync {
    fn prepare(&self, review: Arc<Review>) -> Result<Option<Payload>, Failure>;

    fn attempt<'a>(
        &'a self,
        payload: &'a Payload,
        attempt: Attempt,
        call: &'a dyn CallState,
    ) -> BoxFuture<'a, Result<Verdict, AttemptError>>;

    fn endpoints(&self) -> usize;
}

impl Transport for Client {
    fn prepare(&self, review: Arc<Review>) -> Result<Option<Payload>, Failure> {
        Self::prepare(self, review)
    }

    fn attempt<'a>(
        &'a self,
        payload: &'a Payload,
        attempt: Attempt,
        call: &'a dyn CallState,
    ) -> BoxFuture<'a, Result<Verdict, AttemptError>> {
        Box::pin(async move { Self::attempt(self, payload, &attempt, call).await })
    }

    fn endpoints(&self) -> usize {
        Self::endpoints(self)
    }
}

pub(super) struct Sender {
    settings: Arc<Backend>,
    pub(super) transport: Box<dyn Transport>,
    budget: TpsBudget,
    pub(super) hedges_sent: AtomicU64,
    pub(super) hedges_over_budget: AtomicU64,
}

struct State<'a> {
    /// Absent for a canary.
    context: Option<&'a CallContext>,
    tried: Mutex<Vec<SocketAddr>>,
    reply_memory: Mutex<Vec<MemoryPermit>>,
    waited_for_memory: AtomicBool,
}

impl Sender {
    pub(super) fn new(settings: Arc<Backend>, transport: Box<dyn Transport>) -> Self {
        Self {
            settings,
            transport,
            budget: retry_budget(),
            hedges_sent: AtomicU64::new(0),
            hedges_over_budget: AtomicU64::new(0),
        }
    }

    pub(super) async fn send(
        &self,
        payload: &Payload,
        context: Option<&CallContext>,
    ) -> Result<Verdict, AttemptError> {
        self.budget.deposit();
        let state = State {
            context,
            tried: Mutex::default(),
            reply_memory: Mutex::default(),
            waited_for_memory: AtomicBool::new(false),
        };
        match self.first_verdict(payload, &state).await {
            Ok(verdict) => {
                // Attempts may have read replies side by side, and the largest permit covers any.
                let permits = state.reply_memory.into_inner().into_iter();
                if let Some((permit, CallContext { memory, .. })) =
                    permits.max_by_key(MemoryPermit::bytes).zip(context)
                {
                    let copies = 1 + usize::from(!verdict.patch.is_empty());
                    memory.keep(memory.shrink(permit, copies * verdict.size()));
                }
                Ok(verdict)
            }
            // The backend had begun to answer, and it was the gateway that kept it waiting.
            Err(_) if state.waited_for_memory.into_inner() => Err(memory::shortage().into()),
            Err(error) => Err(error),
        }
    }

    async fn first_verdict(
        &self,
        payload: &Payload,
        state: &State<'_>,
    ) -> Result<Verdict, AttemptError> {
        let timeout = self.settings.timeout.0;
        let timed_out = || FailureClass::TimedOut.with(Failure::timeout(timeout));
        let mut step_ends = Instant::now() + timeout / STEPS;
        let (mut steps_left, mut attempts, mut running) = (STEPS - 1, 0, Vec::new());
        let mut wants_another = true;
        let hedge_after = state.context.and(self.settings.hedge_after);
        let mut hedge_at = hedge_after.map(|after| Instant::now() + after.0);
        loop {
            if wants_another {
                attempts += 1;
                let attempt = Attempt {
                    deadline: step_ends + timeout / STEPS * steps_left,
                    headers: (state.context).map_or_else(Default::default, |c| c.headers.clone()),
                };
                running.push(self.transport.attempt(payload, attempt, state));
            }
            let hedge_in_step = hedge_at.filter(|at| *at < step_ends);
            let wake_at = hedge_in_step.unwrap_or(step_ends);
            let ended = timeout_at(wake_at, next_outcome(&mut running)).await;
            let error = match ended {
                Ok(Ok(verdict)) => return Ok(verdict),
                Ok(Err(error)) => error,
                Err(_) if hedge_in_step.is_some() => {
                    hedge_at = None;
                    wants_another = running.len() == 1 && self.may_hedge(state);
                    continue;
                }
                Err(_) if steps_left == 0 => return Err(timed_out()),
                Err(_) => {
                    (steps_left, step_ends) = (steps_left - 1, Instant::now() + timeout / STEPS);
                    wants_another = self.may_retry(FailureClass::TimedOut, attempts, state);
                    continue;
                }
            };
            wants_another = match error.class {
                // gRPC ends an attempt at the deadline that it carries.
                FailureClass::TimedOut if steps_left == 0 => return Err(timed_out()),
                // That came before the last step, so the gateway was paused.
                FailureClass::TimedOut => {
                    (steps_left, step_ends) = (steps_left - 1, Instant::now() + timeout / STEPS);
                    self.may_retry(FailureClass::Broken, 1, state)
                }
                // A reply that was too large to read may be a denial. If another attempt went on
                // to time out, `Ignore` would excuse that.
                FailureClass::BadAnswer if error.failure.cause == Cause::Overload => {
                    return Err(error);
                }
                class => self.may_retry(class, attempts, state),
            };
            if !wants_another && running.is_empty() {
                return Err(error);
            }
        }
    }

    fn may_hedge(&self, state: &State<'_>) -> bool {
        if state.waited_for_memory.load(Relaxed) {
            return false;
        }
        let within_budget = self.budget.withdraw();
        match within_budget {
            true => self.hedges_sent.fetch_add(1, Relaxed),
            false => self.hedges_over_budget.fetch_add(1, Relaxed),
        };
        within_budget
    }

    fn may_retry(&self, class: FailureClass, attempts: usize, state: &State<'_>) -> bool {
        let endpoints = self.transport.endpoints();
        match failures::retry(class, &self.settings, attempts, endpoints) {
            Retry::No => false,
            Retry::Always => true,
            Retry::WithinBudget if state.waited_for_memory.load(Relaxed) => false,
            Retry::WithinBudget => state.context.is_none() || self.budget.withdraw(),
        }
    }
}

/// Removes the first attempt to end. There is nearly always just one.
async fn next_outcome<T>(running: &mut Vec<BoxFuture<'_, T>>) -> T {
    poll_fn(|cx| {
        for index in 0..running.len() {
            if let ready @ std::task::Poll::Ready(_) = running[index].poll_unpin(cx) {
                drop(running.swap_remove(index));
                return ready;
            }
        }
        std::task::Poll::Pending
    })
    .await
}

impl CallState for State<'_> {
    fn tried(&self) -> &Mutex<Vec<SocketAddr>> {
        &self.tried
    }

    fn reserve_reply(&self, bytes: usize) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async move {
            // A canary has its answer, whatever the rest of it says.
            let CallContext {
                memory, deadline, ..
            } = self.context.ok_or_else(memory::shortage)?;
            let bytes = COPIES_OF_A_REPLY * bytes;
            let permit = match memory.try_reserve(bytes) {
                Some(permit) => permit,
                None => {
                    self.waited_for_memory.store(true, Relaxed);
                    memory.reserve(bytes, *deadline).await?
                }
            };
            self.reply_memory.lock().push(permit);
            Ok(())
        })
    }
}
