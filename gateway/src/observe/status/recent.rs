//! The latest decisions. Each sort has its own list, so a flood of one can't push out the others.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;

use super::summary::{DecisionSummary, is_ordinary, since_epoch};
use crate::engine::decision::{Agreement, BackendId, Decision, Effect};
use crate::observe::verdict::ReviewVerdict;

const KEPT_OF_EACH_SORT: usize = 200;
const SECOND: u64 = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Sort {
    Ordinary,
    Denied,
    FailedClosed,
    WouldDeny,
    FailedOpen,
    Warned,
    ShadowDiffers,
}

/// A list for each [`Sort`].
#[derive(Default)]
pub(super) struct Recent([Mutex<List>; 7]);

/// Where a decision was put.
pub(crate) struct Shown {
    sort: Sort,
    pub(super) summary: Arc<DecisionSummary>,
}

#[derive(Default)]
struct List {
    /// Oldest first.
    kept: VecDeque<Kept>,
    /// How many of them each backend is behind.
    shares: HashMap<BackendId, usize>,
    /// The arrival of the latest decision that was dropped without being counted in a retry.
    forgotten: Option<u64>,
}

#[derive(Clone, Serialize)]
pub(super) struct Kept {
    #[serde(flatten)]
    summary: Arc<DecisionSummary>,
    /// The same for a write and its retries. An ordinary decision has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    series: Option<u64>,
    /// Earlier decisions of the series, of which nothing else is left.
    #[serde(skip_serializing_if = "Option::is_none")]
    earlier: Option<Earlier>,
    #[serde(skip)]
    is_retried: bool,
    /// The first backend that refused it, or else objected or failed, or else warned.
    #[serde(skip)]
    backend: Option<BackendId>,
}

#[derive(Clone, Copy, Serialize)]
struct Earlier {
    count: u64,
    first: u64,
}

impl Sort {
    const ALL: [Self; 7] = [
        Self::Ordinary,
        Self::Denied,
        Self::FailedClosed,
        Self::WouldDeny,
        Self::FailedOpen,
        Self::Warned,
        Self::ShadowDiffers,
    ];

    fn of(decision: &Decision) -> Self {
        let any = |effect| decision.calls.iter().any(|call| call.effect() == effect);
        match ReviewVerdict::of(decision) {
            ReviewVerdict::Denied => Self::Denied,
            ReviewVerdict::Failed => Self::FailedClosed,
            _ if decision.calls.iter().all(is_ordinary) => {
                match (decision.shadows.iter()).all(|one| one.result == Agreement::Same) {
                    true => Self::Ordinary,
                    false => Self::ShadowDiffers,
                }
            }
            _ if any(Effect::WouldDeny) => Self::WouldDeny,
            _ if any(Effect::FailedOpen) => Self::FailedOpen,
            _ => Self::Warned,
        }
    }
}

impl Recent {
    pub(super) fn remember(&self, decision: &Decision) -> Shown {
        let sort = Sort::of(decision);
        let list = &self.0[sort as usize];
        // Finding a generated name or a workload means parsing metadata. That is wasted on an
        // ordinary decision while they come so fast that it will be gone within a second.
        let is_fleeting = sort == Sort::Ordinary
            && (list.lock().forgotten)
                .is_some_and(|time| since_epoch(decision.arrived).abs_diff(time) < SECOND);
        let (name, workload) = match is_fleeting {
            true => (&*decision.review.name, None),
            false => (decision.review.object_name(), decision.workload()),
        };
        let summary = Arc::new(DecisionSummary::new(decision, name, workload));
        let series = (sort != Sort::Ordinary).then(|| summary.series());
        let remarkable = decision.calls.iter().filter(|call| !is_ordinary(call));
        let call = remarkable.min_by_key(|call| {
            (
                !call.effect().refuses(),
                call.result.is_ok() && call.denial().is_none(),
            )
        });
        list.lock().push(Kept {
            backend: call.map(|call| call.backend.clone()),
            summary: summary.clone(),
            series,
            earlier: None,
            is_retried: false,
        });
        Shown { sort, summary }
    }

    /// Puts the decision, which now has its comparisons, in the place of what was shown without them.
    pub(super) fn amend(&self, shown: &Shown, decision: &Decision) {
        let name = decision.review.object_name();
        let amended = Arc::new(DecisionSummary::new(decision, name, decision.workload()));
        let mut list = self.0[shown.sort as usize].lock();
        let place = (list.kept.iter()).rposition(|kept| Arc::ptr_eq(&kept.summary, &shown.summary));
        if Sort::of(decision) != shown.sort {
            place.and_then(|place| list.remove(place));
            drop(list);
            self.remember(decision);
        } else if let Some(place) = place {
            list.kept[place].summary = amended;
        }
    }

    /// The decisions, newest first, and for each sort the time up to which some are missing.
    pub(super) fn read(&self) -> (Vec<Kept>, BTreeMap<Sort, u64>) {
        let (mut all, mut forgotten) = (Vec::new(), BTreeMap::new());
        for sort in Sort::ALL {
            let list = self.0[sort as usize].lock();
            all.extend(list.kept.iter().cloned());
            forgotten.extend(list.forgotten.map(|time| (sort, time)));
        }
        all.sort_by_key(|kept| Reverse(kept.summary.arrived));
        (all, forgotten)
    }
}

impl List {
    /// In a full list, retries make room first, and then the decisions of the backend that has the
    /// most. So neither a stuck workload nor a noisy policy can push out the rest.
    fn push(&mut self, new: Kept) {
        let series = new.series;
        if series.is_some()
            && let Some(before) = self.kept.iter_mut().rfind(|old| old.series == series)
        {
            before.is_retried = true;
        }
        if let Some(backend) = &new.backend {
            *self.shares.entry(backend.clone()).or_default() += 1;
        }
        self.kept.push_back(new);
        if self.kept.len() > KEPT_OF_EACH_SORT && series.and_then(|_| self.fold_a_retry()).is_none()
        {
            let most = self.shares.values().max();
            let share = |old: &Kept| self.shares.get(old.backend.as_ref()?);
            let place =
                (self.kept.iter()).position(|old| old.backend.is_none() || share(old) == most);
            let dropped = place.and_then(|place| self.remove(place));
            self.forgotten = self.forgotten.max(dropped.map(|old| old.summary.arrived));
        }
    }

    fn remove(&mut self, place: usize) -> Option<Kept> {
        let old = self.kept.remove(place)?;
        if let Some(backend) = &old.backend
            && let Some(share) = self.shares.get_mut(backend)
        {
            *share -= 1;
            if *share == 0 {
                self.shares.remove(backend);
            }
        }
        Some(old)
    }

    /// Drops the oldest decision that was retried, and counts it in the next of its series.
    fn fold_a_retry(&mut self) -> Option<()> {
        let place = self.kept.iter().position(|old| old.is_retried)?;
        let old = self.remove(place)?;
        let next = (self.kept.range_mut(place..)).find(|next| next.series == old.series)?;
        let first = old.summary.arrived;
        let Earlier { count, first } = old.earlier.unwrap_or(Earlier { count: 0, first });
        let count = count + 1;
        next.earlier = Some(Earlier { count, first });
        Some(())
    }
}
