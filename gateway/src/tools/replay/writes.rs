//! A recorded write, whose reviews' objects tell surely which records belong together.

use std::collections::BTreeSet;
use std::sync::Arc;

use admission_gateway_backends::Review;
use jiff::Timestamp;

use crate::record::{CallRecord, Part, Phase, Record};

pub(super) struct Replayed {
    pub(super) record: Record,
    /// The recorded review, made a dry run.
    pub(super) review: Arc<Review>,
    objects: blake3::Hash,
}

/// One request to the API server. It has at least one record, and mutations come first, in order.
pub(super) struct Write(pub(super) Vec<Replayed>);

impl Replayed {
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
}

impl Part for Replayed {
    fn place(&self) -> (Phase, Timestamp) {
        (self.record.phase, self.record.time)
    }

    fn size(&self) -> usize {
        self.review.body().len()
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
    pub(super) fn parts(&self) -> impl Iterator<Item = &Replayed> {
        self.0.iter()
    }

    pub(super) fn in_phase(&self, phase: Phase) -> Vec<&Replayed> {
        self.parts()
            .filter(|part| part.record.phase == phase)
            .collect()
    }

    pub(super) fn last(&self) -> &Replayed {
        &self.0[self.0.len() - 1]
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &CallRecord> {
        self.parts().flat_map(|part| &part.record.calls)
    }

    pub(super) fn size(&self) -> usize {
        self.parts().map(Part::size).sum()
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
        unrecorded.map(|name| &**name).collect()
    }
}
