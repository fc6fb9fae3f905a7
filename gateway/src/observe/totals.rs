//! Running totals by backend and route, for the metrics and the status page.
//!
//! A reload keeps the totals of the names that stay and forgets the rest.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use admission_gateway_backends::Cause;
use admission_gateway_config::{Action, Config, Exception};
use parking_lot::Mutex;
use serde::Serialize;

use super::verdict::ReviewVerdict;
use crate::background;
use crate::engine::decision::{
    BackendId, CacheUse, Call, Decision, Effect, Phase, RouteId, Waiver,
};
use crate::engine::routing::ACTIONS;
use crate::engine::snapshot::{Snapshot, Snapshots};

const MAX_SAMPLES: usize = 128;
const MAX_OUTCOMES: usize = 20;

/// Readers copy one entry at a time, so a review never waits for a whole scrape.
pub(super) struct Totals {
    snapshots: Snapshots,
    reviews: Mutex<[Counts; 2]>,
    backends: Mutex<HashMap<BackendId, BackendTotals>>,
    /// Calls by their effect. The key has the call's action, which may be lower than the route's.
    routes: Mutex<BTreeMap<RouteToBackend, Counts>>,
    waived: Mutex<HashMap<WaiverOfBackend, u64>>,
}

/// How often each value of a label occurred.
#[derive(Clone, Default, Serialize)]
pub(super) struct Counts(BTreeMap<&'static str, u64>);

#[derive(Clone, Default)]
pub(super) struct BackendTotals {
    pub(super) effects: Counts,
    pub(super) failures: Counts,
    pub(super) cache: Counts,
    pub(super) warnings: u64,
    /// For a shadow, how its answers compared with its primary's.
    pub(super) comparisons: Counts,
    /// The microseconds that the latest calls took and whether they failed, oldest first.
    pub(super) samples: VecDeque<(u64, bool)>,
    /// Whether each of the latest calls failed, oldest first. Unlike the samples, this has cache
    /// hits and calls that failed before they were made.
    pub(super) outcomes: VecDeque<bool>,
    /// When a failure last refused a request.
    pub(super) last_failed_closed: Option<SystemTime>,
    /// When a failure last let a request through.
    pub(super) last_failed_open: Option<SystemTime>,
}

/// A route and one of its backends. A change of the route's action drops the totals of other actions.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RouteToBackend {
    pub(super) backend: BackendId,
    pub(super) route: RouteId,
    pub(super) action: Action,
}

/// An exception, or another waiver, and one of the backends that it is for.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct WaiverOfBackend {
    pub(super) waiver: String,
    pub(super) backend: BackendId,
}

impl Totals {
    pub(super) fn start(mut snapshots: Snapshots) -> Arc<Self> {
        let totals = Arc::new(Self {
            snapshots: snapshots.clone(),
            reviews: Mutex::default(),
            backends: Mutex::default(),
            routes: Mutex::default(),
            waived: Mutex::default(),
        });
        let following = totals.clone();
        let mut routes = RouteToBackend::all(&totals.snapshot().config);
        background::spawn("metrics", async move {
            while snapshots.changed().await.is_ok() {
                routes = following.forget_removed_names(&routes);
            }
        });
        totals
    }

    pub(super) fn count(&self, decision: &Decision) {
        self.reviews.lock()[decision.phase as usize].add(ReviewVerdict::of(decision).as_str());
        for call in &decision.calls {
            let backend = || call.backend.clone();
            self.backends.lock().entry(backend()).or_default().add(call);
            if let Some(waiver) = &call.waiver
                && call.effect() != Effect::Allowed
            {
                let key = WaiverOfBackend::new(waiver.name(), &call.backend);
                *self.waived.lock().entry(key).or_default() += 1;
            }
            let mut routes = self.routes.lock();
            for route in &call.routes {
                let key = RouteToBackend {
                    backend: backend(),
                    route: route.clone(),
                    action: call.action,
                };
                routes.entry(key).or_default().add(call.effect().as_str());
            }
        }
    }

    pub(super) fn count_shadows(&self, decision: &Decision) {
        for one in &decision.shadows {
            let mut backends = self.backends.lock();
            let totals = backends.entry(one.shadow.backend.clone()).or_default();
            totals.add(&one.shadow);
            totals.comparisons.add(one.result.as_str());
        }
    }

