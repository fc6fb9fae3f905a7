//! The series about exceptions, overrides and shadows.

use jiff::Timestamp;

use super::readings::{Emit, OTHER, Sources, backend_label, each_backend};
use crate::cluster::overrides::stored::action_name;
use crate::engine::decision::Agreement;
use crate::observe::totals::WaiverOfBackend;

/// How many exceptions, or pairs of one and a backend, get series of their own.
const LABELLED_EXCEPTIONS: usize = 1000;

const AGREEMENTS: [Agreement; 5] = {
    use Agreement::*;
    [Same, Verdict, Patch, Warnings, Failed]
};

pub(super) fn waived_calls(sources: &Sources, emit: Emit) {
    let snapshot = sources.totals.snapshot();
    for (number, pair) in WaiverOfBackend::exceptions(&snapshot.config).enumerate() {
        let labels = match number {
            ..LABELLED_EXCEPTIONS => [&*pair.waiver, &*pair.backend],
            _ => [OTHER; 2],
        };
        emit(&labels, sources.totals.waived(&pair));
    }
    for pair in WaiverOfBackend::others(&snapshot.config) {
        let count = sources.totals.waived(&pair);
        if count > 0 {
            let backend = backend_label(&snapshot, &pair.backend);
            emit(&[&pair.waiver, &backend], count);
        }
    }
}

/// Where there are too many, those that end next get the series.
pub(super) fn exception_ends(sources: &Sources, emit: Emit) {
    let (snapshot, now) = (sources.totals.snapshot(), Timestamp::now());
    let exceptions = snapshot.config.exceptions.iter();
    let ends = exceptions.filter_map(|one| Some((one.until?.end(), &*one.name)));
    let mut ends: Vec<_> = ends.collect();
    ends.sort_by_key(|&(end, _)| (end <= now, end));
    for (end, name) in ends.into_iter().take(LABELLED_EXCEPTIONS) {
        emit(&[name], seconds(end));
    }
}

pub(super) fn override_ends(sources: &Sources, emit: Emit) {
    for one in sources.health.overrides().in_force() {
        let action = action_name(one.action);
        emit(&[&one.backend, &action], seconds(one.until));
    }
}

pub(super) fn overrides_current(sources: &Sources, emit: Emit) {
    let overrides = sources.health.overrides();
    if overrides.is_managed() {
        emit(&[], overrides.problems.is_empty().into());
    }
}

pub(super) fn shadow_comparisons(sources: &Sources, emit: Emit) {
    each_backend(sources, |name, totals, caller| {
        let Some(primary) = &caller.settings.shadow_of else {
            return;
        };
        let primary = if name == OTHER { OTHER } else { primary };
        for result in AGREEMENTS.map(Agreement::as_str) {
            emit(&[name, primary, result], totals.comparisons.get(result));
        }
    });
}

fn seconds(time: Timestamp) -> u64 {
    time.as_second().try_into().unwrap_or(0)
}
