//! What was asked, what each backend said, and what that came to.

mod call;
mod record;
mod request;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use admission_gateway_backends::{Denial, Review};
use bytes::Bytes;

pub(crate) use self::call::{Call, Waiver};
use crate::engine::namespaces::Namespace;
use crate::engine::plan::Selection;
use crate::engine::snapshot::Snapshot;
use crate::record::{Agreement, BackendId, Owner, Phase};

/// One review, from arrival to the last `Audit` call.
///
/// It holds the objects and all that backends said. Whatever keeps or shows a decision takes its [`Self::record`].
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
    pub(crate) namespace: Option<Arc<Namespace>>,
    /// The workloads above the object, if an exception made it worth asking.
    pub(crate) owners: Vec<Owner>,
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

/// A shadow's call beside its primary's.
#[derive(Debug, Clone)]
pub(crate) struct Comparison {
    pub(crate) primary: BackendId,
    /// It is made under `Audit`.
    pub(crate) shadow: Call,
    pub(crate) result: Agreement,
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
    pub(crate) patch: Option<Bytes>,
}
