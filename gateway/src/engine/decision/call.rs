//! One call to a backend, and what it comes to under its action and failure policy.

use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::{Denial, Failure, Verdict};
use admission_gateway_config::{Action, Backend, Route, Until};
use serde::{Deserialize, Serialize};

use crate::engine::failures::blocks;

/// A backend's name. Unlike its position in the file, it survives a reload, so it is the only
/// way in which anything outside the engine refers to a backend.
pub(crate) type BackendId = Arc<str>;
/// A route's name, likewise.
pub(crate) type RouteId = Arc<str>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    Mutate,
    Validate,
}

impl Phase {
    pub(crate) fn of(backend: &Backend) -> Self {
        if backend.mutating {
            Self::Mutate
        } else {
            Self::Validate
        }
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }
}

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
    /// Whether it was about the Pod that the written workload will make.
    pub(crate) about_template: bool,
    pub(crate) result: Result<Arc<Verdict>, Failure>,
    /// Whether its patch changed the object, or under `Warn` and `Audit` would have.
    pub(crate) changes_object: bool,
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
            Self::Override | Self::Off => "(override)",
            Self::ExistingViolation => "(existing violation)",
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

/// What a call came to under its action and failure policy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Effect {
    Allowed,
    Patched,
    Denied,
    /// A patch under `Warn` or `Audit`.
    WouldPatch,
    /// A denial under `Warn` or `Audit`.
    WouldDeny,
    FailedClosed,
    FailedOpen,
    /// An override has switched the backend off.
    Skipped,
}

impl Effect {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Patched => "patched",
            Self::Denied => "denied",
            Self::WouldPatch => "would_patch",
            Self::WouldDeny => "would_deny",
            Self::FailedClosed => "failed_closed",
            Self::FailedOpen => "failed_open",
            Self::Skipped => "skipped",
        }
    }

    pub(crate) fn refuses(self) -> bool {
        matches!(self, Self::Denied | Self::FailedClosed)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CacheUse {
    /// The backend has no cache, or the call never got that far.
    Off,
    Hit,
    Miss,
    /// It waited for an equal call that was already in flight.
    Shared,
}

impl CacheUse {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Hit => "hit",
            Self::Miss => "miss",
            Self::Shared => "shared",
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

    pub(crate) fn effect(&self) -> Effect {
        let enforced = self.action == Action::Deny;
        match &self.result {
            _ if self.waiver == Some(Waiver::Off) => Effect::Skipped,
            Err(failure) if blocks(self.action, self.settings.failure_policy, failure.cause) => {
                Effect::FailedClosed
            }
            Err(_) => Effect::FailedOpen,
            Ok(verdict) if verdict.denial.is_some() && enforced => Effect::Denied,
            Ok(verdict) if verdict.denial.is_some() => Effect::WouldDeny,
            Ok(_) if self.changes_object && enforced => Effect::Patched,
            Ok(_) if self.changes_object => Effect::WouldPatch,
            Ok(_) => Effect::Allowed,
        }
    }

    /// The backend's own denial, whatever the action made of it.
    pub(crate) fn denial(&self) -> Option<&Denial> {
        self.result.as_ref().ok()?.denial.as_ref()
    }

    /// What the client is to be warned of, whole and on one line each. Nothing under `Audit`.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let verdict = self.result.iter().filter(|_| self.action != Action::Audit);
        let (subject, prefix) = match self.about_template {
            true => ("the Pod template", "Pod template: "),
            false => ("this request", ""),
        };
        let softened = self
            .denial()
            .filter(|_| self.action == Action::Warn)
            .map(|denial| {
                // The remark comes first, since a long warning loses its end.
                let remark = self
                    .waiver
                    .as_ref()
                    .map(|waiver| format!(" {}", waiver.remark()));
                let (backend, remark) = (&self.backend, remark.unwrap_or_default());
                format!(
                    "{backend} would deny {subject}{remark}: {}",
                    denial.explanation()
                )
            });
        let own = verdict
            .flat_map(|verdict| &verdict.warnings)
            .filter(|text| !text.is_empty());
        // The API server silently drops a warning that holds a control character.
        softened
            .into_iter()
            .chain(own.map(move |text| format!("{prefix}{text}")))
            .map(|text| text.replace(char::is_control, " "))
    }
}
