//! Lowers the action of a call: beforehand for an override, afterwards for an exception or an
//! existing violation.

use std::sync::Arc;

use admission_gateway_backends::Review;
use admission_gateway_config::{Action, Operation};
use jiff::Timestamp;
use tokio::time::Instant;

use super::Run;
use crate::engine::decision::{Call, Origin, Waiver};
use crate::engine::memory::ReviewMemory;
use crate::engine::routing::{Reached, Stage, Tolerance};
use crate::engine::workloads::{self, Claim, Tie};

/// What a call was about, for those that follow from it.
#[derive(Clone, Copy)]
pub(super) struct Asked<'a> {
    pub(super) stage: Stage,
    pub(super) judged: &'a Arc<Review>,
    pub(super) memory: &'a ReviewMemory,
    pub(super) deadline: Instant,
}

impl Run {
    pub(super) fn now(&self) -> Timestamp {
        self.question.now.try_into().unwrap_or(Timestamp::MAX)
    }

    /// The limits on the action of one backend, or of any, that are known before it is called.
    pub(super) fn caps(
        &self,
        stage: Stage,
        backend: Option<usize>,
    ) -> impl Iterator<Item = (Action, Waiver)> {
        let overrides = self.question.overrides.iter().flat_map(|all| &**all);
        let overrides = overrides.filter(move |one| {
            self.now() < one.until
                && backend.is_none_or(|backend| self.snapshot.callers[backend].name == one.backend)
        });
        let overrides = overrides.map(|one| match one.action {
            Some(action) => (action, Waiver::Override),
            None => (Action::Audit, Waiver::Off),
        });
        let leaves_template_alone =
            stage == Stage::Template && self.changes_template.get() == Some(&false);
        overrides.chain(leaves_template_alone.then_some((Action::Warn, Waiver::ExistingViolation)))
    }

    /// Makes the call, and settles its action.
    pub(super) async fn call(
        &self,
        reached: Reached,
        review: &Arc<Review>,
        memory: &ReviewMemory,
        deadline: Instant,
    ) -> Call {
        let (stage, tolerance) = (reached.stage, reached.tolerance);
        let mut call = self.ask(reached, review, memory, deadline).await;
        let patches = stage == Stage::Mutate
            && call
                .result
                .as_ref()
                .is_ok_and(|verdict| !verdict.patch.is_empty());
        if call.result.is_ok() && call.denial().is_none() && !patches {
            call.waiver
                .take_if(|waiver| *waiver == Waiver::ExistingViolation);
        } else if call.objects() || self.may_be_excused(&call) {
            let asked = Asked {
                stage,
                judged: review,
                memory,
                deadline,
            };
            Box::pin(self.settle(&mut call, tolerance, asked)).await;
        }
        if call.effect().refuses() {
            self.refused.set(()).ok();
        }
        let has_answer = call.result.is_ok() && call.waiver != Some(Waiver::Off);
        if has_answer
            && !self.only_predicts(stage)
            && !self.snapshot.router.shadows_of(call.position).is_empty()
        {
            self.shadowed.lock().push((call.clone(), review.clone()));
        }
        call
    }

    pub(super) fn claim(&self) -> Option<&Claim> {
        self.claim
            .get_or_init(|| Claim::of(&self.question.review))
            .as_ref()
    }

    async fn settle(&self, call: &mut Call, tolerance: Tolerance, asked: Asked<'_>) {
        let (request, is_scan) = (&self.question.review, self.question.origin == Origin::Scan);
        let mut identity = None;
        // Where nothing is enforced, the identity tells the status page what `Deny` would do.
        if self.may_be_excused(call) || call.action != Action::Deny || is_scan {
            identity = Some(self.excuse(call, asked).await);
        }
        if call.denial().is_some() && !self.only_predicts(asked.stage) && !is_scan {
            let tolerates = tolerance == Tolerance::Everywhere;
            if tolerates || tolerance == Tolerance::Somewhere && call.action != Action::Deny {
                call.is_existing = self.is_existing_violation(call, asked).await;
            }
            let is_tolerated = tolerates
                && call.is_existing == Some(true)
                && (call.ended.is_none() || workloads::is_being_deleted(request));
            if call.action == Action::Deny && (is_tolerated || self.tidies_excused_pod(call)) {
                (call.action, call.waiver) = (Action::Warn, Some(Waiver::ExistingViolation));
            }
        }
        call.refuses_pods = asked.stage == Stage::Template
            && call.action == Action::Warn
            && self.will_refuse_pods(call, tolerance);
        call.identity = match identity.filter(|_| call.objects()) {
            whole if is_scan => whole.map(Arc::new),
            _ if call.effect().refuses() => None,
            identity => identity.map(|one| Arc::new(one.to_keep())),
        };
    }

    /// A Job's Pods can't go until its controller has taken their finalizers off. By then the Job may be gone, or
    /// its exception over. No controller changes what a Pod runs.
    fn tidies_excused_pod(&self, call: &Call) -> bool {
        let request = &self.question.review;
        workloads::is_pod(request)
            && request.operation == Operation::Update
            && self
                .claim()
                .is_some_and(|claim| claim.tie == Tie::Managed && self.may_be_named(call, claim))
    }

    fn will_refuse_pods(&self, call: &Call, tolerance: Tolerance) -> bool {
        matches!(call.waiver, None | Some(Waiver::ExistingViolation))
            && (tolerance != Tolerance::Everywhere || call.ended.is_some())
            && self
                .caps(Stage::Validate, Some(call.position))
                .next()
                .is_none()
            && self
                .snapshot
                .routes(&call.routes)
                .any(|route| route.action == Action::Deny)
    }
}
