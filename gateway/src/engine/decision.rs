//! What was asked, what each backend said, and what that came to.

mod call;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use admission_gateway_backends::{Denial, Labels, Review};
use serde::{Deserialize, Serialize};

pub(crate) use self::call::{BackendId, CacheUse, Call, Effect, Phase, RouteId, Waiver};
use crate::engine::plan::Selection;
use crate::engine::snapshot::Snapshot;
use crate::engine::workloads::{self, ObjectName};

/// One review, from arrival to the last `Audit` call.
///
/// Its memory is no longer counted, so a queue must count it or hold a summary instead.
#[derive(Clone)]
pub(crate) struct Decision {
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) origin: Origin,
    pub(crate) phase: Phase,
    /// The entry of the registration that it came through.
    pub(crate) selection: Selection,
    /// Whether it came through the entry that the probe's rules joined.
    pub(crate) covers_probe: bool,
    pub(crate) review: Arc<Review>,
    /// The review as mutators left it, if any changed it, even when a later one denied it.
    pub(crate) mutated: Option<Arc<Review>>,
    pub(crate) namespace_labels: Option<Arc<Labels>>,
    pub(crate) arrived: SystemTime,
    /// Until the answer was ready.
    pub(crate) elapsed: Duration,
    /// Validators in configuration order, or mutators as they ran; then the `Audit` calls.
    pub(crate) calls: Vec<Call>,
    pub(crate) answer: Answer,
    /// The Pod that the written workload will make, as validators saw it.
    pub(crate) predicted_pod: Option<Arc<Review>>,
    pub(crate) shadows: Vec<Comparison>,
}

impl Decision {
    /// The workload whose Pod, real or predicted, was judged.
    pub(crate) fn workload(&self) -> Option<ObjectName> {
        match self.predicted_pod {
            Some(_) => Some(ObjectName::of(&self.review)),
            None => workloads::workload(&self.review),
        }
    }
}

/// A shadow's call beside its primary's.
#[derive(Debug, Clone)]
pub(crate) struct Comparison {
    pub(crate) primary: BackendId,
    /// It is made under `Audit`.
    pub(crate) shadow: Call,
    pub(crate) result: Agreement,
}

/// The first thing in which two answers differ.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Agreement {
    Same,
    Verdict,
    /// The patched objects.
    Patch,
    Warnings,
    /// The shadow gave no answer to compare.
    Failed,
}

impl Agreement {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Same => "same",
            Self::Verdict => "verdict",
            Self::Patch => "patch",
            Self::Warnings => "warnings",
            Self::Failed => "failed",
        }
    }
}

/// Who asked for a decision.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A client of the API server.
    Client,
    /// The gateway's own Events probe, which no backend is asked about.
    Probe,
    /// A command, such as `review`.
    Command,
    /// `scan`, which brings stored objects and predicted Pods one by one.
    Scan,
}

/// What the API server is told.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Answer {
    pub(crate) denial: Option<Denial>,
    pub(crate) warnings: Vec<String>,
    pub(crate) audit_annotations: BTreeMap<String, String>,
    /// One JSON Patch from the original object to the final one.
    pub(crate) patch: Option<Vec<u8>>,
}
