//! The series of each counter and gauge, as they are now.
//!
//! What can be expected is reported from zero, so that `increase()` sees its first occurrence.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use admission_gateway_config::{Action, Backend, Config, FailurePolicy};
use admission_gateway_record::{
    Agreement, BackendLoad, CacheUse, Cause, EXISTING_VIOLATION, MemoryUsage, OVERRIDE, Outcome,
    Phase, RouteId,
};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::counters::Series;
use crate::totals::{BackendTotals, Figures, Totals};
use crate::{RELOADABLE, State};

/// Stands for the names that got no series of their own. No real name has brackets.
pub(super) const OTHER: &str = "(other)";
const LABELLED_BACKENDS: usize = 500;
/// How many pairs of a route and a backend get series of their own.
const LABELLED_ROUTES: usize = 1000;
/// How many exceptions, or pairs of one and a backend, get series of their own.
const LABELLED_EXCEPTIONS: usize = 1000;

const CAUSES: [Cause; 12] = {
    use Cause::*;
    [
        Connection, Timeout, Deadline, Status, Reply, Patch, Version, Condition, Labels, Request,
        Overload, Breaker,
    ]
};

/// Takes one series: its labels' values and its own. Repeats add up.
pub(super) type Emit<'a> = &'a mut dyn FnMut(&[&str], u64);

/// What the readings are taken from.
pub(super) struct Sources {
    pub(super) totals: Arc<Totals>,
    /// Whether a backend and route have series of their own. It is settled once, so no total moves between series.
    pub(super) labelled: Mutex<BTreeMap<(String, RouteId, Action), bool>>,
}

impl Sources {
    pub(super) fn state(&self) -> State {
        (self.totals.state)()
    }

    fn config(&self) -> Arc<Config> {
        self.totals.in_force.load().config.clone()
    }

    /// Visits each backend with its label and its figures.
    fn each_backend(&self, mut visit: impl FnMut(&str, &Backend, Figures)) {
        let config = self.config();
        for backend in &config.backends {
            visit(
                backend_label(&config, &backend.name),
                backend,
                self.totals.backend(&backend.name, BackendTotals::lifetime),
            );
        }
    }

    fn each_load(&self, mut visit: impl FnMut(&str, &Backend, BackendLoad)) {
        let loads = self.state().backends;
        self.each_backend(|label, backend, _| {
            visit(
                label,
                backend,
                loads.get(&*backend.name).copied().unwrap_or_default(),
            )
        });
    }
}

/// The backends that have series of their own. The admin's come first.
pub(super) fn labelled_backends(config: &Config) -> impl Iterator<Item = &str> {
    let of = |teams: bool| (config.backends.iter()).filter(move |one| one.team.is_some() == teams);
    of(false)
        .chain(of(true))
        .take(LABELLED_BACKENDS)
        .map(|backend| &*backend.name)
}

pub(super) fn backend_label<'a>(config: &Config, name: &'a str) -> &'a str {
    let has_own = config.backends.len() <= LABELLED_BACKENDS
        || labelled_backends(config).any(|one| one == name);
    if has_own { name } else { OTHER }
}

fn effects() -> impl Iterator<Item = Outcome> {
    Outcome::ALL
        .iter()
        .copied()
        .filter(|one| *one != Outcome::Warned)
}

pub(super) fn series<const N: usize>(series: &Series<N>, emit: Emit) {
    for (labels, value) in series.read() {
        emit(&labels, value);
    }
}

pub(super) fn reviews(sources: &Sources, emit: Emit) {
    for phase in Phase::ALL {
        let counts = sources.totals.reviews(*phase);
        for verdict in Outcome::VERDICTS {
            emit(&[phase.as_str(), verdict.as_verdict()], counts.get(verdict));
        }
    }
}

/// Where there are too many pairs, the admin's get the series, and then those that are used first.
pub(super) fn route_calls(sources: &Sources, emit: Emit) {
    let (config, mut pairs) = (sources.config(), BTreeMap::new());
    for backend in &config.backends {
        sources.totals.backend(&backend.name, |totals| {
            for (name, route) in &totals.routes {
                pairs.insert(
                    (backend.name.clone(), name.clone(), route.action),
                    (backend, route.lifetime()),
                );
            }
        });
    }
    let mut labelled = sources.labelled.lock();
    labelled.retain(|pair, _| pairs.contains_key(pair));
    // The teams' count starts with all that the admin's pairs may yet need.
    let mut taken = [
        pairs
            .values()
            .filter(|(backend, _)| backend.team.is_none())
            .count(),
        0,
    ];
    for (pair, _) in labelled.iter().filter(|(_, has_own)| **has_own) {
        taken[usize::from(pairs[pair].0.team.is_none())] += 1;
    }
    for (pair @ (_, route, action), (backend, counts)) in &pairs {
        if counts.0.is_empty() && pairs.len() > LABELLED_ROUTES {
            continue;
        }
        let has_own = *labelled.entry(pair.clone()).or_insert_with(|| {
            let taken = &mut taken[usize::from(backend.team.is_none())];
            *taken += 1;
            *taken <= LABELLED_ROUTES
        });
        let [route, name] =
            [&**route, &backend.name].map(|name| if has_own { name } else { OTHER });
        for effect in effects()
            .filter(|effect| counts.get(*effect) > 0 || is_expected(*effect, *action, backend))
        {
            emit(
                &[route, name, &format!("{action:?}"), effect.as_str()],
                counts.get(effect),
            );
        }
    }
}

