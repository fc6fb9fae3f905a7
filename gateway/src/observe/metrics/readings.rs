//! The series of each counter and gauge, as they are now.
//!
//! What can be expected is reported from zero, so that `increase()` sees its first occurrence.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use admission_gateway_backends::Cause;
use admission_gateway_config::{Action, Backend};
use parking_lot::Mutex;

use crate::cluster::registrar::Registered;
use crate::engine::caller::{self, Caller};
use crate::engine::decision::{CacheUse, Effect, Phase};
use crate::engine::failures::fails_closed;
use crate::engine::memory::Usage;
use crate::engine::snapshot::Snapshot;
use crate::observe::counters::Series;
use crate::observe::health::{Health, RELOADABLE};
use crate::observe::totals::{BackendTotals, RouteToBackend, Totals};
use crate::observe::verdict::ReviewVerdict;

/// Stands for the names that got no series of their own. No real name has brackets.
pub(super) const OTHER: &str = "(other)";
const LABELLED_BACKENDS: usize = 500;
/// How many pairs of a route and a backend get series of their own.
const LABELLED_ROUTES: usize = 1000;

const EFFECTS: [Effect; 8] = {
    use Effect::*;
    [
        Allowed,
        Patched,
        Denied,
        WouldPatch,
        WouldDeny,
        FailedClosed,
        FailedOpen,
        Skipped,
    ]
};

const CAUSES: [Cause; 12] = {
    use Cause::*;
    [
        Connection, Timeout, Deadline, Status, Reply, Patch, Version, Condition, Labels, Request,
        Overload, Breaker,
    ]
};

const LOOKUPS: [CacheUse; 3] = [CacheUse::Hit, CacheUse::Miss, CacheUse::Shared];

/// Takes one series: its labels' values and its own. Repeats add up.
pub(super) type Emit<'a> = &'a mut dyn FnMut(&[&str], u64);

/// What the readings are taken from.
pub(super) struct Sources {
    pub(super) totals: Arc<Totals>,
    pub(super) health: Arc<Health>,
    /// Whether a pair has series of its own. It is settled once, so no total moves between series.
    pub(super) labelled: Mutex<BTreeMap<RouteToBackend, bool>>,
}

/// The backends that have series of their own. The admin's come first.
pub(super) fn labelled_backends(snapshot: &Snapshot) -> impl Iterator<Item = &Arc<str>> {
    let of = |teams: bool| {
        (snapshot.callers.iter()).filter(move |one| one.settings.team.is_some() == teams)
    };
    of(false)
        .chain(of(true))
        .take(LABELLED_BACKENDS)
        .map(|caller| &caller.name)
}

pub(super) fn backend_label(snapshot: &Snapshot, name: &Arc<str>) -> Arc<str> {
    if snapshot.callers.len() <= LABELLED_BACKENDS
        || labelled_backends(snapshot).any(|one| one == name)
    {
        name.clone()
    } else {
        OTHER.into()
    }
}

pub(super) fn series<const N: usize>(series: &Series<N>, emit: Emit) {
    for (labels, value) in series.read() {
        emit(&labels, value);
    }
}

pub(super) fn reviews(sources: &Sources, emit: Emit) {
    for phase in [Phase::Mutate, Phase::Validate] {
        for verdict in ReviewVerdict::ALL {
            let count = sources.totals.reviews(phase, verdict);
            emit(&[phase.as_str(), verdict.as_str()], count);
        }
    }
}

/// Where there are too many pairs, the admin's get the series, and then those that are used first.
pub(super) fn route_calls(sources: &Sources, emit: Emit) {
    let config = &sources.totals.snapshot().config;
    let backends: BTreeMap<_, _> = config.backends.iter().map(|b| (&*b.name, b)).collect();
    let pairs: BTreeSet<_> = RouteToBackend::all(config);
    let mut labelled = sources.labelled.lock();
    labelled.retain(|pair, _| pairs.contains(pair));
    let is_admins = |pair: &RouteToBackend| {
        backends
            .get(&*pair.backend)
            .is_some_and(|one| one.team.is_none())
    };
    let of_admin = pairs.iter().filter(|pair| is_admins(pair)).count();
    // The teams' count starts with all that the admin's pairs may yet need.
    let mut taken = [of_admin, 0];
    for (pair, _) in labelled.iter().filter(|(_, has_own)| **has_own) {
        taken[usize::from(is_admins(pair))] += 1;
    }
    for pair in &pairs {
        let from_zero = (pairs.len() <= LABELLED_ROUTES).then(Default::default);
        let Some(effects) = sources.totals.route(pair).or(from_zero) else {
            continue;
        };
        let has_own = *labelled.entry(pair.clone()).or_insert_with(|| {
            let taken = &mut taken[usize::from(is_admins(pair))];
            *taken += 1;
            *taken <= LABELLED_ROUTES
        });
        let [route, backend] =
            [&*pair.route, &*pair.backend].map(|name| if has_own { name } else { OTHER });
        let (action, settings) = (format!("{:?}", pair.action), backends.get(&*pair.backend));
        for effect in EFFECTS {
            let count = effects.get(effect.as_str());
            if count > 0 || settings.is_some_and(|s| is_expected(effect, pair.action, s)) {
                emit(&[route, backend, &action, effect.as_str()], count);
            }
        }
    }
}

