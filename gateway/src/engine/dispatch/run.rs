//! What all calls of one review share, and how one of them is routed and made.

use std::sync::{Arc, OnceLock};

use admission_gateway_backends::{Cause, Failure, Review};
use admission_gateway_config::{Action, FailurePolicy, NamespaceNeed};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, SetOnce};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Question;
use super::fan_out::Versions;
use crate::engine::caller::{CallContext, CelPolicy, NamespaceInput};
use crate::engine::decision::{Call, Origin, Waiver};
use crate::engine::failures::fails_closed;
use crate::engine::memory::ReviewMemory;
use crate::engine::namespaces::Namespace;
use crate::engine::plan::Selection;
use crate::engine::routing::{ACTIONS, Reached, Stage, Subject};
use crate::engine::snapshot::Snapshot;
use crate::engine::timeouts::Deadlines;
use crate::engine::workloads::{Claim, WorkloadKind};
use crate::record::{CacheUse, Owner, Phase};

pub(super) struct Run {
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) question: Question,
    pub(super) deadlines: Deadlines,
    /// The kind of the written object, if this entry is to judge its Pod template.
    pub(super) workload: Option<WorkloadKind>,
    /// Whether the write changes the template, once that has been read.
    pub(super) changes_template: OnceLock<bool>,
    pub(super) unreadable_template: OnceLock<Failure>,
    /// The Pod of the template that is stored, once a call has needed it. Each [`Action`] has its
    /// own, since `Warn` may fail to get one where `Deny` would not.
    pub(super) stored_pods: [OnceCell<Option<Arc<Review>>>; 3],
    /// The calls to backends that have shadows, and what each was asked about.
    pub(super) shadowed: Mutex<Vec<(Call, Arc<Review>)>>,
    /// Set once some call refuses the request.
    pub(super) refused: SetOnce<()>,
    /// What the request says of its workload, once an objection has needed that.
    pub(super) claim: OnceLock<Option<Claim>>,
    /// What came of checking that, for the record.
    pub(super) owners: OnceLock<Vec<Owner>>,
    looked_up_namespace: OnceLock<Arc<Namespace>>,
}

impl Run {
    pub(super) fn new(snapshot: Arc<Snapshot>, question: Question) -> Self {
        let Snapshot { plan, config, .. } = &*snapshot;
        let needed = plan.time_needed(question.phase, question.selection);
        let judges_templates = question.phase == Phase::Validate
            && question.origin != Origin::Scan
            && ACTIONS
                .into_iter()
                .any(|action| plan.has_action(Stage::Template, question.selection, action));
        Self {
            deadlines: Deadlines::new(question.arrived, question.timeout, needed),
            workload: judges_templates
                .then(|| WorkloadKind::written_by(config, &question.review))
                .flatten(),
            changes_template: OnceLock::new(),
            unreadable_template: OnceLock::new(),
            stored_pods: Default::default(),
            shadowed: Mutex::default(),
            refused: SetOnce::new(),
            claim: OnceLock::new(),
            owners: OnceLock::new(),
            looked_up_namespace: OnceLock::new(),
            snapshot,
            question,
        }
    }

    pub(super) fn namespace(&self) -> Option<Arc<Namespace>> {
        let Question {
            namespaces, review, ..
        } = &self.question;
        (self.looked_up_namespace.get().cloned()).or_else(|| namespaces.cached(&review.namespace))
    }

    async fn namespace_input(
        &self,
        policy: &CelPolicy,
        review: &Review,
        deadline: Instant,
    ) -> Result<NamespaceInput, Failure> {
        let (name, mut input) = (&review.namespace, NamespaceInput::default());
        if policy.per_namespace {
            input.name.clone_from(name);
        }
        if policy.namespace_need > NamespaceNeed::Nothing
            && !name.is_empty()
            && !review.is_namespace()
        {
            let namespace = Box::pin(self.question.namespaces.of(name, deadline)).await?;
            input.object = Some(namespace.object(name, policy.namespace_need)?);
            self.looked_up_namespace.set(namespace).ok();
        }
        Ok(input)
    }

