//! A record cut down to a bounded size, for what keeps many of them.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::text::clip;
use crate::{Agreement, CallRecord, Record, RecordedPatch, Text};

/// Mutators are asked before names are validated, so a name can be as large as a request.
const MAX_NAME_BYTES: usize = 256;
const MAX_CALLS: usize = 16;
const MAX_ROUTES: usize = 32;
const MAX_WARNINGS: usize = 5;
const MAX_MESSAGE_BYTES: usize = 1000;
/// For all messages and warnings of one record.
const MAX_TEXT_BYTES: usize = 4000;
/// What a call takes beside its texts.
const CALL_BYTES: usize = size_of::<CallRecord>();

impl Record {
    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        let about = &self.about;
        let resource = &about.resource;
        let names = [
            &about.uid,
            &about.kind,
            &about.sub_resource,
            &about.namespace,
            &about.name,
            &about.user,
            &resource.group,
            &resource.version,
            &resource.resource,
        ];
        let owners = self.owners.iter().map(|one| &one.name);
        let names = names
            .into_iter()
            .chain(&self.workload)
            .chain(owners)
            .map(String::len);
        let calls = self.all_calls().map(|call| {
            let annotations = call
                .audit_annotations
                .iter()
                .flat_map(|(key, value)| [key, value]);
            let texts = call
                .warnings
                .iter()
                .chain(&call.audit_warnings)
                .chain(annotations);
            let texts = texts
                .map(|text| size_of::<Text>() + text.len())
                .sum::<usize>();
            CALL_BYTES
                + texts
                + call.message.len()
                + size_of_val(&*call.routes)
                + call.patch.as_ref().map_or(0, |patch| patch.bytes().len())
                + call
                    .objects_to
                    .as_ref()
                    .map_or(0, |identity| identity.size())
        });
        names.chain(calls).sum::<usize>()
            + self.patch.as_ref().map_or(0, |patch| patch.bytes().len())
    }

    /// The record itself if it is small, as nearly all are, and otherwise its [`Self::brief`].
    pub fn to_keep(self: &Arc<Self>) -> Arc<Self> {
        match self.size() {
            ..=MAX_TEXT_BYTES => self.clone(),
            _ => Arc::new(self.brief()),
        }
    }

    /// A copy of at most some 10 kB, without the content of patches and annotations. Refusals are kept first.
    pub fn brief(&self) -> Self {
        self.brief_of(self.calls.iter().collect(), |_| true)
    }

    /// The same, with only these calls and the wanted shadows.
    pub fn brief_of(&self, mut calls: Vec<&CallRecord>, wanted: impl Fn(&str) -> bool) -> Self {
        let mut shadows =
            Vec::from_iter(self.shadows.iter().filter(|one| wanted(&one.call.backend)));
        let all = calls.len() + shadows.len();
        if all > MAX_CALLS {
            shadows.sort_by_key(|one| one.result == Agreement::Same);
            shadows.truncate(MAX_CALLS / 4);
            calls.sort_by_key(|call| Reverse(call.outcome()));
            calls.truncate(MAX_CALLS - shadows.len());
        }
        let mut kept = Vec::from_iter(
            calls
                .into_iter()
                .chain(shadows.iter().map(|one| &one.call))
                .map(|call| (call, without_texts(call))),
        );
        add_texts(&mut kept);
        let mut calls = Vec::from_iter(kept.into_iter().map(|(_, brief)| brief));
        let of_shadows = calls.split_off(calls.len() - shadows.len());
        let short = |text: &String| clip(text, MAX_NAME_BYTES).to_owned();
        let mut about = self.about.clone();
        let resource = &mut about.resource;
        for name in [
            &mut about.uid,
            &mut about.kind,
            &mut about.sub_resource,
            &mut about.namespace,
            &mut about.name,
            &mut about.user,
            &mut resource.group,
            &mut resource.version,
            &mut resource.resource,
        ] {
            *name = short(name);
        }
        Self {
            about,
            configuration: self.configuration.clone(),
            entry: self.entry.clone(),
            workload: self.workload.as_ref().map(short),
            owners: Vec::new(),
            calls_left_out: self.calls_left_out + all - calls.len() - shadows.len(),
            calls,
            shadows: (shadows.into_iter().zip(of_shadows))
                .map(|(one, call)| crate::ShadowRecord {
                    call,
                    primary: one.primary.clone(),
                    result: one.result,
                })
                .collect(),
            follow_up: false,
            patch: self.patch.as_ref().map(|_| RecordedPatch::EMPTY),
            elsewhere: Vec::new(),
            namespace_labels: None,
            namespace_object: None,
            redacted: Vec::new(),
            review: None,
            ..*self
        }
    }
}

fn without_texts(call: &CallRecord) -> CallRecord {
    CallRecord {
        backend: call.backend.clone(),
        routes: call.routes.iter().take(MAX_ROUTES).cloned().collect(),
        routes_left_out: call.routes_left_out + call.routes.len().saturating_sub(MAX_ROUTES),
        exception: call.exception.clone(),
        check_exceptions: call.check_exceptions.clone(),
        message: Text::default(),
        warnings: Vec::new(),
        audit_warnings: Vec::new(),
        audit_annotations: Default::default(),
        patch: None,
        objects_to: call.objects_to.clone(),
        ..*call
    }
}

/// Spends a record's bytes on the reasons for its refusal, then on other reasons, then on warnings.
fn add_texts(calls: &mut [(&CallRecord, CallRecord)]) {
    let mut left = MAX_TEXT_BYTES;
    let mut keep = |text: &Text, sharers: usize| {
        let kept = text.cut((left / sharers).min(MAX_MESSAGE_BYTES));
        left = left.saturating_sub(kept.len());
        kept
    };
    for refuses in [true, false] {
        let reasons = calls
            .iter_mut()
            .filter(|(call, _)| !call.message.is_empty() && call.effect.refuses() == refuses);
        let reasons = Vec::from_iter(reasons);
        for (sharers, (call, brief)) in (1..=reasons.len()).rev().zip(reasons) {
            brief.message = keep(&call.message, sharers);
        }
    }
    for (call, brief) in calls {
        let own = call.own_warnings().count();
        // The warning that repeats the denial keeps only its place.
        brief.warnings.resize(
            call.warnings.len() + call.audit_warnings.len() - own,
            Text::default(),
        );
        brief.warnings.extend(
            call.own_warnings()
                .take(MAX_WARNINGS)
                .map(|text| keep(text, 1)),
        );
        brief.warnings_left_out += own.saturating_sub(MAX_WARNINGS);
    }
}
