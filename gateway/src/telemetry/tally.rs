//! Running totals by route and backend, for the metrics and the status page.
//!
//! They are atomics laid out after the configuration in force. A reload keeps the totals of the
//! names that stay and forgets the rest.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use admission_gateway_backends::Cause;
use admission_gateway_config::Action;
use arc_swap::ArcSwap;
use opentelemetry::KeyValue;
use parking_lot::Mutex;

use super::counts::{Counts, Samples};
use crate::call::{CacheUse, Call, Effect};
use crate::decision::Decision;
use crate::snapshot::{Snapshot, Snapshots};

/// Stands for the names that got no series of their own. No real name has brackets.
pub(super) const OTHER: &str = "(other)";
const LABELLED_BACKENDS: usize = 500;

pub(crate) struct Tally {
    snapshots: Snapshots,
    layout: ArcSwap<Layout>,
    rearranging: Mutex<()>,
    /// By phase and [`Outcome`].
    pub(crate) reviews: [Counts<4>; 2],
}

/// The totals of one configuration.
pub(crate) struct Layout {
    pub(crate) snapshot: Arc<Snapshot>,
    /// In configuration order.
    pub(crate) backends: Vec<BackendEntry>,
    positions: HashMap<Arc<str>, usize>,
}

pub(crate) struct BackendEntry {
    pub(super) label: KeyValue,
    pub(crate) totals: Arc<BackendTotals>,
    /// By the name of each route that leads here.
    pub(crate) links: HashMap<String, Arc<Link>>,
}

#[derive(Default)]
pub(crate) struct BackendTotals {
    /// By [`Effect`].
    pub(crate) effects: Counts<7>,
    /// By [`Cause`].
    pub(crate) failures: Counts<12>,
    /// By [`CacheUse`].
    pub(crate) cache: Counts<4>,
    pub(crate) warnings: AtomicU64,
    pub(crate) samples: Samples,
}

/// One route's calls to one backend.
pub(crate) struct Link {
    pub(crate) action: Action,
    /// By [`Effect`].
    pub(crate) effects: Counts<7>,
    /// Whether it has series of its own. Settled once, so that no total moves between series.
    pub(super) labelled: OnceLock<bool>,
}

/// What a review came to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Outcome {
    #[default]
    Allowed,
    Patched,
    Denied,
    /// Refused, though no backend denied it.
    Failed,
}

pub(crate) const OUTCOMES: [Outcome; 4] = {
    use Outcome::*;
    [Allowed, Patched, Denied, Failed]
};

pub(crate) const EFFECTS: [Effect; 7] = {
    use Effect::*;
    [
        Allowed,
        Patched,
        Denied,
        WouldPatch,
        WouldDeny,
        FailedClosed,
        FailedOpen,
    ]
};

pub(crate) const CAUSES: [Cause; 12] = {
    use Cause::*;
    [
        Connection, Timeout, Deadline, Status, Reply, Patch, Version, Condition, Labels, Request,
        Overload, Breaker,
    ]
};

pub(crate) const LOOKUPS: [CacheUse; 3] = [CacheUse::Hit, CacheUse::Miss, CacheUse::Shared];

impl Tally {
    /// A process serves one configuration at a time, and has one set of metrics.
    pub(crate) fn of_process(snapshots: Snapshots) -> &'static Self {
        static TALLY: OnceLock<Tally> = OnceLock::new();
        TALLY.get_or_init(|| {
            let mut changes = snapshots.clone();
            tokio::spawn(async move {
                // Lets go of the old snapshot even if no review or scrape follows.
                while changes.changed().await.is_ok() {
                    TALLY.get().map(Tally::layout);
                }
            });
            let snapshot = snapshots.borrow().clone();
            Self {
                layout: ArcSwap::from_pointee(Layout::new(snapshot, None)),
                snapshots,
                rearranging: Mutex::new(()),
                reviews: Default::default(),
            }
        })
    }

    /// The totals of the configuration in force.
    pub(crate) fn layout(&self) -> Arc<Layout> {
        let _alone = self.rearranging.lock();
        let (snapshot, layout) = (self.snapshots.borrow().clone(), self.layout.load());
        if !Arc::ptr_eq(&layout.snapshot, &snapshot) {
            let rearranged = Layout::new(snapshot, Some(&layout));
            self.layout.store(Arc::new(rearranged));
        }
        self.layout.load_full()
    }

    /// Tells `timed` of each call that waited for its backend, with the backend's label.
    pub(super) fn count(&self, decision: &Decision, timed: impl Fn(&KeyValue, Duration)) {
        self.reviews[decision.phase as usize].add(Outcome::of(decision) as usize);
        let mut layout = self.layout.load();
        if !Arc::ptr_eq(&layout.snapshot, &decision.snapshot) {
            layout = arc_swap::Guard::from_inner(self.layout());
        }
        for call in &decision.calls {
            let Some(backend) = layout.backend_of(call) else {
                continue;
            };
            backend.count(call);
            if reached_backend(call) {
                backend
                    .totals
                    .samples
                    .push(call.elapsed, call.result.is_err());
                timed(&backend.label, call.elapsed);
            }
        }
    }
}