    pub(super) fn predicted_pod(&self, pod: &Option<Box<Versions>>) -> Option<Arc<Review>> {
        let pod = pod
            .as_ref()
            .filter(|_| self.unreadable_template.get().is_none());
        pod.map(|pod| pod.latest().clone())
    }

    pub(super) fn template_was_read(&self) -> bool {
        self.changes_template.get().is_some()
    }

    pub(super) fn has_shadowed_calls(&self) -> bool {
        !self.shadowed.lock().is_empty()
    }

    /// Mutators that are called from a validating entry only predict a Pod.
    pub(super) fn only_predicts(&self, stage: Stage) -> bool {
        stage == Stage::Mutate && self.question.phase == Phase::Validate
    }

    fn selection(&self, stage: Stage) -> Selection {
        if self.only_predicts(stage) {
            Selection::Everything
        } else {
            self.question.selection
        }
    }

    /// Whether there may be calls under this action.
    pub(super) fn has(&self, stage: Stage, action: Action) -> bool {
        let planned = |action| {
            self.snapshot
                .plan
                .has_action(stage, self.selection(stage), action)
        };
        let is_lowered_to = || {
            self.caps(stage, None).any(|(cap, _)| cap == action)
                && ACTIONS
                    .into_iter()
                    .any(|stricter| stricter > action && planned(stricter))
        };
        self.question.origin != Origin::Probe && (planned(action) || is_lowered_to())
    }

    pub(super) fn strictest(&self, stage: Stage) -> Option<Action> {
        ACTIONS.into_iter().rfind(|&action| self.has(stage, action))
    }

    /// The wanted backends that the review reaches through this entry, under the memory's action.
    /// A prediction is made by the enforced mutators, whatever its memory.
    pub(super) async fn reach(
        &self,
        stage: Stage,
        review: &Arc<Review>,
        memory: &ReviewMemory,
        deadline: Instant,
        wanted: impl Fn(usize) -> bool,
    ) -> Vec<Reached> {
        let action = if self.only_predicts(stage) {
            Action::Deny
        } else {
            memory.action()
        };
        let mut reached = Vec::new();
        if !self.has(stage, action) {
            return reached;
        }
        let (Snapshot { router, plan, .. }, selection) = (&*self.snapshot, self.selection(stage));
        let subject = Subject::new(review.clone(), &self.question.namespaces, memory, deadline);
        let cap = |backend| self.caps(stage, Some(backend)).min_by_key(|(cap, _)| *cap);
        let is_capped = self.caps(stage, None).next().is_some();
        for routed in ACTIONS
            .into_iter()
            .filter(|&routed| routed == action || routed > action && is_capped)
        {
            let is_ours = |backend| {
                wanted(backend)
                    && plan.selects(stage, selection, backend, routed)
                    && cap(backend).map_or(routed, |(cap, _)| cap.min(routed)) == action
            };
            let mut found = match self
                .unreadable_template
                .get()
                .filter(|_| stage == Stage::Template)
            {
                Some(failure) => router.obstruct_templates(routed, review, failure, is_ours),
                None => router.reach(stage, routed, &subject, is_ours).await,
            };
            for one in found.iter_mut().filter(|_| is_capped) {
                let waiver = cap(one.backend).map(|(_, waiver)| waiver);
                one.waiver = waiver.filter(|waiver| routed > action || *waiver == Waiver::Off);
                one.action = action;
            }
            reached.append(&mut found);
        }
        for one in &mut reached {
            // A team pays for its own values, and its slow calls must not keep the admin's memory taken.
            let caller = &self.snapshot.callers[one.backend];
            let shares = caller.cel_policy().is_some() && caller.settings.team.is_none();
            one.objects = shares.then(|| subject.objects().clone());
        }
        if let Some(namespace) = subject.looked_up_namespace() {
            self.looked_up_namespace.set(namespace).ok();
        }
        reached
    }

