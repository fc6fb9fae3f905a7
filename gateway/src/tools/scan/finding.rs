//! What one backend holds against one workload or object.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use admission_gateway_config::{Action, Until};

use super::Scan;
use super::exceptions::{Cover, Violations};
use super::owners::{Case, Subject};
use crate::record::{CallRecord, Objection, Text};
use crate::text::shortened;

const LONGEST_MESSAGE: usize = 2000;

/// The gravest of a backend's denials of one owner's objects.
pub(crate) struct Finding {
    action: Action,
    pub(crate) message: String,
    pub(crate) exception: Option<Arc<str>>,
    pub(crate) until: Option<Until>,
    /// An exception that has ended, and is all that keeps `existingViolations` from tolerating it.
    pub(super) ended: Option<Arc<str>>,
    /// Whom to ask: the exception's owner, or else the policy's.
    pub(crate) owner: Option<String>,
    pub(crate) about_template: bool,
    /// What an exception must name and list to cover the denials that none covers yet.
    pub(super) covers: BTreeMap<Cover, Violations>,
    /// Whether `existingViolations` applies to all of those.
    may_be_tolerated: bool,
    /// What its Pods have and its template has not. The next Pod will be refused for that.
    only_in_pods: BTreeSet<Text>,
    in_template: Vec<Text>,
}

pub(super) fn denial(call: &CallRecord) -> Option<String> {
    Some(shortened(call.denial()?, LONGEST_MESSAGE))
}

impl Finding {
    pub(super) fn of(scan: &Scan, case: &Case, call: &CallRecord) -> Option<Self> {
        let (snapshot, message) = (&scan.snapshot, denial(call)?);
        let objection = Objection::of(call, snapshot.are_gates(&call.routes), scan.now)?;
        let exception = call
            .exception
            .as_ref()
            .and_then(|name| snapshot.exceptions.named(name));
        let backend = snapshot
            .callers
            .iter()
            .find(|one| one.name == call.backend)?;
        let routes = || snapshot.routes(&call.routes);
        let owner = exception
            .and_then(|one| one.owner.as_deref())
            .or(backend.settings.owner_on(routes()));

        let highest = objection.to.proven_owners(objection.is_gated).last();
        let cover = case
            .covers
            .iter()
            .find(|one| Some(&one.name) == highest)
            .or(case.covers.first())?;
        let is_orphan = case.subject == Subject::PassingPod && highest.is_none();
        let is_passing = is_orphan
            || case.owners.len() > 1
                && highest == case.owners.first().map(|one| &one.name)
                && !case.top.kind.is_intermediate();
        let cover = Cover {
            is_passing,
            ..cover.clone()
        };
        let listed = |holds: bool| objection.violations.iter().filter(move |_| holds).cloned();
        let tolerates =
            !is_orphan && routes().all(|route| route.existing_violations == Action::Warn);
        let ended = snapshot
            .exceptions
            .ended(objection)
            .filter(|_| tolerates && exception.is_none());
        Some(Self {
            ended: ended.map(|one| one.name.as_str().into()),
            action: call.action,
            message,
            exception: exception.and(call.exception.clone()),
            until: exception.and_then(|one| one.until),
            owner: owner.map(String::from),
            about_template: case.is_predicted(),
            covers: exception
                .is_none()
                .then(|| (cover, Violations::of(objection.violations)))
                .into_iter()
                .collect(),
            may_be_tolerated: exception.is_some() || tolerates && ended.is_none(),
            only_in_pods: listed(exception.is_none() && case.subject == Subject::PassingPod)
                .collect(),
            in_template: listed(case.is_predicted()).collect(),
        })
    }

    /// The order in which objects are read must not decide which denial is shown.
    fn rank(&self) -> impl Ord {
        let end = self.until.map_or(jiff::Timestamp::MAX, Until::end);
        let gravity = (self.exception.is_some(), Reverse(self.action), end);
        (gravity, self.about_template, &self.message, &self.exception)
    }

    pub(super) fn join(&mut self, mut other: Self) {
        if other.rank() < self.rank() {
            std::mem::swap(self, &mut other);
        }
        for (cover, violations) in other.covers {
            self.covers.entry(cover).or_default().join(&violations);
        }
        self.may_be_tolerated &= other.may_be_tolerated;
        self.only_in_pods.append(&mut other.only_in_pods);
        // Templates come after all Pods.
        for one in self.in_template.drain(..).chain(other.in_template) {
            self.only_in_pods.remove(&one);
        }
    }

    /// Whether `existingViolations: Warn` is all that keeps it from being denied.
    pub(crate) fn is_tolerated(&self) -> bool {
        self.action == Action::Deny && self.may_be_tolerated && self.only_in_pods.is_empty()
    }

    /// What admission would do.
    pub(crate) fn action(&self) -> Action {
        if self.is_tolerated() {
            Action::Warn
        } else {
            self.action
        }
    }

    /// What its owner is told. The remarks come first, since a long text loses its end.
    pub(super) fn notice(&self, backend: &str) -> String {
        let remarks = [
            self.is_tolerated().then(|| "existing violation".into()),
            self.exception
                .as_ref()
                .map(|name| format!("exception {name}")),
            self.until.map(|until| format!("until {until}")),
            self.owner.as_ref().map(|owner| format!("owner: {owner}")),
        ];
        let remarks = Vec::from_iter(remarks.into_iter().flatten()).join(", ");
        let verb = if self.action() == Action::Deny {
            "denies"
        } else {
            "would deny"
        };
        match &*remarks {
            "" => format!("{backend} {verb} it: {}", self.message),
            _ => format!("{backend} {verb} it ({remarks}): {}", self.message),
        }
    }
}