/// Cache hits and calls that were never made would hide how slow a backend is.
fn reached_backend(call: &Call) -> bool {
    use Cause::*;
    let never_made = |cause| {
        matches!(
            cause,
            Version | Condition | Labels | Request | Overload | Breaker
        )
    };
    matches!(call.cache, CacheUse::Off | CacheUse::Miss)
        && !call.result.as_ref().is_err_and(|f| never_made(f.cause))
}

impl Layout {
    fn new(snapshot: Arc<Snapshot>, previous: Option<&Self>) -> Self {
        let before = |name: &str| previous?.backend(name);
        let names = || snapshot.callers.iter().map(|caller| &caller.name);
        let positions: HashMap<_, _> = names().cloned().zip(0..).collect();
        let mut backends: Vec<_> = (names().zip(0..))
            .map(|(name, position)| BackendEntry {
                label: if position < LABELLED_BACKENDS {
                    KeyValue::new("backend", name.clone())
                } else {
                    KeyValue::new("backend", OTHER)
                },
                totals: before(name).map(|b| b.totals.clone()).unwrap_or_default(),
                links: HashMap::new(),
            })
            .collect();
        for route in &snapshot.config.routes {
            for name in &route.backends {
                let kept = before(name).and_then(|backend| backend.links.get(&route.name));
                let kept = kept.filter(|link| link.action == route.action).cloned();
                let link = kept.unwrap_or_else(|| Link::new(route.action));
                if let Some(&position) = positions.get(name.as_str()) {
                    backends[position].links.insert(route.name.clone(), link);
                }
            }
        }
        Self {
            snapshot,
            backends,
            positions,
        }
    }

    pub(crate) fn backend(&self, name: &str) -> Option<&BackendEntry> {
        self.backends.get(*self.positions.get(name)?)
    }

    /// The position is right unless the review began before a reload.
    fn backend_of(&self, call: &Call) -> Option<&BackendEntry> {
        match self.snapshot.callers.get(call.position) {
            Some(caller) if Arc::ptr_eq(&caller.name, &call.backend) => {
                self.backends.get(call.position)
            }
            _ => self.backend(&call.backend),
        }
    }
}

impl BackendEntry {
    fn count(&self, call: &Call) {
        let (totals, effect) = (&self.totals, call.effect() as usize);
        totals.effects.add(effect);
        if call.cache != CacheUse::Off {
            totals.cache.add(call.cache as usize);
        }
        match &call.result {
            Err(failure) => totals.failures.add(failure.cause as usize),
            Ok(verdict) if verdict.warnings.is_empty() => {}
            Ok(verdict) => {
                _ = totals
                    .warnings
                    .fetch_add(verdict.warnings.len() as u64, Relaxed)
            }
        }
        for link in call.routes.iter().filter_map(|r| self.links.get(&**r)) {
            link.effects.add(effect);
        }
    }
}

impl Link {
    fn new(action: Action) -> Arc<Self> {
        Arc::new(Self {
            action,
            effects: Counts::default(),
            labelled: OnceLock::new(),
        })
    }
}

impl Outcome {
    pub(crate) fn of(decision: &Decision) -> Self {
        let denies = |call: &Call| call.effect() == Effect::Denied;
        match (&decision.answer.denial, &decision.answer.patch) {
            (Some(_), _) if decision.calls.iter().any(denies) => Self::Denied,
            (Some(_), _) => Self::Failed,
            (None, Some(_)) => Self::Patched,
            (None, None) => Self::Allowed,
        }
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Patched => "patched",
            Self::Denied => "denied",
            Self::Failed => "failed",
        }
    }
}
