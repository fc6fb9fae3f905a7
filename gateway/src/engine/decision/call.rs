//! One call to a backend, and what it comes to under its action and failure policy.

use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::{Cause, Denial, Failure, Review, Verdict, pod_security};
use admission_gateway_config::{Action, Backend, Route, Until};

use crate::engine::failures::blocks;
use crate::record::{
    BackendId, CacheUse, EXISTING_VIOLATION, Filter, Identity, OVERRIDE, Outcome, RouteId, Text,
};
use crate::text::clip;

/// An exception lists a longer violation by its start and a hash.
const LONGEST_VIOLATION: usize = 1000;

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
    /// What exceptions were asked about, if it let an objection pass or is part of a scan.
    pub(crate) identity: Option<Arc<Identity>>,
    /// Which exception for the object has ended, and when.
    pub(crate) ended: Option<String>,
    /// Whether it only warns of a template whose Pods it is going to deny.
    pub(crate) refuses_pods: bool,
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
        owner: Option<String>,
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
                ends_soon,
                owner,
            } => {
                let until = ends_soon.map(|until| format!(", until {until}"));
                let owner = owner.as_ref().map(|owner| format!(", owner: {owner}"));
                format!(
                    "(exception {name}{}{})",
                    until.unwrap_or_default(),
                    owner.unwrap_or_default()
                )
            }
            other => other.name().into(),
        }
    }
}

impl Call {
    pub(crate) fn owner<'a>(&'a self, routes: &'a [Route]) -> Option<&'a str> {
        let is_taken = |route: &&Route| self.routes.iter().any(|name| **name == *route.name);
        self.settings.owner_on(routes.iter().filter(is_taken))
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

    /// Each fault that its denial of `judged` names, in words that hold for all Pods of one template.
    /// A server's message can't be taken apart, so it is one.
    pub(crate) fn violations(&self, judged: &Review) -> Vec<Text> {
        let Some(denial) = self.denial() else {
            return Vec::new();
        };
        let generated = judged
            .metadata()
            .ok()
            .flatten()
            .filter(|one| !one.generate_name.is_empty());
        let name = generated.map(|_| judged.object_name());
        let parts = denial
            .violations
            .iter()
            .map(|one| one.text.clone() + &one.extent);
        let whole = denial
            .violations
            .is_empty()
            .then(|| denial.explanation().to_owned());
        let texts = parts.chain(whole).map(|mut text| {
            if let Some(name) = name {
                text = text.replace(name, "{name}");
            }
            if text.len() > LONGEST_VIOLATION {
                text = format!(
                    "{} #{:.32}",
                    clip(&text, 200),
                    blake3::hash(text.as_bytes()).to_hex()
                );
            }
            Filter::NONE.text(&text)
        });
        texts.collect()
    }

    /// The IDs of the checks that a `podSecurity` backend found failed.
    pub(crate) fn failed_checks(&self) -> impl Iterator<Item = &'static str> {
        let all = self
            .denial()
            .into_iter()
            .flat_map(|denial| &denial.violations);
        all.filter_map(|one| one.check)
    }

    /// Takes all other checks out of its denial.
    pub(crate) fn keep_checks(&mut self, ids: &[&str]) {
        let mut checks = self
            .denial()
            .map(|one| one.violations.clone())
            .unwrap_or_default();
        checks.retain(|one| one.check.is_some_and(|id| ids.contains(&id)));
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
                let outlook = if self.refuses_pods {
                    ", and its Pods will be refused"
                } else {
                    ""
                };
                filter.introduced(
                    &format!("{backend} would deny {subject}{remark}{outlook}: "),
                    words,
                )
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
