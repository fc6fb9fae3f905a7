//! One call to a backend, and what it comes to under its action and failure policy.

use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::pod_security::{self, FailedCheck};
use admission_gateway_backends::{Cause, Denial, Failure, Verdict};
use admission_gateway_config::{Action, Backend, Route, Until};

use crate::engine::failures::blocks;
use crate::record::{
    BackendId, CacheUse, EXISTING_VIOLATION, Filter, Identity, OVERRIDE, Outcome, RouteId, Text,
};

/// One backend's part in a decision.
#[derive(Debug, Clone)]
pub(crate) struct Call {
    pub(crate) backend: BackendId,
    pub(crate) settings: Arc<Backend>,
    /// The backend's place in its snapshot, by which the engine orders calls.
    pub(in crate::engine) position: usize,
    /// The routes with this action that led to it.
    pub(crate) routes: Vec<RouteId>,
    /// Its routes' action, or the lower one that the waiver allows.
    pub(crate) action: Action,
    pub(crate) waiver: Option<Waiver>,
    /// Exceptions that waived some of its checks, apart from the `waiver`.
    pub(crate) check_exceptions: Vec<Arc<str>>,
    /// Whether it was about the Pod that the written workload will make.
    pub(crate) about_template: bool,
    pub(crate) result: Result<Arc<Verdict>, Failure>,
    /// Whether its patch changed the object, or under `Warn` and `Audit` would have.
    pub(crate) changes_object: bool,
    /// For a denial under a route with `existingViolations: Warn`, whether it is of one.
    pub(crate) is_existing: Option<bool>,
    /// What exceptions were asked about.
    pub(crate) identity: Option<Arc<Identity>>,
    pub(crate) cache: CacheUse,
    /// Counted from the review's arrival.
    pub(crate) started: Duration,
    pub(crate) elapsed: Duration,
}

/// Why a call is not enforced as its routes say.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Waiver {
    Exception {
        name: Arc<str>,
        /// Its end, in its last days.
        ends_soon: Option<Until>,
    },
    Override,
    /// An override under which the backend is not called.
    Off,
    /// The object broke the policy before this write, or its workload was the gate.
    ExistingViolation,
}

impl Waiver {
    /// As logs and metrics have it. No exception's name has brackets.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Exception { name, .. } => name,
            Self::Override | Self::Off => OVERRIDE,
            Self::ExistingViolation => EXISTING_VIOLATION,
        }
    }

    /// What follows a warning.
    fn remark(&self) -> String {
        match self {
            Self::Exception {
                name,
                ends_soon: Some(until),
            } => format!("(exception {name}, until {until})"),
            Self::Exception { name, .. } => format!("(exception {name})"),
            other => other.name().into(),
        }
    }
}

impl Call {
    /// The backend's owner, or else that of the first of the call's routes that has one.
    pub(crate) fn owner<'a>(&'a self, routes: &'a [Route]) -> Option<&'a str> {
        self.settings.owner.as_deref().or_else(|| {
            let mut owned = routes.iter().filter(|route| route.owner.is_some());
            let taken = owned.find(|route| self.routes.iter().any(|name| **name == *route.name));
            taken?.owner.as_deref()
        })
    }

    pub(crate) fn effect(&self) -> Outcome {
        let enforced = self.action == Action::Deny;
        match &self.result {
            _ if self.waiver == Some(Waiver::Off) => Outcome::Skipped,
            Err(failure) if blocks(self.action, self.settings.failure_policy, failure.cause) => {
                Outcome::FailedClosed
            }
            Err(_) => Outcome::FailedOpen,
            Ok(verdict) if verdict.denial.is_some() && enforced => Outcome::Denied,
            Ok(verdict) if verdict.denial.is_some() => Outcome::WouldDeny,
            Ok(_) if self.changes_object && enforced => Outcome::Patched,
            Ok(_) if self.changes_object => Outcome::WouldPatch,
            Ok(_) => Outcome::Allowed,
        }
    }

    /// The backend's own denial, whatever the action made of it.
    pub(crate) fn denial(&self) -> Option<&Denial> {
        self.result.as_ref().ok()?.denial.as_ref()
    }

    pub(crate) fn failed_checks(&self) -> &[FailedCheck] {
        self.denial().map_or(&[], |denial| &denial.checks)
    }

    /// Takes all other checks out of its denial.
    pub(crate) fn keep_checks(&mut self, ids: &[&str]) {
        let mut checks = self.failed_checks().to_vec();
        checks.retain(|one| ids.contains(&one.id));
        if let (Ok(verdict), Some(settings)) = (&mut self.result, self.settings.pod_security) {
            Arc::make_mut(verdict).denial = pod_security::denial(settings, checks);
        }
    }

    /// Whether it would refuse the write under `Deny`.
    pub(crate) fn objects(&self) -> bool {
        let blocks =
            |failure: &Failure| blocks(Action::Deny, self.settings.failure_policy, failure.cause);
        self.denial().is_some() || self.result.as_ref().is_err_and(blocks)
    }

    /// What the client is to be warned of, whole and on one line each. Under `Audit` it is not told.
    pub(crate) fn warnings<'a>(&'a self, filter: Filter<'a>) -> impl Iterator<Item = Text> {
        let (subject, prefix) = match self.about_template {
            true => ("the Pod template", "Pod template: "),
            false => ("this request", ""),
        };
        // As in the API server, a policy whose expression fails warns of what `Deny` would refuse.
        let failed = self.result.as_ref().err().filter(|failure| {
            failure.cause == Cause::Condition && self.settings.cel.is_some() && self.objects()
        });
        let objection = self.denial().map(Denial::explanation);
        let softened = objection
            .or(failed.map(|failure| &*failure.detail))
            .filter(|_| self.action == Action::Warn)
            .map(|words| {
                // The remark comes first, since a long warning loses its end.
                let remark = self
                    .waiver
                    .as_ref()
                    .map(|waiver| format!(" {}", waiver.remark()));
                let (backend, remark) = (&self.backend, remark.unwrap_or_default());
                filter.introduced(&format!("{backend} would deny {subject}{remark}: "), words)
            });
        let own = self
            .result
            .iter()
            .flat_map(|verdict| &verdict.warnings)
            .filter(|text| !text.is_empty());
        softened
            .into_iter()
            .chain(own.map(move |text| filter.introduced(prefix, text)))
            .map(Text::on_one_line)
    }
}
