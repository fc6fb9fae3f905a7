//! Finds out whether a violation was there before, by asking the backend about what is stored.

use std::collections::BTreeSet;
use std::sync::Arc;

use admission_gateway_backends::{Review, json};
use admission_gateway_config::{Action, Operation};
use bytes::Bytes;

use super::derived::try_derive;
use super::waivers::Asked;
use super::{Run, template};
use crate::engine::decision::Call;
use crate::engine::routing::{Reached, Stage, Subject, Tolerance};
use crate::engine::workloads::{self, Tie};
use crate::record::{Proof, RouteId};

impl Run {
    /// Whether the denial is of something that was let in before. In doubt, it is not. `None` for
    /// a request that has no past.
    pub(super) async fn is_existing_violation(
        &self,
        call: &Call,
        asked: Asked<'_>,
    ) -> Option<bool> {
        let request = &self.question.review;
        if request.operation != Operation::Update {
            let is_about_pod = asked.stage == Stage::Template || workloads::is_pod(request);
            let claim = self
                .claim()
                .filter(|_| is_about_pod && request.operation == Operation::Create)?;
            let mut recorded = self.question.were_existing.iter();
            if let Some((_, was_existing)) = recorded.find(|(backend, _)| *backend == call.backend)
            {
                return Some(*was_existing);
            }
            // A Job by hand may only repeat its CronJob.
            if claim.tie == Tie::Copied {
                let (stored, reason) = (
                    &self.question.stored,
                    self.reason_to_read(call, asked.judged),
                );
                let owners = claim.confirm(request, stored, reason, asked.deadline).await;
                return Some(owners.iter().all(|one| one.proof == Proof::Confirmed));
            }
        }
        let tolerant = self.snapshot.routes(&call.routes);
        let tolerant = tolerant.filter(|route| route.existing_violations == Action::Warn);
        let tolerant = Vec::from_iter(tolerant.map(|route| route.name.as_str().into()));
        Some(self.adds_nothing(call, &tolerant, asked).await)
    }

    /// Whether these routes take what is stored too, and the backend finds all of the violations in it.
    pub(super) async fn adds_nothing(
        &self,
        call: &Call,
        routes: &[RouteId],
        asked: Asked<'_>,
    ) -> bool {
        let Asked {
            stage,
            judged,
            memory,
            deadline,
        } = asked;
        let request = &self.question.review;
        let copy;
        let old = if stage == Stage::Template || request.operation == Operation::Create {
            template::stored_pod(self, self.reason_to_read(call, judged), asked).await
        } else {
            let (size, request) = (request.body().len(), request.clone());
            let make = move || request.as_creation_of_old_object().ok();
            copy = try_derive((size, 2 * size), memory, deadline, make).await;
            copy.as_ref().map(|copy| copy.review.clone())
        };
        let Some(old) = old.filter(|old| !self.leaves_exception(call, old, judged)) else {
            return false;
        };
        // Or a tenant could create a violator where no route selects it, and then relabel it.
        let subject = Subject::new(old.clone(), &self.question.namespaces, memory, deadline);
        if !self.snapshot.router.all_select(routes, &subject).await {
            return false;
        }
        drop(subject);
        let again = Reached {
            backend: call.position,
            stage,
            action: call.action,
            waiver: None,
            tolerance: Tolerance::Nowhere,
            routes: Vec::new(),
            obstacle: None,
            objects: None,
        };
        let before = self.ask(again, &old, memory, deadline).await;
        // A Pod that the mutator would patch has been excused from it, or it would have had the patch.
        if call.denial().is_none() {
            return before.result.is_ok_and(|verdict| !verdict.patch.is_empty());
        }
        let before = BTreeSet::from_iter(before.violations(&old));
        !before.is_empty()
            && (call
                .violations(judged)
                .iter()
                .all(|one| before.contains(one))
                || scales_down(request))
    }

    /// Or a tenant could drop a label before the last day, and be tolerated for ever.
    fn leaves_exception(&self, call: &Call, old: &Review, new: &Review) -> bool {
        let (Ok(Some(old)), Ok(Some(new))) = (old.metadata(), new.metadata()) else {
            return false;
        };
        (self.snapshot.exceptions).is_left(&call.backend, self.place(), &old.labels, &new.labels)
    }

    /// Stored workloads are read anew for other violations.
    pub(super) fn reason_to_read(&self, call: &Call, judged: &Arc<Review>) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        for text in call.violations(judged) {
            hasher.update(blake3::hash(text.as_bytes()).as_bytes());
        }
        hasher.finalize()
    }
}

/// A denial may quote the number of replicas, and still be no worse for fewer.
fn scales_down(request: &Review) -> bool {
    let replicas = |scale: Option<Bytes>| {
        let scale = json::parse(&scale?).ok()?;
        Some(scale["spec"]["replicas"].as_u64().unwrap_or(0))
    };
    request.sub_resource == "scale"
        && replicas(request.object())
            .zip(replicas(request.old_object()))
            .is_some_and(|(new, old)| new < old)
}