    /// The configuration in force, which says what names there are to ask about.
    pub(super) fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshots.borrow().clone()
    }

    pub(super) fn reviews(&self, phase: Phase, verdict: ReviewVerdict) -> u64 {
        self.reviews.lock()[phase as usize].get(verdict.as_str())
    }

    pub(super) fn backend(&self, name: &str) -> BackendTotals {
        self.backends.lock().get(name).cloned().unwrap_or_default()
    }

    /// Calls by their effect, under the route's action or a lower one, or `None` before the first.
    pub(super) fn route(&self, pair: &RouteToBackend) -> Option<Counts> {
        let routes = self.routes.lock();
        let parts = routes.range(pair.under(Action::Audit)..=pair.clone());
        parts.map(|(_, counts)| counts.clone()).reduce(Counts::plus)
    }

    pub(super) fn waived(&self, pair: &WaiverOfBackend) -> u64 {
        self.waived.lock().get(pair).copied().unwrap_or(0)
    }

    /// Takes the routes of the configuration before, and returns those of the one in force.
    fn forget_removed_names(&self, before: &BTreeSet<RouteToBackend>) -> BTreeSet<RouteToBackend> {
        let snapshot = self.snapshot();
        let backends: BTreeSet<_> = snapshot.callers.iter().map(|c| &c.name).collect();
        let routes = RouteToBackend::all(&snapshot.config);
        (self.backends.lock()).retain(|name, _| backends.contains(name));
        self.routes.lock().retain(|key, _| {
            let mut pairs = ACTIONS.into_iter().map(|action| key.under(action));
            // Under a new action, only the calls that were made under that very action stay.
            pairs.any(|pair| routes.contains(&pair) && (pair == *key || before.contains(&pair)))
        });
        let waivers = WaiverOfBackend::exceptions(&snapshot.config);
        let waivers: HashSet<_> = waivers
            .chain(WaiverOfBackend::others(&snapshot.config))
            .collect();
        self.waived.lock().retain(|key, _| waivers.contains(key));
        routes
    }
}

impl Counts {
    fn add(&mut self, label: &'static str) {
        *self.0.entry(label).or_default() += 1;
    }

    fn plus(mut self, other: Self) -> Self {
        for (label, count) in other.0 {
            *self.0.entry(label).or_default() += count;
        }
        self
    }

    pub(super) fn get(&self, label: &str) -> u64 {
        self.0.get(label).copied().unwrap_or(0)
    }
}

impl BackendTotals {
    fn add(&mut self, call: &Call) {
        let effect = call.effect();
        self.effects.add(effect.as_str());
        match effect {
            Effect::FailedClosed => self.last_failed_closed = Some(SystemTime::now()),
            Effect::FailedOpen => self.last_failed_open = Some(SystemTime::now()),
            _ => {}
        }
        if effect != Effect::Skipped {
            push_within(&mut self.outcomes, MAX_OUTCOMES, call.result.is_err());
        }
        if call.cache != CacheUse::Off {
            self.cache.add(call.cache.as_str());
        }
        match &call.result {
            Ok(verdict) => self.warnings += verdict.warnings.len() as u64,
            Err(failure) => self.failures.add(failure.cause.as_str()),
        }
        if reached_backend(call) {
            let sample = (call.elapsed.as_micros() as u64, call.result.is_err());
            push_within(&mut self.samples, MAX_SAMPLES, sample);
        }
    }
}

fn push_within<T>(latest: &mut VecDeque<T>, limit: usize, item: T) {
    if latest.len() == limit {
        latest.pop_front();
    }
    latest.push_back(item);
}

impl RouteToBackend {
    pub(super) fn all(config: &Config) -> BTreeSet<Self> {
        let pairs = config.routes.iter().flat_map(|route| {
            route.backends.iter().map(|backend| Self {
                backend: backend.as_str().into(),
                route: route.name.as_str().into(),
                action: route.action,
            })
        });
        pairs.collect()
    }

    fn under(&self, action: Action) -> Self {
        Self {
            action,
            ..self.clone()
        }
    }
}

impl WaiverOfBackend {
    pub(super) fn new(waiver: &str, backend: &str) -> Self {
        Self {
            waiver: waiver.into(),
            backend: backend.into(),
        }
    }

    /// The pairs that the file's exceptions make, in its order.
    pub(super) fn exceptions(config: &Config) -> impl Iterator<Item = Self> {
        config.exceptions.iter().flat_map(Self::of)
    }

    pub(super) fn of(exception: &Exception) -> impl Iterator<Item = Self> {
        let backends: BTreeSet<_> = exception.backends.iter().collect();
        (backends.into_iter()).map(|backend| Self::new(&exception.name, backend))
    }

    /// Overrides and existing violations, for every backend.
    pub(super) fn others(config: &Config) -> impl Iterator<Item = Self> {
        config.backends.iter().flat_map(|backend| {
            [Waiver::Override, Waiver::ExistingViolation]
                .map(|one| Self::new(one.name(), &backend.name))
        })
    }
}

/// The decision's own calls, then those to shadows.
pub(super) fn all_calls(decision: &Decision) -> impl Iterator<Item = &Call> {
    let shadows = decision.shadows.iter().map(|one| &one.shadow);
    decision.calls.iter().chain(shadows)
}

/// Cache hits and calls that were never made would hide how slow a backend is.
pub(super) fn reached_backend(call: &Call) -> bool {
    use Cause::*;
    let never_made = |cause| {
        matches!(
            cause,
            Version | Condition | Labels | Request | Overload | Breaker
        )
    };
    matches!(call.cache, CacheUse::Off | CacheUse::Miss)
        && call.effect() != Effect::Skipped
        && !call.result.as_ref().is_err_and(|f| never_made(f.cause))
}
