//! Running totals and findings by backend and route, for the metrics and the status page.
//!
//! A reload forgets the names that are gone. Where it changes what a backend or a route does, the
//! page's figures start again, and the metrics count on.

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::sync::Arc;

use admission_gateway_config::{Action, Backend, Config, Route};
use admission_gateway_record::{
    Agreement, BackendId, CacheUse, CallRecord, Cause, Outcome, Phase, Record, RouteId,
};
use arc_swap::ArcSwap;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::findings::{Finding, Findings, MAX_OF_ALL_LISTS};
use crate::{InForce, State};

const MAX_SAMPLES: usize = 128;
const MAX_OUTCOMES: usize = 20;

pub(crate) struct Totals {
    pub(crate) in_force: ArcSwap<InForce>,
    pub(crate) state: Box<dyn Fn() -> State + Send + Sync>,
    /// Readers copy one backend at a time, so a review never waits for a whole scrape.
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    hash: Arc<str>,
    /// By [`Phase`].
    reviews: [Counts<Outcome>; 2],
    backends: BTreeMap<BackendId, BackendTotals>,
    /// In all lists together.
    findings: usize,
}

/// How often each value occurred.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Counts<K: Ord>(pub(crate) BTreeMap<K, u64>);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct BackendTotals {
    /// A hash of what its answers depend on, and when that last changed.
    pub(crate) policy: String,
    pub(crate) since: Timestamp,
    pub(crate) figures: Figures,
    #[serde(skip)]
    earlier: Figures,
    /// The milliseconds that the latest calls took and whether they failed, oldest first.
    pub(crate) samples: VecDeque<(f64, bool)>,
    /// When each of the latest calls came and whether it failed, oldest first. Unlike the samples,
    /// this has cache hits and calls that failed before they were made.
    pub(crate) outcomes: VecDeque<(Timestamp, bool)>,
    /// For a shadow.
    pub(crate) differences: Findings,
    pub(crate) routes: BTreeMap<RouteId, RouteTotals>,
}

/// What adds up, over time and over replicas.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Figures {
    pub(crate) effects: Counts<Outcome>,
    pub(crate) failures: Counts<Cause>,
    pub(crate) cache: Counts<CacheUse>,
    pub(crate) comparisons: Counts<Agreement>,
    pub(crate) warnings: u64,
    /// The reviews that its failures refused, and those that passed in spite of them.
    pub(crate) blocked: Tally,
    pub(crate) passed: Tally,
    /// By the name of the exception or other waiver.
    pub(crate) waived: BTreeMap<Arc<str>, Tally>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) count: u64,
    pub(crate) last: Option<Timestamp>,
}

/// One route's calls to one backend, under the route's action or a lower one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct RouteTotals {
    pub(crate) action: Action,
    /// A hash of which writes it takes and whether it enforces, and when that or its action last changed.
    pub(crate) scope: String,
    #[serde(skip)]
    since: Timestamp,
    pub(crate) effects: Counts<Outcome>,
    #[serde(skip)]
    earlier: Counts<Outcome>,
    pub(crate) objections: Findings,
}

impl Totals {
    pub(crate) fn new(in_force: InForce, state: Box<dyn Fn() -> State + Send + Sync>) -> Self {
        let mut ledger = Ledger::default();
        ledger.follow(&in_force, plan(&in_force.config));
        Self {
            in_force: ArcSwap::from_pointee(in_force),
            state,
            ledger: Mutex::new(ledger),
        }
    }

    pub(crate) fn reconfigure(&self, in_force: InForce) {
        let planned = plan(&in_force.config);
        self.ledger.lock().follow(&in_force, planned);
        self.in_force.store(Arc::new(in_force));
    }

    pub(crate) fn count(&self, record: &Record) {
        let objections = record.calls.iter().map(|call| {
            let only = || Finding::new(record.brief_of(vec![call], |_| false), call);
            call.objects_to.is_some().then(only)
        });
        let mut objections = match record.calls.iter().any(|call| call.objects_to.is_some()) {
            true => Vec::from_iter(objections).into_iter(),
            false => Default::default(),
        };
        let ledger = &mut *self.ledger.lock();
        ledger.reviews[record.phase as usize].add(record.verdict(), 1);
        // A review that outlived a reload says nothing of what the reload changed.
        let is_since = |since| record.configuration == ledger.hash || record.time >= since;
        for call in &record.calls {
            let objection = objections.next().flatten();
            let Some(backend) = ledger.backends.get_mut(&call.backend) else {
                continue;
            };
            backend.add(record, call, is_since(backend.since));
            for name in &call.routes {
                match backend.routes.get_mut(name) {
                    Some(route) if is_since(route.since) => {
                        route.effects.add(call.effect, 1);
                        ledger.findings -= route.objections.kept.len();
                        objection
                            .iter()
                            .for_each(|one| route.objections.add(one.clone()));
                        ledger.findings += route.objections.kept.len();
                    }
                    Some(route) if route.action == call.action => route.earlier.add(call.effect, 1),
                    _ => {}
                }
            }
        }
        ledger.make_room();
    }

