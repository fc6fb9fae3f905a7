//! What was asked, what each backend said, and what that came to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use admission_gateway_backends::{Denial, Labels, Review};

use crate::call::{Call, Phase};
use crate::registration::Selection;
use crate::snapshot::Snapshot;

/// One review, from arrival to the last `Audit` call.
///
/// It keeps the review's bytes counted as in flight, so a queue should hold a summary instead.
pub(crate) struct Decision {
    pub(crate) snapshot: Arc<Snapshot>,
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
}

/// What the API server is told.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Answer {
    pub(crate) denial: Option<Denial>,
    pub(crate) warnings: Vec<String>,
    pub(crate) audit_annotations: BTreeMap<String, String>,
    /// One JSON Patch from the original object to the final one.
    pub(crate) patch: Option<Vec<u8>>,
}