fn is_expected(effect: Outcome, action: Action, backend: &Backend) -> bool {
    let enforced = action == Action::Deny;
    let fails_closed = enforced && backend.failure_policy == FailurePolicy::Fail;
    match effect {
        Outcome::Allowed => true,
        Outcome::Skipped | Outcome::Warned => false,
        Outcome::Denied => enforced,
        Outcome::WouldDeny => !enforced,
        Outcome::Patched => enforced && backend.mutating,
        Outcome::WouldPatch => !enforced && backend.mutating,
        Outcome::FailedClosed => fails_closed,
        Outcome::FailedOpen => !fails_closed,
    }
}

pub(super) fn backend_calls(sources: &Sources, emit: Emit) {
    sources.each_backend(|name, _, figures| {
        effects().for_each(|effect| emit(&[name, effect.as_str()], figures.effects.get(effect)))
    });
}

pub(super) fn backend_failures(sources: &Sources, emit: Emit) {
    sources.each_backend(|name, _, figures| {
        for cause in CAUSES {
            emit(&[name, cause.as_str()], figures.failures.get(cause));
        }
    });
}

pub(super) fn backend_warnings(sources: &Sources, emit: Emit) {
    sources.each_backend(|name, _, figures| emit(&[name], figures.warnings));
}

pub(super) fn backend_hedges(sources: &Sources, emit: Emit) {
    sources.each_load(|name, backend, load| {
        if backend.hedge_after.is_some() {
            emit(&[name, "sent"], load.hedges_sent);
            emit(&[name, "over_budget"], load.hedges_over_budget);
        }
    });
}

pub(super) fn backend_load(sources: &Sources, emit: Emit, part: fn(BackendLoad) -> u64) {
    sources.each_load(|name, _, load| emit(&[name], part(load)));
}

pub(super) fn cache_lookups(sources: &Sources, emit: Emit) {
    sources.each_backend(|name, backend, figures| {
        for lookup in CacheUse::ALL
            .iter()
            .filter(|one| backend.cache.is_some() && **one != CacheUse::Off)
        {
            emit(&[name, lookup.as_str()], figures.cache.get(*lookup));
        }
    });
}

pub(super) fn cache_size(sources: &Sources, emit: Emit) {
    sources.each_load(|name, backend, load| {
        backend
            .cache
            .iter()
            .for_each(|_| emit(&[name], load.cache_bytes))
    });
}

pub(super) fn shadow_comparisons(sources: &Sources, emit: Emit) {
    sources.each_backend(|name, backend, figures| {
        let Some(primary) = &backend.shadow_of else {
            return;
        };
        let primary = if name == OTHER { OTHER } else { primary };
        for result in Agreement::ALL {
            emit(
                &[name, primary, result.as_str()],
                figures.comparisons.get(*result),
            );
        }
    });
}

pub(super) fn waived_calls(sources: &Sources, emit: Emit) {
    let (config, mut waived) = (sources.config(), BTreeMap::new());
    sources.each_backend(|label, backend, figures| {
        for waiver in [OVERRIDE, EXISTING_VIOLATION] {
            figures
                .waived
                .get(waiver)
                .inspect(|tally| emit(&[waiver, label], tally.count));
        }
        waived.insert(backend.name.clone(), figures.waived);
    });
    let pairs = config.exceptions.iter().flat_map(|one| {
        BTreeSet::from_iter(&one.backends)
            .into_iter()
            .map(|backend| [&*one.name, backend])
    });
    for (number, pair @ [exception, backend]) in pairs.enumerate() {
        let tally = waived.get(backend).and_then(|all| all.get(exception));
        emit(
            if number < LABELLED_EXCEPTIONS {
                &pair
            } else {
                &[OTHER; 2]
            },
            tally.map_or(0, |tally| tally.count),
        );
    }
}

/// Where there are too many, those that end next get the series.
pub(super) fn exception_ends(sources: &Sources, emit: Emit) {
    let (config, now) = (sources.config(), Timestamp::now());
    let mut ends = Vec::from_iter(
        config
            .exceptions
            .iter()
            .filter_map(|one| Some((one.until?.end(), &*one.name))),
    );
    ends.sort_by_key(|&(end, _)| (end <= now, end));
    for (end, name) in ends.into_iter().take(LABELLED_EXCEPTIONS) {
        emit(&[name], seconds(end));
    }
}

pub(super) fn override_ends(sources: &Sources, emit: Emit) {
    for one in sources.state().overrides {
        emit(&[&one.backend, &one.action_name()], seconds(one.until));
    }
}

pub(super) fn last_reload(sources: &Sources, emit: Emit) {
    let failing = sources.state().reload_problems;
    for source in RELOADABLE {
        emit(&[source], (!failing.contains_key(source)).into());
    }
}

pub(super) fn memory(sources: &Sources, emit: Emit, part: fn(&MemoryUsage) -> usize) {
    for usage in sources.state().memory {
        emit(
            &[&format!("{:?}", usage.action), usage.share],
            part(&usage) as u64,
        );
    }
}

/// A gauge without labels, which may have no value.
pub(super) fn single(sources: &Sources, emit: Emit, value: fn(State) -> Option<u64>) {
    value(sources.state()).inspect(|value| emit(&[], *value));
}

pub(super) fn seconds(time: Timestamp) -> u64 {
    time.as_second().try_into().unwrap_or(0)
}
