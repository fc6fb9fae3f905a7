//! Runs the engine for a command.

use std::collections::HashMap;
use std::sync::Arc;

use admission_gateway_backends::{Review, Verdict, json};
use jiff::Timestamp;
use jiff::civil::Date;
use serde_json::Value;

use crate::engine::dispatch::Question;
use crate::engine::namespaces::{Namespace, NamespaceSource};
use crate::engine::snapshot::Snapshot;
use crate::engine::workloads::StoredWorkloads;
use crate::record::BackendId;

/// Fixed answers, for backends that are not to be called.
pub(crate) type Stubs = HashMap<BackendId, Arc<Verdict>>;

/// What a command pretends while it decides.
pub(crate) struct Simulation {
    pub(crate) now: Timestamp,
    pub(crate) stubs: Option<Arc<Stubs>>,
    pub(crate) stored: StoredWorkloads,
}

impl Simulation {
    pub(crate) fn at(now: Timestamp) -> Self {
        let stored = StoredWorkloads::Given(Arc::default());
        Self {
            now,
            stubs: None,
            stored,
        }
    }

    /// The `skipped` backends allow everything, unless they have a stub.
    pub(crate) fn stubbed(now: Timestamp, skipped: &[String], stubs: &Stubs) -> Self {
        let allowing = skipped.iter().map(|name| (name[..].into(), Arc::default()));
        let stubs = Some(Arc::new(allowing.chain(stubs.clone()).collect()));
        Self {
            stubs,
            ..Self::at(now)
        }
    }

    pub(crate) fn question(
        &self,
        review: Arc<Review>,
        namespace: Option<&Arc<Namespace>>,
    ) -> Question {
        Question {
            now: self.now.into(),
            stubs: self.stubs.clone(),
            stored: self.stored.clone(),
            ..Question::offline(review, NamespaceSource::given(namespace))
        }
    }
}

/// How many requests are tried at once. The backends may be serving a cluster too.
pub(crate) fn concurrency(snapshot: &Snapshot) -> usize {
    let backends = snapshot.config.backends.iter();
    backends.fold(8, |most, b| most.min(b.max_concurrency.max(1) as usize))
}

/// An RFC 3339 time, or a date, which stands for the start of that day in UTC.
pub(crate) fn parse_time(written: &str) -> Result<Timestamp, String> {
    let is_date = written
        .parse()
        .is_ok_and(|date: Date| date.to_string() == written);
    let time = if is_date { "T00:00:00Z" } else { "" };
    let parsed = format!("{written}{time}").parse();
    parsed.map_err(|_| format!("{written:?} is not a time like 2027-01-24 or 2027-01-24T12:00:00Z"))
}

/// The review's object. It is null if there is none, or if it is nested too deeply to parse.
pub(crate) fn object_of(review: &Review) -> Value {
    let parsed = review.object().and_then(|raw| json::parse(&raw).ok());
    parsed.unwrap_or_default()
}

/// The first few paths at which two objects differ.
pub(crate) fn changed_paths(before: &Value, after: &Value) -> String {
    let changes = json_patch::diff(before, after);
    let mut paths: Vec<_> = changes.iter().take(5).map(|c| c.path().as_str()).collect();
    paths.extend((changes.len() > paths.len()).then_some("…"));
    paths.join(", ")
}
