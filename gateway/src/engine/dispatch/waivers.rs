//! Lowers the action of a call: beforehand for an override, afterwards for an exception or an
//! existing violation.

use std::sync::Arc;

use admission_gateway_backends::Review;
use admission_gateway_config::{Action, Operation};
use jiff::Timestamp;
use tokio::time::Instant;

use super::derived::try_derive;
use super::{Run, template};
use crate::engine::decision::{Call, Origin, Waiver};
use crate::engine::memory::ReviewMemory;
use crate::engine::routing::{Reached, Stage, Subject, Tolerance};
use crate::engine::workloads::{self, ObjectName, StoredOwner};
use crate::record::{Identity, Message, NOTICE};

impl Run {
    fn now(&self) -> Timestamp {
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
        let (stage, second_call) = (
            reached.stage,
            (reached.tolerance != Tolerance::Nowhere).then(|| Reached {
                objects: None,
                ..reached.clone()
            }),
        );
        let mut call = self.ask(reached, review, memory, deadline).await;
        let patches = stage == Stage::Mutate
            && call
                .result
                .as_ref()
                .is_ok_and(|verdict| !verdict.patch.is_empty());
        if call.result.is_err() || call.denial().is_some() || patches {
            self.apply_exception(&mut call, review);
        } else {
            call.waiver
                .take_if(|waiver| *waiver == Waiver::ExistingViolation);
        }
        // Where nothing is enforced, the answer tells the status page what `Deny` would do.
        let is_asked = |reached: &Reached| {
            call.denial().is_some()
                && !self.only_predicts(stage)
                && (reached.tolerance == Tolerance::Everywhere || call.action != Action::Deny)
        };
        if let Some(reached) = second_call.filter(is_asked) {
            call.is_existing =
                Box::pin(self.is_existing_violation(&call, reached, review, memory, deadline))
                    .await;
            if call.is_existing == Some(true) && call.action == Action::Deny {
                (call.action, call.waiver) = (Action::Warn, Some(Waiver::ExistingViolation));
            }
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

    fn apply_exception(&self, call: &mut Call, judged: &Review) {
        let (exceptions, request, now) = (
            &self.snapshot.exceptions,
            &*self.question.review,
            self.now(),
        );
        // A Namespace is cluster-scoped, although its review has its name as the namespace.
        let namespace = if request.is_namespace() {
            ""
        } else {
            &request.namespace
        };
        if !exceptions.concern(namespace) && (!call.objects() || call.action == Action::Deny) {
            return;
        }
        let owners =
            || (self.question.owners.clone()).unwrap_or_else(|| workloads::owners(request));
        let metadata = if judged.object().is_some() {
            judged.metadata()
        } else {
            judged.old_metadata()
        };
        let mut identity = Identity {
            namespace: namespace.into(),
            object: ObjectName::of(request).into(),
            owners: (self.owners)
                .get_or_init(|| owners().into_iter().map(String::from).collect())
                .clone(),
            user: request.user.username.clone(),
            labels: metadata
                .ok()
                .flatten()
                .map(|metadata| metadata.labels.clone()),
            keeps_template: self.changes_template.get() == Some(&false),
            checks: call
                .failed_checks()
                .iter()
                .map(|one| one.id.into())
                .collect(),
            matched: None,
        };
        let (waiving, left) = exceptions.waiving_checks(&call.backend, &identity, now);
        call.check_exceptions = waiving.iter().map(|one| one.name.as_str().into()).collect();
        if !waiving.is_empty() && !left.is_empty() {
            call.keep_checks(&left);
        }
        let message = call
            .denial()
            .map_or(Message::None, |denial| Message::Whole(denial.explanation()));
        if let Some(exception) = exceptions.covering(&call.backend, message, &identity, now) {
            let ends_soon = exception
                .until
                .filter(|until| now.duration_until(until.end()) <= NOTICE);
            call.waiver = Some(Waiver::Exception {
                name: exception.name.as_str().into(),
                ends_soon,
            });
            call.check_exceptions
                .retain(|name| **name != *exception.name);
            call.action = call.action.min(exception.action);
            identity.matched = exception.message.clone();
        }
        call.identity = Some(identity.to_keep());
    }

    /// Whether the denial is of something that was let in before. In doubt, it is not. `None` for
    /// a request that has no past.
    async fn is_existing_violation(
        &self,
        call: &Call,
        reached: Reached,
        judged: &Arc<Review>,
        memory: &ReviewMemory,
        deadline: Instant,
    ) -> Option<bool> {
        let request = &self.question.review;
        let updates = request.operation == Operation::Update;
        let is_about_pod = reached.stage == Stage::Template || workloads::is_pod(request);
        if !updates
            && (!is_about_pod
                || self.question.origin == Origin::Scan
                || StoredOwner::of(request).is_none())
        {
            return None;
        }
        let size = request.body().len();
        let copy;
        let old = if reached.stage == Stage::Template || !updates {
            template::stored_pod(self, judged, memory, deadline).await
        } else {
            let request = request.clone();
            let make = move || request.as_creation_of_old_object().ok();
            copy = try_derive((size, 2 * size), memory, deadline, make).await;
            copy.as_ref().map(|copy| copy.review.clone())
        };
        let Some(old) = old else { return Some(false) };
        // Or a tenant could create a violator where no route selects it, and then relabel it.
        let subject = Subject::new(old.clone(), &self.question.namespaces, memory, deadline);
        if !self
            .snapshot
            .router
            .all_select(&reached.routes, &subject)
            .await
        {
            return Some(false);
        }
        drop(subject);
        let before = self.ask(reached, &old, memory, deadline).await;
        if let checks @ [_, ..] = call.failed_checks() {
            return Some(
                checks
                    .iter()
                    .all(|one| before.failed_checks().contains(one)),
            );
        }
        let [before, now] =
            [&before, call].map(|call| call.denial().map(|denial| denial.explanation()));
        Some(before == now)
    }
}
