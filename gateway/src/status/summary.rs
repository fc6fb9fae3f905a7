//! What the page keeps of a decision: bounded in size, and without secrets.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use admission_gateway_config::Action;
use serde::Serialize;

use crate::call::{Call, Effect};
use crate::decision::Decision;
use crate::secrets::Secrets;
use crate::telemetry::tally::Outcome;
use crate::text::clip;

const MAX_NAME_BYTES: usize = 256;
const MAX_CALLS: usize = 16;
const MAX_ROUTES: usize = 3;
const MAX_WARNINGS: usize = 5;
const MAX_MESSAGE_BYTES: usize = 1000;
/// For all messages and warnings of one decision.
const MAX_WORDS_BYTES: usize = 4000;

/// Filled in place, so that an ordinary review allocates nothing. Times are in microseconds.
#[derive(Default, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Summary {
    /// Since the epoch.
    pub(super) arrived: u64,
    elapsed: u64,
    uid: String,
    phase: &'static str,
    verdict: &'static str,
    operation: &'static str,
    kind: String,
    subresource: String,
    namespace: String,
    name: String,
    user: String,
    dry_run: bool,
    calls: Vec<CallSummary>,
    calls_left_out: usize,
}

#[derive(Default, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct CallSummary {
    backend: String,
    routes: Vec<String>,
    routes_left_out: usize,
    action: Action,
    effect: &'static str,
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

impl Summary {
    pub(super) fn fill(&mut self, decision: &Decision) {
        let (review, arrived) = (&decision.review, since_epoch(decision.arrived));
        // A generated name takes a pass over the object. That is wasted on an entry which, like
        // the one that it replaces, will be gone within a second.
        let fleeting = arrived.abs_diff(self.arrived) < 1_000_000;
        set(
            &mut self.name,
            if fleeting {
                &review.name
            } else {
                review.object_name()
            },
        );
        set(&mut self.uid, &review.uid);
        set(&mut self.kind, &review.kind.kind);
        set(&mut self.subresource, &review.sub_resource);
        set(&mut self.namespace, &review.namespace);
        set(&mut self.user, &review.user.username);
        self.arrived = arrived;
        self.elapsed = microseconds(decision.elapsed);
        self.phase = decision.phase.as_str();
        self.verdict = Outcome::of(decision).as_str();
        self.operation = review.operation.as_str();
        self.dry_run = review.dry_run;

        let kept = decision.calls.len().min(MAX_CALLS);
        self.calls_left_out = decision.calls.len() - kept;
        self.calls.resize_with(kept, CallSummary::default);
        let mut words = Words {
            secrets: Secrets::of_decision(decision),
            room: MAX_WORDS_BYTES,
        };
        if self.calls_left_out == 0 {
            for (summary, call) in self.calls.iter_mut().zip(&decision.calls) {
                summary.fill(call, &mut words);
            }
            return;
        }
        let mut calls: Vec<_> = decision.calls.iter().collect();
        calls.sort_by_key(|call| {
            (
                !call.effect().refuses(),
                call.effect() == Effect::Allowed,
                is_ordinary(call),
            )
        });
        for (summary, call) in self.calls.iter_mut().zip(calls) {
            summary.fill(call, &mut words);
        }
    }
}

impl CallSummary {
    fn fill(&mut self, call: &Call, words: &mut Words) {
        set(&mut self.backend, &call.backend);
        self.routes
            .resize_with(call.routes.len().min(MAX_ROUTES), String::new);
        for (name, route) in self.routes.iter_mut().zip(&call.routes) {
            set(name, route);
        }
        self.routes_left_out = call.routes.len() - self.routes.len();
        self.action = call.action;
        self.effect = call.effect().as_str();
        self.cache = call.cache.as_str();
        self.started = microseconds(call.started);
        self.elapsed = microseconds(call.elapsed);
        let (message, warnings) = match &call.result {
            Ok(verdict) => (
                call.denial().map(|d| d.explanation()),
                &verdict.warnings[..],
            ),
            Err(failure) => (Some(failure.detail.as_str()), &[][..]),
        };
        self.message = message.map(|text| words.keep(text)).unwrap_or_default();
        self.warnings = warnings
            .iter()
            .take(MAX_WARNINGS)
            .map(|text| words.keep(text))
            .collect();
        self.warnings_left_out = warnings.len() - self.warnings.len();
    }
}

/// The allowance for what backends said about one review.
struct Words<'a> {
    secrets: Secrets<'a>,
    room: usize,
}

impl Words<'_> {
    fn keep(&mut self, text: &str) -> String {
        if self.room == 0 {
            return "…".into();
        }
        let clean = self.secrets.scrub(text);
        let kept = clip(&clean, self.room.min(MAX_MESSAGE_BYTES));
        self.room -= kept.len();
        [kept, if kept.len() < clean.len() { "…" } else { "" }].concat()
    }
}

fn set(field: &mut String, text: &str) {
    field.clear();
    field.push_str(clip(text, MAX_NAME_BYTES));
}

pub(super) fn since_epoch(time: SystemTime) -> u64 {
    microseconds(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

fn microseconds(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}
