//! From a review to a decision.
//!
//! Each action is routed and called by itself, with its own memory and deadline, so that `Warn`
//! and `Audit` can't hold up or starve `Deny`.

mod confined;
mod derived;
mod excusing;
mod existing;
mod fan_out;
mod mutate;
mod patching;
mod run;
mod shadows;
mod template;
mod waivers;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use admission_gateway_backends::{Review, Verdict};
use admission_gateway_config::Action;
use futures_util::future::join;
use http::HeaderMap;
use tokio::time::Instant;

use self::fan_out::{Versions, call_all, enforce_and_warn};
use self::run::Run;
use super::aggregate;
use super::decision::{Comparison, Decision, Origin};
use super::memory::{MemoryPermit, ReviewMemory};
use super::namespaces::NamespaceSource;
use super::plan::Selection;
use super::routing::Stage;
use super::snapshot::Snapshot;
use super::timeouts::LONGEST_TIMEOUT;
use super::workloads::StoredWorkloads;
use crate::record::{BackendId, Override, Owner, Phase};

/// A review and the circumstances of its arrival.
pub(crate) struct Question {
    pub(crate) origin: Origin,
    pub(crate) phase: Phase,
    pub(crate) selection: Selection,
    pub(crate) review: Arc<Review>,
    /// For the review's body, if it came over the network.
    pub(crate) body_memory: Option<MemoryPermit>,
    pub(crate) namespaces: NamespaceSource,
    pub(crate) arrived: Instant,
    /// The time of day at its arrival. The engine reads no other wall clock.
    pub(crate) now: SystemTime,
    /// The API server's `?timeout=`.
    pub(crate) timeout: Duration,
    pub(crate) tracer: Option<Tracer>,
    /// Those that have ended by `now` are ignored.
    pub(crate) overrides: Option<Arc<[Override]>>,
    /// The workloads above the object, if a scan or a log knows them. Otherwise they are read from `stored`.
    pub(crate) owners: Option<Vec<Owner>>,
    /// What a log says of whether the owner's template had each backend's violations.
    pub(crate) were_existing: Vec<(BackendId, bool)>,
    pub(crate) stored: StoredWorkloads,
    /// Verdicts for backends that are not to be called.
    pub(crate) stubs: Option<Arc<HashMap<BackendId, Arc<Verdict>>>>,
}

/// Hears of each call as it starts, and returns the trace headers to send with it.
pub(crate) type Tracer = Box<dyn Fn(&BackendId, Duration) -> HeaderMap + Send + Sync>;

impl Question {
    /// A question from a command: for every validator, with all the time there is.
    pub(crate) fn offline(review: Arc<Review>, namespaces: NamespaceSource) -> Self {
        Self {
            origin: Origin::Command,
            phase: Phase::Validate,
            selection: Selection::Everything,
            review,
            body_memory: None,
            namespaces,
            arrived: Instant::now(),
            now: SystemTime::now(),
            timeout: LONGEST_TIMEOUT,
            tracer: None,
            overrides: None,
            owners: None,
            were_existing: Vec::new(),
            stored: StoredWorkloads::Given(Arc::default()),
            stubs: None,
        }
    }
}

/// A decision whose answer is final, though its `Audit` routes and shadows are still to be called.
pub(crate) struct Answered {
    pub(crate) decision: Decision,
    request: Versions,
    pod: Option<Box<Versions>>,
    run: Run,
}

pub(crate) async fn decide(snapshot: Arc<Snapshot>, mut question: Question) -> Answered {
    let memory = ReviewMemory::new(&snapshot.memory, Action::Deny, question.body_memory.take());
    let run = Run::new(snapshot.clone(), question);
    let Question {
        phase,
        selection,
        review,
        ..
    } = &run.question;
    let mut request = Versions::new((*phase).into(), review.clone(), memory.clone());
    let (mut patch, mut pod) = (None, None);
    let judges_template =
        run.workload.is_some() && run.strictest(Stage::Template) > Some(Action::Audit);
    let mut calls;
    if judges_template {
        let own = async {
            let calls = enforce_and_warn(&run, &mut request).await;
            request.release_enforced_body();
            calls
        };
        let both = join(own, template::judge(&run, memory));
        let (own, (about_template, predicted)) = Box::pin(both).await;
        (calls, pod) = (own, predicted);
        calls.extend(about_template);
    } else {
        drop(memory);
        match phase {
            Phase::Validate => calls = enforce_and_warn(&run, &mut request).await,
            Phase::Mutate => (calls, patch) = Box::pin(mutate::run(&run, &mut request)).await,
        }
    }
    let answer = aggregate::answer(&calls, patch, &snapshot.config.routes);
    let decision = Decision {
        origin: run.question.origin,
        covers_probe: *phase == Phase::Validate && snapshot.plan.covers_probe(*selection),
        snapshot,
        phase: *phase,
        selection: *selection,
        mutated: Some(request.latest())
            .filter(|last| !Arc::ptr_eq(last, review))
            .cloned(),
        namespace: run.namespace(),
        owners: run.owners.get().cloned().unwrap_or_default(),
        arrived: run.question.now,
        elapsed: run.question.arrived.elapsed(),
        review: review.clone(),
        calls,
        answer,
        predicted_pod: run.predicted_pod(&pod),
        shadows: Vec::new(),
    };
    Answered {
        decision,
        request,
        pod,
        run,
    }
}

impl Answered {
    /// Calls the `Audit` routes, and then the shadows.
    pub(crate) async fn complete(mut self) -> Decision {
        if !self.is_complete() {
            Box::pin(self.audit()).await;
            self.decision.shadows = Box::pin(self.compare_shadows()).await;
        }
        self.decision
    }

    /// Whether there is no `Audit` route and no shadow to call.
    pub(crate) fn is_complete(&self) -> bool {
        let run = &self.run;
        let audits_template = run.workload.is_some() && run.has(Stage::Template, Action::Audit);
        !(audits_template || run.has(self.request.stage, Action::Audit) || self.has_shadows())
    }

    pub(crate) fn has_shadows(&self) -> bool {
        self.run.has_shadowed_calls()
    }

    /// This comes after [`Self::audit`], which has moved the review to the memory of `Audit`.
    pub(crate) async fn compare_shadows(&self) -> Vec<Comparison> {
        shadows::compare_all(&self.run, &self.request.memory[0], self.request.is_counted).await
    }

    /// Adds the calls of the `Audit` routes to the decision.
    pub(crate) async fn audit(&mut self) {
        let (run, calls) = (&self.run, &mut self.decision.calls);
        let deadline = Instant::now() + 2 * LONGEST_TIMEOUT;
        let memory = self.request.move_to(run, Action::Audit).await;
        if run.workload.is_some() && !run.template_was_read() {
            let about_template;
            (about_template, self.pod) = template::judge(run, memory.clone()).await;
            calls.extend(about_template);
        }
        let about_pod = async {
            let Some(pod) = &mut self.pod else {
                return Vec::new();
            };
            let memory = pod.move_to(run, Action::Audit).await;
            call_all(run, pod, &memory, deadline).await
        };
        let (own, about_pod) =
            join(call_all(run, &self.request, &memory, deadline), about_pod).await;
        calls.extend(own.into_iter().chain(about_pod));
        self.decision.owners = run.owners.get().cloned().unwrap_or_default();
        self.decision.predicted_pod = run.predicted_pod(&self.pod);
        self.decision.namespace = self.decision.namespace.take().or_else(|| run.namespace());
    }
}

#[cfg(test)]
mod tests;
