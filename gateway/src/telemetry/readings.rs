//! The series of each counter and gauge, as they are now.
//!
//! What can be expected is reported from zero, so that `increase()` sees its first occurrence.

use std::sync::atomic::Ordering::Relaxed;

use admission_gateway_config::{Action, Backend};

use super::metrics::{self, Series};
use super::tally::{BackendTotals, CAUSES, EFFECTS, LOOKUPS, OTHER, OUTCOMES, Tally};
use crate::call::{Effect, Phase, fails_closed};
use crate::caller::{Caller, Health};

/// Takes one series: its labels' values and its own. Repeats add up.
pub(super) type Emit<'a> = &'a mut dyn FnMut(&[&str], u64);

/// How many pairs of a route and a backend get series of their own.
const LABELLED_LINKS: usize = 1000;

pub(super) fn series<const N: usize>(series: &Series<N>, emit: Emit) {
    for (labels, value) in series.read() {
        emit(&labels, value);
    }
}

pub(super) fn reviews(tally: &Tally, emit: Emit) {
    for phase in [Phase::Mutate, Phase::Validate] {
        for outcome in OUTCOMES {
            let count = tally.reviews[phase as usize].get(outcome as usize);
            emit(&[phase.as_str(), outcome.as_str()], count);
        }
    }
}

/// Where there are too many pairs, those that are used first get the series.
pub(super) fn route_calls(tally: &Tally, emit: Emit) {
    let layout = tally.layout();
    let links = || layout.backends.iter().flat_map(|b| b.links.values());
    let all_fit = links().count() <= LABELLED_LINKS;
    let mut labelled = links()
        .filter(|link| link.labelled.get() == Some(&true))
        .count();
    for (backend, caller) in layout.backends.iter().zip(&layout.snapshot.callers) {
        for (route, link) in &backend.links {
            if !all_fit && link.effects.total() == 0 {
                continue;
            }
            let has_own = *link.labelled.get_or_init(|| {
                labelled += 1;
                labelled <= LABELLED_LINKS
            });
            let (route, name) = if has_own {
                (route.as_str(), &*caller.name)
            } else {
                (OTHER, OTHER)
            };
            let action = format!("{:?}", link.action);
            for effect in EFFECTS {
                let count = link.effects.get(effect as usize);
                if count > 0 || is_expected(effect, link.action, &caller.settings) {
                    emit(&[route, name, &action, effect.as_str()], count);
                }
            }
        }
    }
}

fn is_expected(effect: Effect, action: Action, backend: &Backend) -> bool {
    let enforced = action == Action::Deny;
    match effect {
        Effect::Allowed => true,
        Effect::Denied => enforced,
        Effect::WouldDeny => !enforced,
        Effect::Patched => enforced && backend.mutating,
        Effect::WouldPatch => !enforced && backend.mutating,
        Effect::FailedClosed => fails_closed(action, backend.failure_policy),
        Effect::FailedOpen => !fails_closed(action, backend.failure_policy),
    }
}

fn each_backend(tally: &Tally, mut visit: impl FnMut(&str, &BackendTotals, &Caller)) {
    let layout = tally.layout();
    for (backend, caller) in layout.backends.iter().zip(&layout.snapshot.callers) {
        visit(&backend.label.value.as_str(), &backend.totals, caller);
    }
}

pub(super) fn backend_calls(tally: &Tally, emit: Emit) {
    each_backend(tally, |name, totals, _| {
        for effect in EFFECTS {
            emit(
                &[name, effect.as_str()],
                totals.effects.get(effect as usize),
            );
        }
    });
}

pub(super) fn backend_failures(tally: &Tally, emit: Emit) {
    each_backend(tally, |name, totals, _| {
        for cause in CAUSES {
            emit(&[name, cause.as_str()], totals.failures.get(cause as usize));
        }
    });
}

pub(super) fn backend_warnings(tally: &Tally, emit: Emit) {
    each_backend(tally, |name, totals, _| {
        emit(&[name], totals.warnings.load(Relaxed));
    });
}

pub(super) fn health(tally: &Tally, emit: Emit, part: fn(Health) -> u64) {
    each_backend(tally, |name, _, caller| {
        emit(&[name], part(caller.health()))
    });
}

pub(super) fn cache_lookups(tally: &Tally, emit: Emit) {
    each_backend(tally, |name, totals, caller| {
        if caller.settings.cache.is_some() {
            for lookup in LOOKUPS {
                emit(&[name, lookup.as_str()], totals.cache.get(lookup as usize));
            }
        }
    });
}

pub(super) fn cache_size(tally: &Tally, emit: Emit) {
    each_backend(tally, |name, _, caller| {
        if caller.settings.cache.is_some() {
            emit(&[name], caller.health().cache_bytes);
        }
    });
}

pub(super) fn last_reload(_: &Tally, emit: Emit) {
    for source in metrics::RELOADABLE {
        emit(&[source], (!metrics::reload_is_failing(source)).into());
    }
}
