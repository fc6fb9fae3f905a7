//! One past decision, as a replica's status has it. A log's record is brought into the same form.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::engine::decision::Effect;
use crate::observe::decision_log::record::Record;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Seen {
    pub(super) arrived: Time,
    pub(super) uid: String,
    verdict: Verdict,
    pub(super) operation: String,
    pub(super) kind: String,
    pub(super) subresource: String,
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) workload: Option<String>,
    pub(super) user: String,
    pub(super) dry_run: bool,
    pub(super) calls: Vec<SeenCall>,
    pub(super) earlier: Option<Earlier>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SeenCall {
    pub(super) backend: String,
    pub(super) routes: Vec<String>,
    pub(super) effect: Effect,
    pub(super) exception: Option<String>,
    shadow_of: Option<String>,
    #[serde(default)]
    pub(super) message: String,
    #[serde(default)]
    pub(super) warnings: Vec<String>,
}

/// The tries before this one, of which a replica has kept only the number.
#[derive(Clone, Copy, Deserialize)]
pub(super) struct Earlier {
    pub(super) count: u64,
    pub(super) first: Time,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "i64")]
pub(super) struct Time(pub(super) Timestamp);

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Allowed,
    Patched,
    Denied,
    Failed,
}

/// From the least to the most remarkable.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Allowed,
    Patched,
    Warned,
    FailedOpen,
    WouldDeny,
    FailedClosed,
    Denied,
}

impl Outcome {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Patched => "patched",
            Self::Warned => "warned",
            Self::FailedOpen => "failed_open",
            Self::WouldDeny => "would_deny",
            Self::FailedClosed => "failed_closed",
            Self::Denied => "denied",
        }
    }

    pub(crate) fn refuses(self) -> bool {
        self >= Self::FailedClosed
    }
}

impl TryFrom<i64> for Time {
    type Error = jiff::Error;

    fn try_from(microseconds: i64) -> Result<Self, Self::Error> {
        Timestamp::from_microsecond(microseconds).map(Self)
    }
}

impl Seen {
    pub(super) fn outcome(&self) -> Outcome {
        let own = match self.verdict {
            Verdict::Allowed => Outcome::Allowed,
            Verdict::Patched => Outcome::Patched,
            Verdict::Denied => Outcome::Denied,
            Verdict::Failed => Outcome::FailedClosed,
        };
        (self.calls.iter().filter_map(SeenCall::remark)).fold(own, Outcome::max)
    }
}

impl SeenCall {
    /// Its objection, failure or warning. What a shadow says is part of no decision.
    pub(super) fn remark(&self) -> Option<Outcome> {
        match self.effect {
            _ if self.shadow_of.is_some() => None,
            Effect::Denied => Some(Outcome::Denied),
            Effect::FailedClosed => Some(Outcome::FailedClosed),
            Effect::WouldDeny => Some(Outcome::WouldDeny),
            Effect::FailedOpen => Some(Outcome::FailedOpen),
            _ => (!self.warnings.is_empty()).then_some(Outcome::Warned),
        }
    }
}

impl From<Record> for Seen {
    fn from(record: Record) -> Self {
        let is_denied = record.calls.iter().any(|one| one.effect == Effect::Denied);
        let calls = record.calls.into_iter().map(|call| SeenCall {
            backend: call.backend,
            routes: call.routes,
            effect: call.effect,
            exception: call.exception,
            shadow_of: None,
            message: call.message,
            warnings: call.warnings,
        });
        let about = record.about;
        Self {
            arrived: Time(record.time),
            uid: about.uid,
            verdict: match (record.allowed, record.patch) {
                (true, None) => Verdict::Allowed,
                (true, Some(_)) => Verdict::Patched,
                (false, _) if is_denied => Verdict::Denied,
                (false, _) => Verdict::Failed,
            },
            operation: about.operation.as_str().into(),
            kind: about.kind,
            subresource: about.sub_resource,
            namespace: about.namespace,
            name: about.name,
            workload: record.workload,
            user: about.user,
            dry_run: about.dry_run,
            calls: calls.collect(),
            earlier: None,
        }
    }
}
