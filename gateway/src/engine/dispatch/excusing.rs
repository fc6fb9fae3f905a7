//! Puts an objection to the exceptions.

use admission_gateway_backends::Denial;

use super::Run;
use super::waivers::Asked;
use crate::engine::decision::{Call, Origin, Waiver};
use crate::engine::workloads::{Claim, ObjectName, Tie};
use crate::record::{Exceptions, Filter, Identity, NOTICE, Objection, Proof};

impl Run {
    /// A Namespace is cluster-scoped, although its review has its name as the namespace.
    pub(super) fn place(&self) -> &str {
        let request = &self.question.review;
        if request.is_namespace() {
            ""
        } else {
            &request.namespace
        }
    }

    pub(super) fn may_be_excused(&self, call: &Call) -> bool {
        self.snapshot
            .exceptions
            .concern(&call.backend, self.place())
    }

    /// Whether it is worth checking the claim, which takes reads and calls.
    pub(super) fn may_be_named(&self, call: &Call, claim: &Claim) -> bool {
        let exceptions = &self.snapshot.exceptions;
        self.may_be_excused(call)
            && (claim.candidates())
                .any(|start| exceptions.may_name(&call.backend, self.place(), &start))
    }

    /// Lowers the call's action if an exception covers it, and returns what they were asked about.
    pub(super) async fn excuse(&self, call: &mut Call, asked: Asked<'_>) -> Identity {
        let (exceptions, now) = (&self.snapshot.exceptions, self.now());
        let mut identity = self.identify(call, asked).await;
        let backend = call.backend.clone();
        let has_former = identity.owners.iter().any(|one| one.proof == Proof::Former);
        let bare = Objection {
            backend: &backend,
            to: &identity,
            is_denial: call.denial().is_some(),
            message: None,
            violations: &[],
            // No template is refused for what a mutator would patch.
            is_gated: has_former && call.objects() && self.snapshot.are_gates(&call.routes),
            now,
        };
        let (waiving, left) = exceptions.waiving_checks(bare);
        call.check_exceptions = waiving.iter().map(|one| one.name.as_str().into()).collect();
        if !waiving.is_empty() && !left.is_empty() {
            call.keep_checks(&left);
        }
        let (violations, message) = (
            call.violations(asked.judged),
            call.denial().map(Denial::explanation),
        );
        let objection = Objection {
            message,
            violations: &violations,
            ..bare
        };
        let (covering, ended) = (exceptions.covering(objection), exceptions.ended(objection));
        let filter = call.own_filter(Filter::new(&self.question.review, false));
        if message.is_some_and(|text| !filter.text(text).is_withheld()) {
            identity.violations = violations;
        }
        if let Some(exception) = covering {
            call.waiver = Some(Waiver::Exception {
                name: exception.name.as_str().into(),
                ends_soon: (exception.until)
                    .filter(|until| now.duration_until(until.end()) <= NOTICE),
                owner: exception.owner.clone(),
            });
            call.check_exceptions
                .retain(|name| **name != *exception.name);
            call.action = call.action.min(exception.action);
            identity.matched = exception
                .is_narrowed()
                .then(|| Exceptions::hash_of_words(exception));
        } else {
            call.ended = ended
                .and_then(|one| Some(format!("exception {} ended on {}", one.name, one.until?)));
        }
        identity
    }

    async fn identify(&self, call: &Call, asked: Asked<'_>) -> Identity {
        let (request, judged) = (&self.question.review, asked.judged);
        let metadata = match judged.object() {
            Some(_) => judged.metadata(),
            None => judged.old_metadata(),
        };
        let mut identity = Identity {
            namespace: self.place().into(),
            object: ObjectName::of(request).into(),
            owners: self.question.owners.clone().unwrap_or_default(),
            user: request.user.username.clone(),
            labels: metadata.ok().flatten().map(|one| one.labels.clone()),
            keeps_template: self.changes_template.get() == Some(&false),
            checks: call.failed_checks().map(String::from).collect(),
            ..Identity::default()
        };
        let Some(claim) = self
            .claim()
            .filter(|_| self.question.origin != Origin::Scan)
        else {
            return identity;
        };
        let may_be_named = self.may_be_named(call, claim);
        if self.question.owners.is_none() && may_be_named {
            let reason = self.reason_to_read(call, judged);
            identity.owners = claim
                .confirm(request, &self.question.stored, reason, asked.deadline)
                .await;
            self.owners.get_or_init(|| identity.owners.clone());
        } else if self.question.owners.is_none() {
            identity.owners = claim.assumed();
        }
        if may_be_named && call.result.is_ok() && matches!(claim.tie, Tie::Changed | Tie::Scaled) {
            identity.adds_nothing = self.adds_nothing(call, &call.routes, asked).await;
        }
        // A Pod's owner reference is its creator's to choose, so it excuses only what the Pod has already.
        if claim.tie == Tie::Changed && !identity.adds_nothing {
            identity
                .owners
                .iter_mut()
                .for_each(|one| one.proof = Proof::Claimed);
        }
        identity
    }
}
