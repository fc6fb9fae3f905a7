//! A review that a replica or a log tells of, and the one record that the reviews of a write make.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::{Part, Phase, Record};

/// The API server calls validating entries at once, and each mutating one as soon as the last has answered.
const SAME_WRITE_MS: f64 = 1000.0;
/// Other mutating webhooks may be called in between.
const NEXT_PHASE_MS: f64 = 10_000.0;

/// One review.
#[derive(Clone)]
pub struct Seen {
    /// Its own, or that of a later try that went the same way.
    pub record: Arc<Record>,
    /// When it arrived.
    pub time: Timestamp,
    /// The replica that answered it, if there are several.
    pub replica: Option<Arc<str>>,
}

impl Seen {
    /// Whether the record is this review's own, and so tells the object's name.
    pub(crate) fn is_kept(&self) -> bool {
        self.time == self.record.time
    }

    fn milliseconds_after(&self, other: &Self) -> f64 {
        self.time
            .duration_since(other.time)
            .div_duration_f64(SignedDuration::from_millis(1))
    }
}

impl Part for Seen {
    fn place(&self) -> (Phase, Timestamp) {
        (self.record.phase, self.time)
    }

    /// Mutators see a generated name only up to its last dash.
    fn subject(&self) -> String {
        let (about, object) = (&self.record.about, self.record.object());
        let stem = object.rfind('-').map_or(&*object, |dash| &object[..dash]);
        format!(
            "{:?}",
            (
                &about.namespace,
                stem,
                &about.kind,
                &about.sub_resource,
                about.operation,
                &about.user,
                about.dry_run
            )
        )
    }

    fn is_same_write(&self, other: &Self) -> bool {
        let (first, then) = if self.place() <= other.place() {
            (self, other)
        } else {
            (other, self)
        };
        let (one, next, gap) = (&first.record, &then.record, then.milliseconds_after(first));
        if one.follow_up != next.follow_up && one.about.uid == next.about.uid {
            return true;
        }
        let is_other_entry = one.entry != next.entry;
        let follows = match one.phase {
            Phase::Validate => gap < SAME_WRITE_MS && is_other_entry,
            Phase::Mutate => {
                one.allowed
                    && (0.0..one.elapsed_ms + NEXT_PHASE_MS).contains(&gap)
                    && (next.phase == Phase::Validate || is_other_entry)
            }
        };
        let (name, next_name) = (&one.about.name, &next.about.name);
        let is_generated =
            one.phase == Phase::Mutate && name.ends_with('-') && next_name.starts_with(name);
        let is_unnamed = one.workload.is_some()
            && !(first.is_kept() && then.is_kept())
            && one.workload == next.workload;
        follows && (name == next_name || is_generated || is_unnamed)
    }

    fn size(&self) -> usize {
        if self.is_kept() {
            self.record.size()
        } else {
            size_of::<Self>()
        }
    }
}

/// One brief record with the calls of all these reviews, under the name that the last one saw.
pub(crate) fn as_one(reviews: &[Seen]) -> Option<Record> {
    let (first, mut whole) = (
        reviews.first()?,
        reviews.last()?.record.brief_of(Vec::new(), |_| false),
    );
    (whole.time, whole.elapsed_ms, whole.calls_left_out) = (first.time, 0.0, 0);
    for review in reviews {
        let (part, offset) = (review.record.brief(), review.milliseconds_after(first));
        let (calls, shadows) = (whole.calls.len(), whole.shadows.len());
        whole.calls.extend(part.calls);
        whole.shadows.extend(part.shadows);
        let of_shadows = whole.shadows[shadows..].iter_mut().map(|one| &mut one.call);
        for call in whole.calls[calls..].iter_mut().chain(of_shadows) {
            (call.started_ms, call.objects_to) = (call.started_ms + offset, None);
        }
        whole.allowed &= part.allowed;
        whole.calls_left_out += part.calls_left_out;
        whole.elapsed_ms = whole.elapsed_ms.max(offset + part.elapsed_ms);
        whole.patch = whole.patch.or(part.patch);
        whole.workload = whole.workload.or(part.workload);
    }
    Some(whole)
}
