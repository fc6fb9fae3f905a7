//! Joins the records that one request to the API server left.
//!
//! The API server gives each webhook call a new uid, so records are joined by what they are about.
//! Alike requests, such as the Pods of one rollout, may be joined crosswise, which changes no count.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use admission_gateway_backends::Review;
use jiff::{SignedDuration, Timestamp};

use crate::engine::decision::Phase;
use crate::observe::decision_log::record::{CallRecord, Record};

/// The API server gives a whole request a minute.
const WINDOW: SignedDuration = SignedDuration::from_secs(60);
const MAX_OPEN: usize = 8192;
const MAX_OPEN_BYTES: usize = 64 << 20;
const MAX_CANDIDATES: usize = 1024;

pub(super) struct RecordedReview {
    pub(super) record: Record,
    /// The recorded review, made a dry run.
    pub(super) review: Arc<Review>,
    objects: blake3::Hash,
}

/// One request to the API server. It has at least one record, and mutations come first, in order.
pub(super) struct Write {
    parts: Vec<RecordedReview>,
    subject: String,
}

#[derive(Default)]
pub(super) struct Joiner {
    open: VecDeque<Write>,
    /// The number of writes taken so far. A write's number minus this is its index in `open`.
    taken: usize,
    /// The numbers of the open writes about each subject.
    by_subject: HashMap<String, VecDeque<usize>>,
    bytes: usize,
    now: Timestamp,
}

impl RecordedReview {
    pub(super) fn new(record: Record, review: Review) -> Self {
        let mut objects = blake3::Hasher::new();
        for object in [review.object(), review.old_object(), review.options()] {
            objects.update(&object.unwrap_or_default());
        }
        Self {
            record,
            review: Arc::new(review),
            objects: objects.finalize(),
        }
    }

    /// What the request is about. It uses `generateName`, since mutators see no generated name.
    fn subject(&self) -> String {
        let (review, about) = (&self.review, &self.record.about);
        let prefix = review.metadata().ok().flatten().map(|m| &*m.generate_name);
        let name = prefix.filter(|p| !p.is_empty()).unwrap_or(&about.name);
        let what = (
            &review.request_resource,
            &about.sub_resource,
            &about.namespace,
            name,
        );
        format!("{:?}", (what, about.operation, &about.user, about.dry_run))
    }

    fn is_same_write(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.record, &other.record);
        let names = [&self.review.name, &other.review.name];
        let same_name = names[0] == names[1] || names.iter().any(|name| name.is_empty());
        let other_entry =
            (ours.entry.as_ref().zip(theirs.entry.as_ref())).is_some_and(|(a, b)| a != b);
        let led_to = |first: &Record, then: &Record| first.allowed && first.time <= then.time;
        same_name
            && match (ours.phase, theirs.phase) {
                (Phase::Validate, Phase::Validate) => {
                    let converted = self.review.resource != other.review.resource;
                    other_entry && (converted || self.objects == other.objects)
                }
                (Phase::Mutate, Phase::Validate) => led_to(ours, theirs),
                (Phase::Validate, Phase::Mutate) => led_to(theirs, ours),
                (Phase::Mutate, Phase::Mutate) => {
                    other_entry && (led_to(ours, theirs) || led_to(theirs, ours))
                }
            }
    }
}

impl Write {
    pub(super) fn parts(&self) -> impl Iterator<Item = &RecordedReview> {
        self.parts.iter()
    }

    pub(super) fn in_phase(&self, phase: Phase) -> Vec<&RecordedReview> {
        self.parts()
            .filter(|part| part.record.phase == phase)
            .collect()
    }

    pub(super) fn last(&self) -> &RecordedReview {
        &self.parts[self.parts.len() - 1]
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &CallRecord> {
        self.parts().flat_map(|part| &part.record.calls)
    }

    pub(super) fn size(&self) -> usize {
        self.parts().map(|part| part.review.body().len()).sum()
    }

    /// Backends that were reached, but whose record is missing: another replica has it.
    pub(super) fn unrecorded(&self) -> BTreeSet<&str> {
        let mutations = self.in_phase(Phase::Mutate);
        if mutations.iter().any(|part| !part.record.allowed) {
            // The API server stopped there, so the others were not asked at all.
            return BTreeSet::new();
        }
        let named = self.parts().flat_map(|part| &part.record.elsewhere);
        let unrecorded = named.filter(|name| self.calls().all(|call| call.backend != **name));
        unrecorded.map(String::as_str).collect()
    }
}

impl Joiner {
    pub(super) fn add(&mut self, part: RecordedReview) {
        self.now = part.record.time;
        self.bytes += part.review.body().len();
        let subject = part.subject();
        let candidates = self.by_subject.entry(subject.clone()).or_default();
        let mut latest_first = candidates.iter().rev().take(MAX_CANDIDATES);
        let fits = |number: &&usize| {
            let mut others = self.open[**number - self.taken].parts();
            others.all(|other| part.is_same_write(other))
        };
        if let Some(number) = latest_first.find(fits) {
            let parts = &mut self.open[number - self.taken].parts;
            parts.push(part);
            parts.sort_by_key(|part| (part.record.phase == Phase::Validate, part.record.time));
        } else {
            candidates.push_back(self.taken + self.open.len());
            let parts = vec![part];
            self.open.push_back(Write { parts, subject });
        }
    }

    /// The oldest write, if no more of it can come or there is no room to wait.
    pub(super) fn take_finished(&mut self) -> Option<Write> {
        let age = self
            .now
            .duration_since(self.open.front()?.last().record.time);
        let finished = age > WINDOW || self.open.len() > MAX_OPEN || self.bytes > MAX_OPEN_BYTES;
        finished.then(|| self.take_oldest())?
    }

    pub(super) fn take_oldest(&mut self) -> Option<Write> {
        let write = self.open.pop_front()?;
        self.taken += 1;
        self.bytes -= write.size();
        let candidates = self.by_subject.get_mut(&write.subject)?;
        candidates.pop_front();
        if candidates.is_empty() {
            self.by_subject.remove(&write.subject);
        }
        Some(write)
    }
}