    /// Makes the call, and takes no exception into account.
    pub(super) async fn ask(
        &self,
        reached: Reached,
        review: &Arc<Review>,
        memory: &ReviewMemory,
        deadline: Instant,
    ) -> Call {
        let Question {
            arrived,
            tracer,
            stubs,
            ..
        } = &self.question;
        let (caller, started) = (&self.snapshot.callers[reached.backend], arrived.elapsed());
        let stub = stubs.as_ref().and_then(|stubs| stubs.get(&caller.name));
        let (result, cache) = match (reached.obstacle, stub) {
            _ if reached.waiver == Some(Waiver::Off) => (Ok(Arc::default()), CacheUse::Off),
            (Some(failure), _) => (Err(failure), CacheUse::Off),
            (None, Some(verdict)) => (Ok(verdict.clone()), CacheUse::Off),
            (None, None) => {
                let enforced = reached.action == Action::Deny;
                let headers = tracer
                    .as_ref()
                    .map(|start_call| start_call(&caller.name, started));
                let mut context = CallContext {
                    deadline,
                    action: memory.action(),
                    headers: headers.unwrap_or_default(),
                    memory: memory.clone(),
                    backend_is_enforced: self
                        .snapshot
                        .router
                        .routes_to(reached.backend, Action::Deny),
                    objects: reached.objects,
                    namespace: NamespaceInput::default(),
                };
                let calling = async {
                    if let Some(policy) = caller.cel_policy() {
                        match self.namespace_input(policy, review, deadline).await {
                            Ok(input) => context.namespace = input,
                            Err(failure) => return (Err(failure), CacheUse::Off),
                        }
                    }
                    match &caller.settings.team {
                        Some(team) => {
                            Box::pin(self.call_confined(team, caller, review, context)).await
                        }
                        None => caller.call(review, context).await,
                    }
                };
                tokio::select! {
                    biased;
                    (result, cache) = calling => {
                        (result.map_err(|failure| self.blame(failure, enforced)), cache)
                    }
                    () = self.refusal_is_due(caller.settings.failure_policy), if enforced => {
                        (Err(Failure::deadline()), CacheUse::Off)
                    }
                }
            }
        };
        Call {
            backend: caller.name.clone(),
            settings: caller.settings.clone(),
            position: reached.backend,
            routes: reached.routes,
            action: reached.action,
            waiver: reached.waiver,
            check_exceptions: Vec::new(),
            about_template: reached.stage == Stage::Template || self.only_predicts(reached.stage),
            result,
            changes_object: false,
            is_existing: None,
            identity: None,
            ended: None,
            refuses_pods: false,
            cache,
            started,
            elapsed: arrived.elapsed().saturating_sub(started),
        }
    }

    /// The deadline leaves room for every backend's own timeout, unless the entry's is capped. If it
    /// came first all the same, the time was lost in the gateway, and `Ignore` must not excuse that.
    fn blame(&self, failure: Failure, enforced: bool) -> Failure {
        if enforced && failure.cause == Cause::Deadline && !self.deadlines.capped {
            return Cause::Overload.because("overloaded: the gateway ran out of time for the call");
        }
        failure
    }

    /// Returns when the request is to be refused without waiting longer for an enforced call.
    ///
    /// A refusal that is at hand goes out while the API server still waits. If a registration has
    /// too short a timeout, a fail-open entry would otherwise lose it.
    async fn refusal_is_due(&self, policy: FailurePolicy) {
        let Deadlines {
            early,
            shortened,
            capped,
            ..
        } = self.deadlines;
        if shortened.is_none() && !capped {
            return std::future::pending().await;
        }
        let refused = async {
            sleep_until(early).await;
            self.refused.wait().await;
        };
        match shortened.filter(|_| fails_closed(Action::Deny, policy)) {
            Some(last) => _ = timeout_at(last, refused).await,
            None => refused.await,
        }
    }
}
