//! The gateway's answer to a review in one word: the `verdict` of metrics, spans and the status page.

use crate::engine::decision::{Call, Decision, Effect};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ReviewVerdict {
    Allowed,
    Patched,
    Denied,
    /// Refused, though no backend denied it.
    Failed,
}

impl ReviewVerdict {
    pub(super) const ALL: [Self; 4] = [Self::Allowed, Self::Patched, Self::Denied, Self::Failed];

    pub(super) fn of(decision: &Decision) -> Self {
        let denies = |call: &Call| call.effect() == Effect::Denied;
        match (&decision.answer.denial, &decision.answer.patch) {
            (Some(_), _) if decision.calls.iter().any(denies) => Self::Denied,
            (Some(_), _) => Self::Failed,
            (None, Some(_)) => Self::Patched,
            (None, None) => Self::Allowed,
        }
    }

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Patched => "patched",
            Self::Denied => "denied",
            Self::Failed => "failed",
        }
    }
}
