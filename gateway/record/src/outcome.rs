//! The words in which records, metrics and the page say how something went.

use admission_gateway_config::Backend;
use serde::{Deserialize, Serialize};

/// Declares an enum whose variants have one spelling everywhere, in rising order.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[allow(missing_docs)]
        pub enum $name {
            $($(#[$about])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its spelling.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }
    };
}

words! {
    /// What a call, a review or a whole write came to, from the least to the most remarkable.
    Outcome {
        Allowed = "allowed",
        /// A patch under `Warn` or `Audit`.
        WouldPatch = "would_patch",
        Patched = "patched",
        /// A call's `effect` is never this, since any answer may have warnings.
        Warned = "warned",
        /// An override has switched the backend off.
        Skipped = "skipped",
        FailedOpen = "failed_open",
        /// A denial under `Warn` or `Audit`.
        WouldDeny = "would_deny",
        FailedClosed = "failed_closed",
        Denied = "denied",
    }
}

words! {
    /// Which of the API server's two passes a review belongs to.
    Phase {
        Mutate = "mutate",
        Validate = "validate",
    }
}

words! {
    /// The first thing in which a shadow's answer differs from its primary's.
    Agreement {
        Same = "same",
        Verdict = "verdict",
        /// The patched objects.
        Patch = "patch",
        Warnings = "warnings",
        /// The shadow gave no answer to compare.
        Failed = "failed",
    }
}

words! {
    /// What a backend's cache did for a call.
    CacheUse {
        /// The backend has no cache, or the call never got that far.
        Off = "off",
        Hit = "hit",
        Miss = "miss",
        /// It waited for an equal call that was already in flight.
        Shared = "shared",
    }
}

impl Outcome {
    /// What the API server can be told.
    pub const VERDICTS: [Self; 4] = [
        Self::Allowed,
        Self::Patched,
        Self::Denied,
        Self::FailedClosed,
    ];

    /// Its spelling as the `verdict` of metrics and spans.
    pub fn as_verdict(self) -> &'static str {
        match self {
            Self::FailedClosed => "failed",
            other => other.as_str(),
        }
    }

    /// Whether the write is refused.
    pub fn refuses(self) -> bool {
        self >= Self::FailedClosed
    }

    /// Whether it is worth a word to someone: a warning, a failure, an objection or a skipped call.
    pub fn is_remarkable(self) -> bool {
        self > Self::Patched
    }
}

impl Phase {
    /// The one in which the backend is called.
    pub fn of(backend: &Backend) -> Self {
        if backend.mutating {
            Self::Mutate
        } else {
            Self::Validate
        }
    }
}
