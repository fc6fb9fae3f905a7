//! Finds the differences that a client would notice between the recorded calls and the new ones,
//! and the backend that causes each.

use std::collections::{BTreeMap, BTreeSet};

use admission_gateway_backends::Cause;
use admission_gateway_config::Action;
use serde::Serialize;

use super::rerun::Rerun;
use super::writes::Write;
use crate::record::{Agreement, CallRecord, OVERRIDE, Outcome};
use crate::tools::review::offline::changed_paths;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    NewlyDenied,
    NewlyAllowed,
    NewlyWarned,
    NoLongerWarned,
    PatchedDifferently,
    /// An `Audit` route would record a denial.
    NewlyFlagged,
    /// A backend gave no answer now, or the namespace's labels are unknown.
    Undecided,
    /// A shadow answers differently from its primary, or not at all. No client would notice.
    ShadowDiffers,
}

#[derive(Default)]
pub(super) struct Comparison {
    /// A detail for each change and backend.
    pub(super) changes: BTreeMap<(Change, String), String>,
    pub(super) is_partial: bool,
}

pub(super) fn compare(write: &Write, rerun: &Rerun) -> Comparison {
    let mut comparison = Comparison::default();
    let mut left_out = write.unrecorded();
    // An override is not part of any configuration.
    let is_overridden = |call: &&CallRecord| call.exception.as_deref() == Some(OVERRIDE);
    let overridden = write.calls().filter(is_overridden);
    left_out.extend(overridden.map(|call| &*call.backend));
    for now in &rerun.calls {
        let mut earlier = write.calls().filter(|then| then.backend == now.backend);
        let then = earlier.find(|then| then.template == now.template);
        match (then.is_some_and(is_outage), is_outage(now)) {
            // The backend has recovered, which the configuration did not cause.
            (true, false) if then.is_some_and(|then| then.action == now.action) => {
                left_out.insert(&now.backend);
            }
            (false, true) if !left_out.contains(&*now.backend) => {
                comparison.note(Change::Undecided, now, &now.message);
            }
            _ => {}
        }
    }
    comparison.is_partial = !left_out.is_empty();
    let failed: BTreeSet<_> = comparison.changes.keys().map(|key| key.1.clone()).collect();
    for shadow in rerun.shadows.iter().filter(|s| s.result != Agreement::Same) {
        comparison.note(Change::ShadowDiffers, &shadow.call, &shadow.describe());
    }
    let counts =
        |call: &&CallRecord| !left_out.contains(&*call.backend) && !failed.contains(&*call.backend);
    let then: Vec<_> = write.calls().filter(counts).collect();
    let now: Vec<_> = rerun.calls.iter().filter(counts).collect();
    // Without a mutator's answer, the others were shown another object, or were not asked.
    let mut mutators = rerun.calls.iter().take(rerun.mutator_calls);
    if mutators.any(|call| call.action == Action::Deny && failed.contains(&*call.backend)) {
        return comparison;
    }

    match [&then, &now].map(|calls| calls.iter().any(|call| call.effect.refuses())) {
        [true, true] => {}
        [false, true] => comparison.note_refusals(Change::NewlyDenied, &now),
        [true, false] => {
            // A backend that gave no answer might deny it still.
            if failed.is_empty() {
                comparison.note_refusals(Change::NewlyAllowed, &then);
                comparison.note_warnings(Change::NewlyWarned, &now, &then);
            }
        }
        [false, false] => {
            comparison.note_warnings(Change::NewlyWarned, &now, &then);
            comparison.note_warnings(Change::NoLongerWarned, &then, &now);
            comparison.note_patches(rerun, &then, &now);
            comparison.note_flags(&then, &now);
        }
    }
    comparison
}

/// A failure that says nothing about the configuration, unlike a condition or a patch that fails.
fn is_outage(call: &CallRecord) -> bool {
    let from_configuration = [Cause::Condition, Cause::Version, Cause::Patch];
    call.cause
        .is_some_and(|cause| !from_configuration.contains(&cause))
}

impl Comparison {
    fn note(&mut self, change: Change, call: &CallRecord, detail: &str) {
        let key = (change, call.backend.to_string());
        self.changes.entry(key).or_insert_with(|| detail.into());
    }

    fn note_refusals(&mut self, change: Change, calls: &[&CallRecord]) {
        for call in calls.iter().filter(|call| call.effect.refuses()) {
            self.note(change, call, &call.describe());
        }
    }

    /// Notes the warnings of `these` that none of `others` gives. A withheld one can't be compared.
    fn note_warnings(&mut self, change: Change, these: &[&CallRecord], others: &[&CallRecord]) {
        let known: BTreeSet<_> = others.iter().flat_map(|call| &call.warnings).collect();
        for call in these {
            let own = others.iter().filter(|other| other.backend == call.backend);
            let own: Vec<_> = own.flat_map(|other| &other.warnings).collect();
            let mut both = own.iter().copied().chain(&call.warnings);
            let is_redacted = both.any(|warning| warning.is_withheld());
            let missing = call.warnings.iter().find(|w| !known.contains(w));
            if let Some(warning) = missing.filter(|_| own.is_empty() || !is_redacted) {
                self.note(change, call, warning);
            }
        }
    }

    fn note_patches(&mut self, rerun: &Rerun, then: &[&CallRecord], now: &[&CallRecord]) {
        let Some((before, after)) = rerun.differences.first() else {
            return;
        };
        let is_applied = |call: &&&CallRecord| call.effect == Outcome::Patched;
        let patches = |calls: &[&CallRecord], backend: &str| -> Vec<serde_json::Value> {
            let own = calls.iter().filter(|call| *call.backend == *backend);
            let patches = own.filter(is_applied).flat_map(|call| &call.patch);
            patches.map(|patch| patch.to_value()).collect()
        };
        let all: Vec<_> = then.iter().chain(now).filter(is_applied).collect();
        let differs =
            |call: &CallRecord| patches(then, &call.backend) != patches(now, &call.backend);
        // The same patches in another order can give another object.
        let reordered = !all.iter().any(|call| differs(call));
        for call in all.into_iter().filter(|call| reordered || differs(call)) {
            let paths = changed_paths(before, after);
            self.note(Change::PatchedDifferently, call, &paths);
        }
    }

    fn note_flags(&mut self, then: &[&CallRecord], now: &[&CallRecord]) {
        let would_deny = |call: &CallRecord| call.effect == Outcome::WouldDeny;
        let audits = now.iter().filter(|call| call.action == Action::Audit);
        for call in audits.filter(|call| would_deny(call)) {
            let mut earlier = then.iter().filter(|old| old.backend == call.backend);
            if !earlier.any(|old| would_deny(old)) {
                self.note(Change::NewlyFlagged, call, &call.describe());
            }
        }
    }
}
