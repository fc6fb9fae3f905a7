//! One call to a backend, and what it comes to under its action and failure policy.

use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::{Cause, Denial, Failure, Verdict};
use admission_gateway_config::{Action, Backend, FailurePolicy};
use serde::{Deserialize, Serialize};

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
    pub(crate) backend: Arc<str>,
    /// Its position in the configuration.
    pub(crate) position: usize,
    /// The routes that led to it, the one that set the action first.
    pub(crate) routes: Vec<Arc<str>>,
    pub(crate) action: Action,
    pub(crate) failure_policy: FailurePolicy,
    pub(crate) result: Result<Arc<Verdict>, Failure>,
    /// Whether its patch changed the object, or under `Warn` and `Audit` would have.
    pub(crate) changes_object: bool,
    pub(crate) cache: CacheUse,
    /// Counted from the review's arrival.
    pub(crate) started: Duration,
    pub(crate) elapsed: Duration,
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

/// Whether a failure refuses the request. This is the one place where `failurePolicy` is applied.
///
/// As upstream, `Ignore` does not soften labels that could not be read.
pub(crate) fn blocks(action: Action, policy: FailurePolicy, cause: Cause) -> bool {
    action == Action::Deny && (policy == FailurePolicy::Fail || cause == Cause::Labels)
}

/// Whether a call that can't be made at all refuses the request.
pub(crate) fn fails_closed(action: Action, policy: FailurePolicy) -> bool {
    blocks(action, policy, Cause::Connection)
}

impl Call {
    pub(crate) fn effect(&self) -> Effect {
        let enforced = self.action == Action::Deny;
        match &self.result {
            Err(failure) if blocks(self.action, self.failure_policy, failure.cause) => {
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

    pub(crate) fn has_patch(&self) -> bool {
        (self.result.as_ref()).is_ok_and(|verdict| !verdict.patch.is_empty())
    }

    /// The backend's own denial, whatever the action made of it.
    pub(crate) fn denial(&self) -> Option<&Denial> {
        self.result.as_ref().ok()?.denial.as_ref()
    }

    /// What the client is to be warned of, whole and on one line each. Nothing under `Audit`.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let verdict = self.result.iter().filter(|_| self.action != Action::Audit);
        let softened = self
            .denial()
            .filter(|_| self.action == Action::Warn)
            .map(|denial| {
                format!(
                    "{} would deny this request: {}",
                    self.backend,
                    denial.explanation()
                )
            });
        // The API server silently drops a warning that holds a control character.
        softened
            .into_iter()
            .chain(verdict.flat_map(|verdict| verdict.warnings.iter().cloned()))
            .map(|text| text.replace(char::is_control, " "))
            .filter(|text| !text.is_empty())
    }
}
