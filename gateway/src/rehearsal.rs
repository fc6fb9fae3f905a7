//! Trying requests on a configuration without a cluster. Every request is sent as a dry run.

pub(crate) mod conformance;
pub(crate) mod documents;
pub(crate) mod explain;
mod kinds;
pub(crate) mod namespaces;
pub(crate) mod replay;
pub(crate) mod requests;
pub(crate) mod review;

use std::sync::Arc;

use admission_gateway_backends::{Labels, Review, json};
use serde_json::Value;

use crate::call::Phase;
use crate::decision::Decision;
use crate::decision_log::record::CallRecord;
use crate::dispatch::{self, Question};
use crate::registration::Selection;
use crate::routing::NamespaceLabels;
use crate::secrets::Secrets;
use crate::snapshot::Snapshot;

/// How many requests are tried at once. The backends may be serving a cluster too.
fn concurrency(snapshot: &Snapshot) -> usize {
    let backends = snapshot.config.backends.iter();
    backends.fold(8, |most, b| most.min(b.max_concurrency.max(1) as usize))
}

async fn decide(
    snapshot: &Arc<Snapshot>,
    (phase, selection): (Phase, Selection),
    review: &Arc<Review>,
    labels: Option<&Arc<Labels>>,
) -> Decision {
    let labels = labels.map_or(NamespaceLabels::Unknown, NamespaceLabels::Given);
    let question = Question {
        selection,
        ..Question::offline(phase, review.clone(), labels)
    };
    let answered = dispatch::decide(snapshot.clone(), question).await;
    answered.complete().await
}

fn calls_of(decision: &Decision) -> Vec<CallRecord> {
    let secrets = Secrets::of_decision(decision);
    let calls = decision.calls.iter();
    calls
        .map(|call| CallRecord::new(call, &decision.review, &secrets))
        .collect()
}

/// Null if there is none, or if it is nested too deeply to look into.
pub(crate) fn object_of(review: &Review) -> Value {
    let parsed = review.object().and_then(|raw| json::parse(&raw).ok());
    parsed.unwrap_or_default()
}

/// The first few paths at which two objects differ.
fn changed_paths(before: &Value, after: &Value) -> String {
    let changes = json_patch::diff(before, after);
    let mut paths: Vec<_> = changes.iter().take(5).map(|c| c.path().as_str()).collect();
    paths.extend((changes.len() > paths.len()).then_some("…"));
    paths.join(", ")
}
