//! What is counted outside decisions. Labels are static, so no request can add a series.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub(super) static REFUSED: Series<1> = Series::new();
pub(super) static RELOADS: Series<2> = Series::new();
pub(super) static CERTIFICATE_EXPIRY: Series<0> = Series::new();
pub(super) static DROPPED: Series<2> = Series::new();
pub(super) static QUEUED: Series<1> = Series::new();
pub(super) static DELIVERIES: Series<2> = Series::new();
static RELOAD_FAILING: Series<1> = Series::new();

/// What is followed on disk. The credentials are the backends' TLS files.
pub(crate) const RELOADABLE: [&str; 3] = ["configuration", "certificate", "credentials"];

/// A request or a connection that got no verdict.
pub(crate) fn refused(cause: &'static str) {
    REFUSED.add([cause], 1);
}

/// A try at loading one of [`RELOADABLE`] after it changed.
pub(crate) fn reloaded(what: &'static str, succeeded: bool) {
    RELOADS.add_outcome(what, succeeded);
    RELOAD_FAILING.set([what], u64::from(!succeeded));
}

/// Whether what is on disk was rejected, so that an older one is in force.
pub(crate) fn reload_is_failing(what: &str) -> bool {
    RELOAD_FAILING.read().any(|series| series == ([what], 1))
}

/// When the serving certificate expires, in seconds since the epoch.
pub(crate) fn certificate_installed(expires: i64) {
    CERTIFICATE_EXPIRY.set([], expires.try_into().unwrap_or(0));
}

/// What [`certificate_installed`] was last told.
pub(crate) fn certificate_expiry() -> Option<u64> {
    CERTIFICATE_EXPIRY.read().next().map(|(_, seconds)| seconds)
}

/// An item that a bounded queue could not take or deliver.
pub(crate) fn dropped(queue: &'static str, cause: &'static str) {
    DROPPED.add([queue, cause], 1);
}

/// How many items a bounded queue holds now.
pub(crate) fn queue_depth(queue: &'static str, items: usize) {
    QUEUED.set([queue], items as u64);
}

/// An Event, probe, notification or export that was sent, and how that ended.
pub(crate) fn delivered(what: &'static str, succeeded: bool) {
    DELIVERIES.add_outcome(what, succeeded);
}

/// The values of one metric with `N` labels. Slots are claimed once, so no update takes a lock.
pub(super) struct Series<const N: usize>([(OnceLock<[&'static str; N]>, AtomicU64); 64]);

impl<const N: usize> Series<N> {
    const fn new() -> Self {
        Self([const { (OnceLock::new(), AtomicU64::new(0)) }; 64])
    }

    fn value(&self, labels: [&'static str; N]) -> Option<&AtomicU64> {
        let mut slots = self.0.iter();
        let (_, value) = slots.find(|(owner, _)| *owner.get_or_init(|| labels) == labels)?;
        Some(value)
    }

    fn add(&self, labels: [&'static str; N], amount: u64) {
        if let Some(value) = self.value(labels) {
            value.fetch_add(amount, Relaxed);
        }
    }

    fn set(&self, labels: [&'static str; N], to: u64) {
        if let Some(value) = self.value(labels) {
            value.store(to, Relaxed);
        }
    }

    pub(super) fn read(&self) -> impl Iterator<Item = ([&'static str; N], u64)> {
        let slots = self.0.iter();
        slots.map_while(|(labels, value)| Some((*labels.get()?, value.load(Relaxed))))
    }
}

impl Series<2> {
    /// The other outcome appears too, at zero, so that `increase()` sees its first occurrence.
    fn add_outcome(&self, what: &'static str, succeeded: bool) {
        self.add([what, "success"], u64::from(succeeded));
        self.add([what, "failure"], u64::from(!succeeded));
    }
}