fn is_expected(effect: Effect, action: Action, backend: &Backend) -> bool {
    let enforced = action == Action::Deny;
    match effect {
        Effect::Allowed => true,
        Effect::Skipped => false,
        Effect::Denied => enforced,
        Effect::WouldDeny => !enforced,
        Effect::Patched => enforced && backend.mutating,
        Effect::WouldPatch => !enforced && backend.mutating,
        Effect::FailedClosed => fails_closed(action, backend.failure_policy),
        Effect::FailedOpen => !fails_closed(action, backend.failure_policy),
    }
}

pub(super) fn each_backend(sources: &Sources, mut visit: impl FnMut(&str, BackendTotals, &Caller)) {
    let snapshot = sources.totals.snapshot();
    for caller in &snapshot.callers {
        let label = backend_label(&snapshot, &caller.name);
        visit(&label, sources.totals.backend(&caller.name), caller);
    }
}

pub(super) fn backend_calls(sources: &Sources, emit: Emit) {
    each_backend(sources, |name, totals, _| {
        for effect in EFFECTS {
            emit(
                &[name, effect.as_str()],
                totals.effects.get(effect.as_str()),
            );
        }
    });
}

pub(super) fn backend_failures(sources: &Sources, emit: Emit) {
    each_backend(sources, |name, totals, _| {
        for cause in CAUSES {
            emit(&[name, cause.as_str()], totals.failures.get(cause.as_str()));
        }
    });
}

pub(super) fn backend_warnings(sources: &Sources, emit: Emit) {
    each_backend(sources, |name, totals, _| {
        emit(&[name], totals.warnings);
    });
}

pub(super) fn backend_hedges(sources: &Sources, emit: Emit) {
    each_backend(sources, |name, _, caller| {
        if caller.settings.hedge_after.is_some() {
            let state = caller.state();
            emit(&[name, "sent"], state.hedges_sent);
            emit(&[name, "over_budget"], state.hedges_over_budget);
        }
    });
}

pub(super) fn backend_state(sources: &Sources, emit: Emit, part: fn(caller::CallerState) -> u64) {
    each_backend(sources, |name, _, caller| {
        emit(&[name], part(caller.state()))
    });
}

pub(super) fn cache_lookups(sources: &Sources, emit: Emit) {
    each_backend(sources, |name, totals, caller| {
        if caller.settings.cache.is_some() {
            for lookup in LOOKUPS {
                emit(&[name, lookup.as_str()], totals.cache.get(lookup.as_str()));
            }
        }
    });
}

pub(super) fn cache_size(sources: &Sources, emit: Emit) {
    each_backend(sources, |name, _, caller| {
        if caller.settings.cache.is_some() {
            emit(&[name], caller.state().cache_bytes);
        }
    });
}

pub(super) fn last_reload(sources: &Sources, emit: Emit) {
    let failing = sources.health.failing_reloads.lock();
    for source in RELOADABLE {
        emit(&[source], (!failing.contains_key(source)).into());
    }
}

pub(super) fn restart_required(sources: &Sources, emit: Emit) {
    let config = &sources.totals.snapshot().config;
    emit(&[], sources.health.needs_restart(config).into());
}

pub(super) fn registration_current(sources: &Sources, emit: Emit) {
    match *sources.health.registration.borrow() {
        Registered::Unmanaged => {}
        Registered::Current => emit(&[], 1),
        Registered::Stale(_) => emit(&[], 0),
    }
}

pub(super) fn certificate_expiry(sources: &Sources, emit: Emit) {
    if let Some(seconds) = *sources.health.certificate_expiry.borrow() {
        emit(&[], seconds);
    }
}

pub(super) fn memory(sources: &Sources, emit: Emit, part: fn(&Usage) -> usize) {
    for usage in sources.totals.snapshot().memory.usage() {
        emit(
            &[&format!("{:?}", usage.action), usage.share],
            part(&usage) as u64,
        );
    }
}
