//! The latest decisions. Each outcome has its own list, so a flood of one can't push out the others.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use admission_gateway_record::{BackendId, Outcome, Record};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::findings::hash;

const MAX_RECORDS: usize = 200;
/// In one list, of the tries that are reduced to their times.
const MAX_RETRIES: usize = 10_000;

/// By outcome, and by whether an otherwise ordinary decision has a shadow that differs.
#[derive(Default)]
pub(crate) struct Recent(Mutex<BTreeMap<(Outcome, bool), List>>);

#[derive(Default)]
struct List {
    /// Oldest first.
    kept: VecDeque<Kept>,
    retries: usize,
    /// The arrival of the latest decision of which nothing is left.
    forgotten: Option<Timestamp>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Kept {
    pub(crate) record: Arc<Record>,
    /// When earlier tries came that went the same way, oldest first.
    #[serde(default, skip_serializing_if = "VecDeque::is_empty")]
    pub(crate) earlier: VecDeque<Timestamp>,
    /// Equal for a write and its retries: the first if their messages are alike too. An ordinary decision has none.
    #[serde(skip)]
    series: Option<[u64; 2]>,
    /// Whether the list has a later one of each series.
    #[serde(skip)]
    is_retried: [bool; 2],
    /// That of the most remarkable call.
    #[serde(skip)]
    backend: Option<BackendId>,
}

fn sort(record: &Record) -> (Outcome, bool) {
    match record.outcome() {
        outcome if outcome.is_remarkable() => (outcome, false),
        _ => (Outcome::Allowed, record.differences().next().is_some()),
    }
}

fn series(record: &Record) -> [u64; 2] {
    let about = &record.about;
    let calls = record
        .all_calls()
        .map(|call| (&call.backend, &call.routes, &call.exception, call.outcome()));
    let results = record.shadows.iter().map(|one| one.result);
    let write = (
        &about.namespace,
        record.object(),
        &about.sub_resource,
        &about.user,
        about.operation,
        about.dry_run,
    );
    let retries = hash((
        write,
        record.phase,
        &record.entry,
        Vec::from_iter(calls),
        Vec::from_iter(results),
    ));
    let messages = record
        .all_calls()
        .map(|call| record.nameless(&call.message));
    [hash((retries, Vec::from_iter(messages))), retries]
}

impl Recent {
    pub(crate) fn remember(&self, record: Arc<Record>) -> Arc<Record> {
        let sort = sort(&record);
        let is_ordinary = sort == (Outcome::Allowed, false);
        let remarkable = record
            .calls
            .iter()
            .rev()
            .filter(|_| !is_ordinary)
            .max_by_key(|call| call.outcome());
        let kept = Kept {
            series: (!is_ordinary).then(|| series(&record)),
            backend: remarkable.map(|call| call.backend.clone()),
            is_retried: [false; 2],
            earlier: VecDeque::new(),
            record: record.clone(),
        };
        let _freed_outside_the_lock = self.0.lock().entry(sort).or_default().push(kept);
        record
    }

    /// Puts a decision that now has its comparisons in the place of the record without them.
    pub(crate) fn replace(&self, old: &Arc<Record>, new: Arc<Record>) {
        let mut lists = self.0.lock();
        let list = lists.entry(sort(old)).or_default();
        let place = list
            .kept
            .iter()
            .rposition(|kept| Arc::ptr_eq(&kept.record, old));
        if sort(&new) != sort(old) {
            place.and_then(|place| list.kept.remove(place));
            drop(lists);
            self.remember(new);
        } else if let Some(place) = place {
            list.kept[place].record = new;
        }
    }

    /// The decisions, newest first, and for each outcome the time up to which some are missing.
    pub(crate) fn read(&self) -> (Vec<Kept>, BTreeMap<Outcome, Timestamp>) {
        let (mut all, mut forgotten) = (Vec::new(), BTreeMap::new());
        for ((outcome, _), list) in &*self.0.lock() {
            all.extend(list.kept.iter().cloned());
            let latest = list.forgotten.max(forgotten.get(outcome).copied());
            forgotten.extend(latest.map(|time| (*outcome, time)));
        }
        all.iter_mut()
            .for_each(|kept| kept.record = kept.record.brief().into());
        all.sort_by_key(|kept| std::cmp::Reverse(kept.record.time));
        (all, forgotten)
    }
}

impl List {
    /// In a full list, retries make room first, and then the decisions of the backend that has the
    /// most. So neither a stuck workload nor a noisy policy can push out the rest.
    fn push(&mut self, new: Kept) -> Option<Kept> {
        for (level, series) in new.series.into_iter().flatten().enumerate() {
            let before = self.kept.iter_mut().rfind(|old| old.is_of(level, series));
            before
                .into_iter()
                .for_each(|before| before.is_retried[level] = true);
        }
        let is_ordinary = new.series.is_none();
        self.kept.push_back(new);
        if self.kept.len() <= MAX_RECORDS
            || !is_ordinary && (0..2).any(|level| self.fold_a_retry(level).is_some())
        {
            return None;
        }
        let mut shares = HashMap::<_, usize>::new();
        for old in self.kept.iter().take_while(|_| !is_ordinary) {
            *shares.entry(&old.backend).or_default() += 1;
        }
        let most = shares.values().max();
        let place = self
            .kept
            .iter()
            .position(|old| is_ordinary || shares.get(&old.backend) == most)?;
        let dropped = self.kept.remove(place)?;
        self.retries -= dropped.earlier.len();
        self.forgotten = self.forgotten.max(Some(dropped.record.time));
        Some(dropped)
    }

    /// Drops the oldest decision that was retried, and notes its time with the next of its series.
    fn fold_a_retry(&mut self, level: usize) -> Option<()> {
        let place = self.kept.iter().position(|old| old.is_retried[level])?;
        self.kept[place].is_retried[level] = false;
        let series = self.kept[place].series?[level];
        let next =
            (place + 1..self.kept.len()).find(|next| self.kept[*next].is_of(level, series))?;
        let Kept {
            record,
            mut earlier,
            ..
        } = self.kept.remove(place)?;
        let next = &mut self.kept[next - 1];
        earlier.push_back(record.time);
        earlier.append(&mut next.earlier);
        next.earlier = earlier;
        self.retries += 1;
        if self.retries > MAX_RETRIES {
            let longest = self.kept.iter_mut().max_by_key(|one| one.earlier.len())?;
            self.forgotten = self.forgotten.max(longest.earlier.pop_front());
            self.retries -= 1;
        }
        Some(())
    }
}

impl Kept {
    fn is_of(&self, level: usize, series: u64) -> bool {
        self.series.is_some_and(|own| own[level] == series)
    }
}
