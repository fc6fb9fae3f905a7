//! Makes the record of a decision. This is where what a backend said is filtered, for every reader.

use admission_gateway_config::Action;
use jiff::Timestamp;

use super::{Call, Decision};
use crate::engine::plan::Selection;
use crate::engine::workloads::{self, ObjectName};
use crate::record::{
    About, CallRecord, Filter, Record, ShadowRecord, VERSION, is_sent_values, milliseconds,
};

impl Decision {
    /// `shows_secrets` is a command's flag of that name.
    pub(crate) fn record(&self, shows_secrets: bool) -> Record {
        let filter = Filter::new(&self.review, shows_secrets);
        let shadows = self.shadows.iter().map(|one| {
            let mut call = one.shadow.record(filter);
            // No client is told a shadow's warnings, but they may be what differs.
            let warnings = one
                .shadow
                .result
                .iter()
                .flat_map(|verdict| &verdict.warnings);
            call.warnings = warnings
                .map(|text| one.shadow.own_filter(filter).text(text))
                .collect();
            (call.audit_warnings, call.objects_to) = (Vec::new(), None);
            ShadowRecord {
                primary: one.primary.clone(),
                result: one.result,
                call,
            }
        });
        let workload = match self.predicted_pod {
            Some(_) => Some(ObjectName::of(&self.review).into()),
            None => workloads::workload(&self.review),
        };
        Record {
            version: VERSION,
            time: self.arrived.try_into().unwrap_or(Timestamp::MAX),
            configuration: self.snapshot.hash.clone(),
            phase: self.phase,
            entry: self.entry(),
            about: About::new(&self.review),
            workload,
            owners: self.owners.clone(),
            follow_up: false,
            allowed: self.answer.denial.is_none(),
            elapsed_ms: milliseconds(self.elapsed),
            calls: self.calls.iter().map(|call| call.record(filter)).collect(),
            calls_left_out: 0,
            shadows: shadows.collect(),
            patch: self.answer.patch.as_ref().map(|patch| filter.patch(patch)),
            elsewhere: Vec::new(),
            namespace_labels: None,
            namespace_object: None,
            redacted: Vec::new(),
            review: None,
        }
    }

    fn entry(&self) -> Option<String> {
        let Selection::Entry(number) = self.selection else {
            return None;
        };
        let entries = &self.snapshot.plan.entries;
        let mut in_phase = entries.iter().filter(|entry| entry.phase == self.phase);
        in_phase.nth(1).map(|_| entries[number].path.clone())
    }
}

impl Call {
    /// A backend that patches a Secret may have written a value itself.
    pub(in crate::engine) fn own_filter<'a>(&self, filter: Filter<'a>) -> Filter<'a> {
        let patches = || self.result.iter().any(|verdict| !verdict.patch.is_empty());
        filter.for_author(|| patches() || is_sent_values(&self.settings))
    }

    fn record(&self, filter: Filter<'_>) -> CallRecord {
        let (verdict, effect) = (self.result.as_ref().ok(), self.effect());
        let patch = verdict
            .map(|verdict| &verdict.patch)
            .filter(|patch| !patch.is_empty());
        let filter = self.own_filter(filter);
        let message = match &self.result {
            Ok(_) => self
                .denial()
                .map(|denial| filter.text(denial.explanation())),
            Err(failure) => Some(filter.failure(failure)),
        };
        let (warnings, audit_warnings) = self
            .warnings(filter)
            .partition(|_| self.action != Action::Audit);
        let annotations = verdict
            .into_iter()
            .flat_map(|verdict| &verdict.audit_annotations);
        CallRecord {
            backend: self.backend.clone(),
            routes: self.routes.clone(),
            routes_left_out: 0,
            action: self.action,
            exception: self.waiver.as_ref().map(|waiver| waiver.name().into()),
            check_exceptions: self.check_exceptions.clone(),
            template: self.about_template,
            effect,
            cache: self.cache,
            started_ms: milliseconds(self.started),
            elapsed_ms: milliseconds(self.elapsed),
            cause: self.result.as_ref().err().map(|failure| failure.cause),
            message: message.unwrap_or_default(),
            warnings,
            audit_warnings,
            warnings_left_out: 0,
            audit_annotations: annotations
                .map(|(key, value)| (filter.text(key), filter.text(value)))
                .collect(),
            patch: patch
                .filter(|_| self.changes_object)
                .map(|patch| filter.patch(patch)),
            existing_violation: self.is_existing,
            objects_to: self.identity.clone(),
        }
    }
}
