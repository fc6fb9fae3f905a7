//! The page's data. It is no stable interface: the page and its data ship together.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use admission_gateway_config::Backend;
use serde::Serialize;
use serde_json::{Value, json};

use super::recent::Recent;
use super::summary::{Summary, since_epoch};
use crate::caller::Caller;
use crate::telemetry::counts::Counts;
use crate::telemetry::metrics;
use crate::telemetry::tally::{BackendEntry, CAUSES, EFFECTS, LOOKUPS, Layout, OUTCOMES, Tally};

/// What changes only with a reload. It leaves out URLs and headers, which may hold credentials.
pub(super) fn configuration(layout: &Layout) -> Value {
    let config = &layout.snapshot.config;
    let backends = config.backends.iter().map(|backend| {
        json!({
            "name": backend.name,
            "protocol": protocol(backend),
            "mutating": backend.mutating,
            "failurePolicy": backend.failure_policy,
            "timeout": backend.timeout.to_string(),
            "cached": backend.cache.is_some(),
        })
    });
    json!({
        "hash": layout.snapshot.hash,
        "version": env!("CARGO_PKG_VERSION"),
        "backends": backends.collect::<Vec<_>>(),
        "routes": config.routes,
    })
}

fn protocol(backend: &Backend) -> &'static str {
    match (&backend.http, &backend.grpc, &backend.image_policy) {
        (Some(_), ..) => "HTTP",
        (_, Some(_), _) => "gRPC",
        (.., Some(_)) => "ImageReview",
        _ => "built in",
    }
}

/// Times are in microseconds since the epoch, by the gateway's clock.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Activity {
    hash: String,
    now: u64,
    started: u64,
    certificate_expires: Option<u64>,
    failing_reloads: Vec<&'static str>,
    reviews: BTreeMap<&'static str, u64>,
    /// In configuration order.
    backends: Vec<Value>,
    decisions: Vec<Summary>,
}

pub(super) fn activity(tally: &Tally, recent: &Recent, started: SystemTime) -> Activity {
    let layout = tally.layout();
    let both_phases = |index| tally.reviews.iter().map(|counts| counts.get(index)).sum();
    let backends = layout.backends.iter().zip(&layout.snapshot.callers);
    Activity {
        hash: layout.snapshot.hash.clone(),
        now: since_epoch(SystemTime::now()),
        started: since_epoch(started),
        certificate_expires: metrics::certificate_expiry().map(|s| s.saturating_mul(1_000_000)),
        failing_reloads: (metrics::RELOADABLE.into_iter())
            .filter(|what| metrics::reload_is_failing(what))
            .collect(),
        reviews: OUTCOMES
            .map(|o| (o.as_str(), both_phases(o as usize)))
            .into(),
        backends: backends
            .map(|(entry, caller)| backend(entry, caller))
            .collect(),
        decisions: recent.read(),
    }
}

fn backend(entry: &BackendEntry, caller: &Caller) -> Value {
    let (totals, health) = (&entry.totals, caller.health());
    let effects = |counts| named(counts, EFFECTS.map(|e| (e.as_str(), e as usize)));
    let used = entry
        .links
        .iter()
        .filter(|(_, link)| link.effects.total() > 0);
    let routes: Vec<_> = used
        .map(|(route, link)| (route, effects(&link.effects)))
        .collect();
    json!({
        "breakerOpen": health.breaker_open,
        "inFlight": health.in_flight,
        "waiting": health.waiting,
        "effects": effects(&totals.effects),
        "failures": named(&totals.failures, CAUSES.map(|c| (c.as_str(), c as usize))),
        "cache": named(&totals.cache, LOOKUPS.map(|l| (l.as_str(), l as usize))),
        "warnings": totals.warnings.load(Relaxed),
        "samples": totals.samples.read(),
        "routes": routes,
    })
}

/// The counts that are not zero.
fn named<const N: usize>(
    counts: &Counts<N>,
    names: impl IntoIterator<Item = (&'static str, usize)>,
) -> BTreeMap<&'static str, u64> {
    let all = names
        .into_iter()
        .map(|(name, index)| (name, counts.get(index)));
    all.filter(|(_, count)| *count > 0).collect()
}
