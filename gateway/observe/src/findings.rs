//! A bounded list of the distinct writes on which a route objected, or a shadow differed.
//!
//! It keeps what happened. What follows from that under today's exceptions is worked out when it is read.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use admission_gateway_record::{CallRecord, Record};
use serde::{Deserialize, Serialize};

const MAX_OF_ONE_LIST: usize = 500;
pub(crate) const MAX_OF_ALL_LISTS: usize = 2000;
/// So many are kept that differ only in messages, labels or Pods' names. An exception may cover one and not the next.
const MAX_VARIANTS: usize = 16;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Findings {
    /// Oldest first.
    pub(crate) kept: VecDeque<Finding>,
    /// Whether some were dropped to make room.
    pub(crate) is_cut: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Finding {
    /// With only the call that objected, or a shadow and its primary.
    pub(crate) record: Arc<Record>,
    /// Whether a variant of it was dropped, for having too many.
    pub(crate) has_lost_variants: bool,
    #[serde(skip)]
    case: u64,
    #[serde(skip)]
    variant: u64,
    /// What an exception covered makes room first, then failures.
    #[serde(skip)]
    worth: (bool, bool),
}

pub(crate) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Finding {
    /// `call` is the one in `record` that the finding is about.
    pub(crate) fn new(record: Record, call: &CallRecord) -> Self {
        let (about, result) = (&record.about, record.shadows.first().map(|one| one.result));
        let failed = call.cause.is_some();
        let identity = call.objects_to.as_deref().map(|identity| {
            // Of a workload's Pods, only a StatefulSet's keep names that an exception could have.
            let is_stable = record
                .workload
                .as_ref()
                .is_none_or(|name| name.starts_with("StatefulSet/"));
            (
                is_stable.then_some(&identity.object),
                &identity.owners,
                &identity.labels,
            )
        });
        let what = (
            &about.namespace,
            record.object(),
            &about.user,
            failed,
            call.template,
        );
        Self {
            case: hash((what, &call.exception, call.existing_violation, result)),
            variant: hash((identity, (!failed).then(|| record.nameless(&call.message)))),
            worth: (call.exception.is_none(), !failed),
            record: Arc::new(record),
            has_lost_variants: false,
        }
    }
}

impl Findings {
    pub(crate) fn add(&mut self, mut new: Finding) {
        let alike = || (0..self.kept.len()).filter(|place| self.kept[*place].case == new.case);
        let same = alike().find(|place| self.kept[*place].variant == new.variant);
        if let Some(place) =
            same.or_else(|| alike().next().filter(|_| alike().count() == MAX_VARIANTS))
        {
            let old = self.kept.remove(place);
            new.has_lost_variants = same.is_none() || old.is_some_and(|old| old.has_lost_variants);
        }
        self.kept.push_back(new);
        if self.kept.len() > MAX_OF_ONE_LIST {
            self.drop_one();
        }
    }

    pub(crate) fn drop_one(&mut self) {
        if let Some(least) = (0..self.kept.len()).min_by_key(|place| self.kept[*place].worth) {
            self.kept.remove(least);
            self.is_cut = true;
        }
    }
}
