//! Counters for what happens outside decisions. Labels are static, so no request can add a series.

use std::collections::BTreeMap;

use parking_lot::Mutex;

pub(super) static REFUSED: Series<1> = Series::new();
pub(super) static RELOADS: Series<2> = Series::new();
pub(super) static DROPPED: Series<2> = Series::new();
pub(super) static QUEUED: Series<1> = Series::new();
pub(super) static DELIVERIES: Series<2> = Series::new();

/// A request or a connection that got no verdict.
pub fn refused(cause: &'static str) {
    REFUSED.add([cause], 1);
}

/// A try at loading a file that changed.
pub fn reloaded(what: &'static str, succeeded: bool) {
    RELOADS.add_outcome(what, succeeded);
}

/// An item that a bounded queue could not take or deliver.
pub fn dropped(queue: &'static str, cause: &'static str) {
    DROPPED.add([queue, cause], 1);
}

/// How many items a bounded queue holds now.
pub fn queue_depth(queue: &'static str, items: usize) {
    QUEUED.0.lock().insert([queue], items as u64);
}

/// An Event, probe, notification or export that was sent, and how that ended.
pub fn delivered(what: &'static str, succeeded: bool) {
    DELIVERIES.add_outcome(what, succeeded);
}

/// The values of one metric with `N` labels.
pub(super) struct Series<const N: usize>(Mutex<BTreeMap<[&'static str; N], u64>>);

impl<const N: usize> Series<N> {
    const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    fn add(&self, labels: [&'static str; N], amount: u64) {
        *self.0.lock().entry(labels).or_default() += amount;
    }

    pub(super) fn read(&self) -> BTreeMap<[&'static str; N], u64> {
        self.0.lock().clone()
    }
}

impl Series<2> {
    /// The other outcome appears too, at zero, so that `increase()` sees its first occurrence.
    fn add_outcome(&self, what: &'static str, succeeded: bool) {
        self.add([what, "success"], u64::from(succeeded));
        self.add([what, "failure"], u64::from(!succeeded));
    }
}