    pub(crate) fn count_shadows(&self, record: &Record) {
        for one in &record.shadows {
            let difference = (one.result != Agreement::Same).then(|| {
                let is_primary = |call: &&CallRecord| {
                    call.backend == one.primary && call.template == one.call.template
                };
                let mut pair = record.brief_of(
                    Vec::from_iter(record.calls.iter().rfind(is_primary)),
                    |name| *name == *one.call.backend,
                );
                pair.shadows.retain(|other| {
                    (other.result, other.call.template) == (one.result, one.call.template)
                });
                Finding::new(pair, &one.call)
            });
            let ledger = &mut *self.ledger.lock();
            let Some(backend) = ledger.backends.get_mut(&one.call.backend) else {
                continue;
            };
            let is_current = record.configuration == ledger.hash || record.time >= backend.since;
            backend
                .add(record, &one.call, is_current)
                .comparisons
                .add(one.result, 1);
            ledger.findings -= backend.differences.kept.len();
            difference
                .into_iter()
                .filter(|_| is_current)
                .for_each(|one| backend.differences.add(one));
            ledger.findings += backend.differences.kept.len();
            ledger.make_room();
        }
    }

    pub(crate) fn reviews(&self, phase: Phase) -> Counts<Outcome> {
        self.ledger.lock().reviews[phase as usize].clone()
    }

    /// What `read` makes of one backend's totals.
    pub(crate) fn backend<T: Default>(
        &self,
        name: &str,
        read: impl FnOnce(&BackendTotals) -> T,
    ) -> T {
        self.ledger
            .lock()
            .backends
            .get(name)
            .map(read)
            .unwrap_or_default()
    }
}

/// Empty totals for each backend and route.
fn plan(config: &Config) -> BTreeMap<BackendId, BackendTotals> {
    let short = |described: serde_json::Value| {
        blake3::hash(described.to_string().as_bytes()).to_hex()[..8].to_owned()
    };
    let policy = |backend: &Backend| json!([backend.policy(), backend.mutating, backend.shadow_of]);
    let scope = |route: &Route| {
        let team = route
            .team
            .as_ref()
            .map(|team| (&team.namespaces, &team.namespace_selector));
        short(json!([
            route.matcher,
            team,
            route.workloads.is_some(),
            route.action == Action::Deny
        ]))
    };
    let (positions, mut planned) = (config.backend_positions(), BTreeMap::new());
    for backend in &config.backends {
        let primary = backend
            .shadow_of
            .as_deref()
            .and_then(|name| positions.get(name));
        let policy = short(json!([
            policy(backend),
            primary.map(|at| policy(&config.backends[*at]))
        ]));
        planned.insert(
            backend.name.as_str().into(),
            BackendTotals {
                policy,
                ..BackendTotals::default()
            },
        );
    }
    for route in &config.routes {
        let totals = RouteTotals {
            action: route.action,
            scope: scope(route),
            ..RouteTotals::default()
        };
        for name in &route.backends {
            if let Some::<&mut BackendTotals>(backend) = planned.get_mut(&**name) {
                backend
                    .routes
                    .insert(route.name.as_str().into(), totals.clone());
            }
        }
    }
    planned
}

impl Ledger {
    /// Carries over to the `planned` totals what still holds for them.
    fn follow(&mut self, in_force: &InForce, mut planned: BTreeMap<BackendId, BackendTotals>) {
        let now = Timestamp::now();
        let exceptions = std::collections::HashSet::<&str>::from_iter(
            in_force.config.exceptions.iter().map(|one| &*one.name),
        );
        for (name, new) in &mut planned {
            let mut old = self.backends.remove(name).unwrap_or_default();
            let is_same = old.policy == new.policy;
            for (name, route) in &mut new.routes {
                let mut before = old.routes.remove(name).unwrap_or_default();
                let holds = is_same && before.scope == route.scope;
                route.since = now;
                if holds {
                    route.objections = take(&mut before.objections);
                }
                // The action is a label of the route's series, so under another there is nothing to count on from.
                match (before.action == route.action, holds) {
                    (true, true) => {
                        (route.since, route.effects, route.earlier) =
                            (before.since, before.effects, before.earlier)
                    }
                    (true, false) => route.earlier = before.earlier.plus(&before.effects),
                    (false, _) => {}
                }
            }
            if is_same {
                *new = BackendTotals {
                    routes: take(&mut new.routes),
                    ..old
                };
            } else {
                (new.since, new.earlier) = (now, old.lifetime());
            }
            for figures in [&mut new.figures, &mut new.earlier] {
                figures
                    .waived
                    .retain(|name, _| name.starts_with('(') || exceptions.contains(&**name));
            }
        }
        (self.hash, self.backends) = (in_force.hash.clone(), planned);
        self.findings = self.lists().map(|list| list.kept.len()).sum();
    }

