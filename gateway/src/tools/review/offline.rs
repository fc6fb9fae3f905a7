//! Runs the engine for a command.

use std::collections::HashMap;
use std::sync::Arc;

use admission_gateway_backends::{Labels, Review, Verdict, json};
use jiff::Timestamp;
use jiff::civil::Date;
use serde_json::Value;

use crate::engine::decision::{Agreement, BackendId, Comparison, Decision, Effect, Phase};
use crate::engine::dispatch::{self, Question};
use crate::engine::plan::Selection;
use crate::engine::routing::NamespaceLabels;
use crate::engine::secrets;
use crate::engine::snapshot::Snapshot;
use crate::observe::decision_log::record::{CallRecord, ShadowRecord};

/// Fixed answers, for backends that are not to be called.
pub(crate) type Stubs = HashMap<BackendId, Arc<Verdict>>;

/// What a command pretends while it decides.
pub(crate) struct Simulation {
    pub(crate) now: Timestamp,
    pub(crate) stubs: Option<Arc<Stubs>>,
}

impl Simulation {
    pub(crate) fn at(now: Timestamp) -> Self {
        Self { now, stubs: None }
    }
}

/// How many requests are tried at once. The backends may be serving a cluster too.
pub(crate) fn concurrency(snapshot: &Snapshot) -> usize {
    let backends = snapshot.config.backends.iter();
    backends.fold(8, |most, b| most.min(b.max_concurrency.max(1) as usize))
}

pub(crate) async fn decide(
    snapshot: &Arc<Snapshot>,
    (phase, selection): (Phase, Selection),
    review: &Arc<Review>,
    labels: Option<&Arc<Labels>>,
    simulation: &Simulation,
) -> Decision {
    let labels = NamespaceLabels::given(labels);
    let question = Question {
        selection,
        now: simulation.now.into(),
        stubs: simulation.stubs.clone(),
        ..Question::offline(phase, review.clone(), labels)
    };
    let answered = dispatch::decide(snapshot.clone(), question).await;
    answered.complete().await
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

pub(crate) fn calls_of(decision: &Decision, shows_secrets: bool) -> Vec<CallRecord> {
    let review = &decision.review;
    let record = |call| match shows_secrets {
        true => CallRecord::new(call),
        false => CallRecord::new(&secrets::withhold(call, review)),
    };
    decision.calls.iter().map(record).collect()
}

pub(crate) fn shadows_of(decision: &Decision, shows_secrets: bool) -> Vec<ShadowRecord> {
    let record = |one: &Comparison| match shows_secrets {
        true => ShadowRecord::new(one, &one.shadow),
        false => ShadowRecord::new(one, &secrets::withhold(&one.shadow, &decision.review)),
    };
    decision.shadows.iter().map(record).collect()
}

/// A call's message, with what it was about and what lowered its action.
pub(crate) fn describe_call(call: &CallRecord) -> String {
    let subject = if call.template { "Pod template: " } else { "" };
    format!("{subject}{}{}", call.message, describe_waiver(call))
}

/// As in ` (exception legacy)`, or nothing.
pub(crate) fn describe_waiver(call: &CallRecord) -> String {
    match &call.exception {
        Some(name) if name.starts_with('(') => format!(" {name}"),
        Some(name) => format!(" (exception {name})"),
        None => String::new(),
    }
}

/// What a shadow did, as compared with its primary.
pub(crate) fn describe_shadow(shadow: &ShadowRecord) -> String {
    let (primary, call) = (&shadow.primary, &shadow.call);
    match shadow.result {
        Agreement::Same => format!("agrees with {primary}"),
        Agreement::Verdict if call.effect == Effect::WouldDeny => {
            format!("denies what {primary} allows: {}", describe_call(call))
        }
        Agreement::Verdict => format!("allows what {primary} denies"),
        Agreement::Patch => format!("patches differently from {primary}"),
        Agreement::Warnings => format!("warns differently from {primary}: {:?}", call.warnings),
        Agreement::Failed => format!("could not be compared with {primary}: {}", call.message),
    }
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
