//! What the page keeps of a decision: bounded in size, and without secrets.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use admission_gateway_config::Action;
use serde::Serialize;

use crate::engine::decision::{Agreement, BackendId, Call, Comparison, Decision, Effect, RouteId};
use crate::engine::secrets;
use crate::engine::workloads::ObjectName;
use crate::observe::verdict::ReviewVerdict;
use crate::text::clip;

const MAX_NAME_BYTES: usize = 256;
const MAX_CALLS: usize = 16;
const MAX_ROUTES: usize = 32;
const MAX_WARNINGS: usize = 5;
const MAX_MESSAGE_BYTES: usize = 1000;
/// For all messages and warnings of one decision.
const MAX_TEXT_BYTES: usize = 4000;

/// Times are in microseconds.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DecisionSummary {
    /// Since the epoch.
    pub(super) arrived: u64,
    elapsed: u64,
    uid: String,
    phase: &'static str,
    verdict: &'static str,
    operation: &'static str,
    kind: String,
    subresource: String,
    pub(super) namespace: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    workload: Option<String>,
    user: String,
    dry_run: bool,
    /// Those to shadows come last.
    calls: Vec<CallSummary>,
    calls_left_out: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CallSummary {
    backend: BackendId,
    routes: Vec<RouteId>,
    routes_left_out: usize,
    action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    exception: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    template: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    shadow_of: Option<BackendId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comparison: Option<&'static str>,
    effect: Effect,
    cache: &'static str,
    /// From the review's arrival.
    started: u64,
    elapsed: u64,
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    warnings_left_out: usize,
}

/// Whether the backend had no objection, warning or failure.
pub(super) fn is_ordinary(call: &Call) -> bool {
    let result = call.result.as_ref();
    result.is_ok_and(|verdict| verdict.denial.is_none() && verdict.warnings.is_empty())
}

impl DecisionSummary {
    pub(super) fn new(
        decision: &Decision,
        object_name: &str,
        workload: Option<ObjectName>,
    ) -> Self {
        let review = &decision.review;
        let own = decision.calls.iter().map(|call| (call, None));
        let shadows = (decision.shadows.iter()).map(|one| (&one.shadow, Some(one)));
        let mut calls: Vec<_> = own.chain(shadows).collect();
        let calls_left_out = calls.len().saturating_sub(MAX_CALLS);
        if calls_left_out > 0 {
            // Keeps the calls that refused the request, then the others with something to show.
            calls.sort_by_key(|(call, comparison)| {
                let effect = call.effect();
                (
                    !effect.refuses(),
                    comparison.is_none_or(|one| one.result == Agreement::Same),
                    effect == Effect::Allowed,
                    is_ordinary(call),
                )
            });
            calls.truncate(MAX_CALLS);
        }
        let mut summaries: Vec<_> = (calls.iter())
            .map(|(call, comparison)| CallSummary::new(call, *comparison))
            .collect();
        let spoken = summaries.iter_mut().zip(calls);
        let spoken = spoken.filter(|(_, (call, _))| !is_ordinary(call));
        let spoken = spoken.map(|(summary, (call, _))| (summary, secrets::withhold(call, review)));
        add_texts(spoken.collect());
        let short = |text: &str| clip(text, MAX_NAME_BYTES).to_owned();
        Self {
            arrived: since_epoch(decision.arrived),
            elapsed: microseconds(decision.elapsed),
            uid: short(&review.uid),
            phase: decision.phase.as_str(),
            verdict: ReviewVerdict::of(decision).as_str(),
            operation: review.operation.as_str(),
            kind: short(&review.kind.kind),
            subresource: short(&review.sub_resource),
            namespace: short(&review.namespace),
            name: short(object_name),
            workload: workload.map(|one| short(&one.to_string())),
            user: short(&review.user.username),
            dry_run: review.dry_run,
            calls: summaries,
            calls_left_out,
        }
    }

    /// As in `Deployment/web`: the workload, if there is one, since each of its Pods has a new name.
    pub(super) fn object(&self) -> String {
        let own = || format!("{}/{}", self.kind, self.name);
        self.workload.clone().unwrap_or_else(own)
    }

    /// A number that retries of this write share, on any replica. Messages may name a Pod, so they are left out.
    pub(super) fn series(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.namespace, self.object(), &self.subresource).hash(&mut hasher);
        (&self.user, self.operation, self.dry_run, self.verdict).hash(&mut hasher);
        for call in &self.calls {
            (&call.backend, &call.routes, &call.exception).hash(&mut hasher);
            (call.effect, call.comparison, call.warnings.len()).hash(&mut hasher);
        }
        // JavaScript's numbers have 53 bits.
        hasher.finish() >> 11
    }
}

impl CallSummary {
    fn new(call: &Call, comparison: Option<&Comparison>) -> Self {
        Self {
            backend: call.backend.clone(),
            routes: call.routes.iter().take(MAX_ROUTES).cloned().collect(),
            routes_left_out: call.routes.len().saturating_sub(MAX_ROUTES),
            action: call.action,
            exception: call.waiver.as_ref().map(|waiver| waiver.name().to_owned()),
            template: call.about_template,
            shadow_of: comparison.map(|one| one.primary.clone()),
            comparison: comparison.map(|one| one.result.as_str()),
            effect: call.effect(),
            cache: call.cache.as_str(),
            started: microseconds(call.started),
            elapsed: microseconds(call.elapsed),
            message: String::new(),
            warnings: Vec::new(),
            warnings_left_out: 0,
        }
    }
}

/// The reason for a denial or a failure.
pub(super) fn message(call: &Call) -> Option<&str> {
    match &call.result {
        Ok(_) => call.denial().map(|denial| denial.explanation()),
        Err(failure) => Some(&failure.detail),
    }
}

/// Spends a decision's bytes on the reasons for its refusal, then on other reasons, then on warnings.
fn add_texts(mut calls: Vec<(&mut CallSummary, Cow<Call>)>) {
    let mut left = MAX_TEXT_BYTES;
    let mut keep = |text: &str, sharers: usize| {
        let limit = (left / sharers).min(MAX_MESSAGE_BYTES);
        left -= clip(text, limit).len();
        shorten(text, limit)
    };
    for refuses in [true, false] {
        let reasons = calls.iter_mut().filter_map(|(summary, call)| {
            let reason = message(call).filter(|_| summary.effect.refuses() == refuses)?;
            Some((summary, reason))
        });
        let reasons: Vec<_> = reasons.collect();
        for (sharers, (summary, reason)) in (1..=reasons.len()).rev().zip(reasons) {
            summary.message = keep(reason, sharers);
        }
    }
    for (summary, call) in calls {
        let warnings = call.result.as_ref().map_or(&[][..], |one| &one.warnings);
        let first = warnings.iter().take(MAX_WARNINGS);
        summary.warnings = first.map(|text| keep(text, 1)).collect();
        summary.warnings_left_out = warnings.len().saturating_sub(MAX_WARNINGS);
    }
}

/// Cuts a text to `limit` bytes, and marks the cut.
pub(super) fn shorten(text: &str, limit: usize) -> String {
    let kept = clip(text, limit);
    [kept, if kept.len() < text.len() { "…" } else { "" }].concat()
}

pub(super) fn since_epoch(time: SystemTime) -> u64 {
    microseconds(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

fn microseconds(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}