    fn lists(&mut self) -> impl Iterator<Item = &mut Findings> {
        self.backends.values_mut().flat_map(|backend| {
            let objections = backend
                .routes
                .values_mut()
                .map(|route| &mut route.objections);
            objections.chain([&mut backend.differences])
        })
    }

    /// The longest list makes room, so a noisy route costs a quiet one nothing.
    fn make_room(&mut self) {
        while self.findings > MAX_OF_ALL_LISTS {
            self.lists()
                .max_by_key(|list| list.kept.len())
                .map(Findings::drop_one);
            self.findings -= 1;
        }
    }
}

impl BackendTotals {
    /// Its figures since the process started, whatever it did then.
    pub(crate) fn lifetime(&self) -> Figures {
        self.earlier.clone().plus(&self.figures)
    }

    /// Returns the figures that the call went into.
    fn add(&mut self, record: &Record, call: &CallRecord, is_current: bool) -> &mut Figures {
        let (failed, once) = (
            call.cause.is_some(),
            Tally {
                count: 1,
                last: Some(record.time),
            },
        );
        if is_current && call.effect != Outcome::Skipped {
            push_within(&mut self.outcomes, MAX_OUTCOMES, (record.time, failed));
        }
        if is_current && reached_backend(call) {
            push_within(&mut self.samples, MAX_SAMPLES, (call.elapsed_ms, failed));
        }
        let figures = if is_current {
            &mut self.figures
        } else {
            &mut self.earlier
        };
        figures.effects.add(call.effect, 1);
        figures.warnings += call.own_warnings().count() as u64;
        if call.cache != CacheUse::Off {
            figures.cache.add(call.cache, 1);
        }
        if let Some(cause) = call.cause {
            figures.failures.add(cause, 1);
            // A backend may fail twice in one review: on a workload, and on its Pod.
            let first = record
                .calls
                .iter()
                .find(|other| (&other.backend, other.effect) == (&call.backend, call.effect));
            match call.effect {
                _ if !first.is_some_and(|first| std::ptr::eq(first, call)) => {}
                Outcome::FailedClosed => figures.blocked.add(once),
                _ if record.allowed => figures.passed.add(once),
                _ => {}
            }
        }
        for name in call.waivers().filter(|_| call.effect != Outcome::Allowed) {
            figures.waived.entry(name.clone()).or_default().add(once);
        }
        figures
    }
}

impl RouteTotals {
    pub(crate) fn lifetime(&self) -> Counts<Outcome> {
        self.earlier.clone().plus(&self.effects)
    }
}

impl Figures {
    pub(crate) fn plus(mut self, other: &Self) -> Self {
        self.blocked.add(other.blocked);
        self.passed.add(other.passed);
        for (name, tally) in &other.waived {
            self.waived.entry(name.clone()).or_default().add(*tally);
        }
        Self {
            effects: self.effects.plus(&other.effects),
            failures: self.failures.plus(&other.failures),
            cache: self.cache.plus(&other.cache),
            comparisons: self.comparisons.plus(&other.comparisons),
            warnings: self.warnings + other.warnings,
            ..self
        }
    }
}

impl Tally {
    pub(crate) fn add(&mut self, other: Self) {
        (self.count, self.last) = (self.count + other.count, self.last.max(other.last));
    }
}

impl<K: Ord> Default for Counts<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord + Copy> Counts<K> {
    fn add(&mut self, value: K, count: u64) {
        *self.0.entry(value).or_default() += count;
    }

    pub(crate) fn plus(mut self, other: &Self) -> Self {
        other
            .0
            .iter()
            .for_each(|(value, count)| self.add(*value, *count));
        self
    }

    pub(crate) fn get(&self, value: K) -> u64 {
        self.0.get(&value).copied().unwrap_or(0)
    }
}

fn push_within<T>(latest: &mut VecDeque<T>, limit: usize, item: T) {
    if latest.len() == limit {
        latest.pop_front();
    }
    latest.push_back(item);
}

/// Cache hits and calls that were never made would hide how slow a backend is.
pub(crate) fn reached_backend(call: &CallRecord) -> bool {
    use Cause::*;
    matches!(call.cache, CacheUse::Off | CacheUse::Miss)
        && call.effect != Outcome::Skipped
        && !matches!(
            call.cause,
            Some(Version | Condition | Labels | Request | Overload | Breaker)
        )
}

#[cfg(test)]
mod tests;
