//! The engine: from a review to a decision. `serve`, `review` and `replay` all run it.

mod audit;
mod mutate;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use admission_gateway_backends::{Attempt, Review};
use admission_gateway_config::Action;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::Instant;

use self::audit::Audit;
use crate::aggregate;
use crate::call::{CacheUse, Call, Phase};
use crate::decision::Decision;
use crate::registration::Selection;
use crate::routing::{NamespaceLabels, Reached, Subject};
use crate::snapshot::Snapshot;
use crate::telemetry::Trace;
use crate::timeouts::{DEADLINE_MARGIN, LONGEST_TIMEOUT};

/// A review and the circumstances of its arrival.
pub(crate) struct Question<'a> {
    pub(crate) phase: Phase,
    pub(crate) selection: Selection,
    pub(crate) review: Arc<Review>,
    pub(crate) namespace_labels: NamespaceLabels<'a>,
    pub(crate) arrived: Instant,
    /// The API server's `?timeout=`.
    pub(crate) timeout: Duration,
    pub(crate) trace: Trace,
}

impl<'a> Question<'a> {
    /// A question from a command: for every backend of the phase, with all the time there is.
    pub(crate) fn offline(phase: Phase, review: Arc<Review>, labels: NamespaceLabels<'a>) -> Self {
        Self {
            phase,
            selection: Selection::Everything,
            review,
            namespace_labels: labels,
            arrived: Instant::now(),
            timeout: LONGEST_TIMEOUT,
            trace: Trace::default(),
        }
    }

    fn deadline(&self) -> Instant {
        self.arrived
            + self
                .timeout
                .saturating_sub(DEADLINE_MARGIN)
                .max(self.timeout / 2)
    }
}

/// A decision whose answer is final, though its `Audit` calls are still to be made.
pub(crate) struct Answered {
    pub(crate) decision: Decision,
    audits: Vec<Audit>,
    run: Run,
}

impl Answered {
    pub(crate) fn awaits_audits(&self) -> bool {
        !self.audits.is_empty()
    }

    /// Makes the `Audit` calls, if there are any.
    pub(crate) async fn complete(self) -> Decision {
        let Self {
            mut decision,
            audits,
            run,
        } = self;
        if !audits.is_empty() {
            let calls = audits.into_iter().map(|audit| audit.call(&run));
            decision.calls.extend(Box::pin(in_parallel(calls)).await);
        }
        run.trace.finish(&decision);
        decision
    }
}

pub(crate) async fn decide(snapshot: Arc<Snapshot>, question: Question<'_>) -> Answered {
    let deadline = question.deadline();
    let Question {
        phase,
        selection,
        review,
        arrived,
        trace,
        ..
    } = question;
    let mut subject = Subject::new(review.clone(), question.namespace_labels, deadline);
    let run = Run {
        snapshot: snapshot.clone(),
        phase,
        selection,
        arrived,
        trace,
    };
    let mut audits = Vec::new();
    let (calls, patch) = match phase {
        Phase::Validate => (validate(&run, &mut subject, &mut audits).await, None),
        Phase::Mutate => Box::pin(mutate::chain(&run, &mut subject, &mut audits)).await,
    };
    let answer = aggregate::answer(&calls, patch);
    let elapsed = arrived.elapsed();
    let decision = Decision {
        covers_probe: phase == Phase::Validate && snapshot.plan.covers_probe(selection),
        snapshot,
        phase,
        selection,
        mutated: (!Arc::ptr_eq(&review, &subject.review)).then(|| subject.review.clone()),
        namespace_labels: subject.known_namespace_labels(),
        arrived: SystemTime::now() - elapsed,
        elapsed,
        review,
        calls,
        answer,
    };
    Answered {
        decision,
        audits,
        run,
    }
}

async fn validate(run: &Run, subject: &mut Subject<'_>, audits: &mut Vec<Audit>) -> Vec<Call> {
    let mut reached = run.reach(subject).await;
    subject.finish_matching();
    let deferred = reached.extract_if(.., |one| one.action == Action::Audit);
    audits.extend(deferred.map(|one| Audit::new(one, &subject.review)));
    let call = |one| run.call(one, &subject.review, subject.deadline);
    in_parallel(reached.into_iter().map(call)).await
}

/// The calls come back in configuration order.
async fn in_parallel(mut calls: impl ExactSizeIterator<Item: Future<Output = Call>>) -> Vec<Call> {
    if calls.len() == 1
        && let Some(only) = calls.next()
    {
        return vec![only.await];
    }
    let mut made: Vec<Call> = calls.collect::<FuturesUnordered<_>>().collect().await;
    made.sort_unstable_by_key(|call| call.position);
    made
}

/// What all calls of one review share.
struct Run {
    snapshot: Arc<Snapshot>,
    phase: Phase,
    selection: Selection,
    arrived: Instant,
    trace: Trace,
}

impl Run {
    /// The backends that the subject reaches and that are this entry's to call.
    async fn reach(&self, subject: &Subject<'_>) -> Vec<Reached> {
        let Snapshot { router, plan, .. } = &*self.snapshot;
        let mut reached = router.reach(self.phase, subject).await;
        reached.retain(|one| plan.selects(self.selection, one.backend, one.action));
        reached
    }

    async fn call(&self, reached: Reached, review: &Arc<Review>, deadline: Instant) -> Call {
        let caller = &self.snapshot.callers[reached.backend];
        let started = self.arrived.elapsed();
        let span = self.trace.call(&caller.name);
        let (result, cache) = match reached.obstacle {
            Some(failure) => (Err(failure), CacheUse::Off),
            None => {
                caller
                    .call(
                        review,
                        Attempt {
                            deadline,
                            headers: span.headers(),
                        },
                    )
                    .await
            }
        };
        let call = Call {
            backend: caller.name.clone(),
            position: reached.backend,
            routes: reached.routes,
            action: reached.action,
            failure_policy: caller.settings.failure_policy,
            result,
            changes_object: false,
            cache,
            started,
            elapsed: self.arrived.elapsed().saturating_sub(started),
        };
        span.finish(&call);
        call
    }
}
