//! The page's data. `dashboard` and `decisions` read it from replicas of other releases, so add
//! fields, and change none.

use std::collections::BTreeMap;
use std::time::SystemTime;

use admission_gateway_config::{Backend, BackendKind};
use serde_json::{Value, json};

use super::Status;
use super::summary::{shorten, since_epoch};
use crate::cluster::overrides::stored::action_name;
use crate::cluster::registrar::Registered;
use crate::engine::decision::Phase;
use crate::engine::snapshot::Snapshot;
use crate::observe::totals::{RouteToBackend, WaiverOfBackend};
use crate::observe::verdict::ReviewVerdict;

/// A rejected configuration may have thousands of problems. The log has them all.
const MAX_PROBLEMS: usize = 50;
const MAX_CAUSE_BYTES: usize = 1000;

/// What changes only with a reload. It leaves out URLs and headers, which may hold credentials.
pub(super) fn configuration(snapshot: &Snapshot) -> Value {
    let config = &snapshot.config;
    let backends = config.backends.iter().map(|backend| {
        json!({
            "name": backend.name,
            "protocol": protocol(backend),
            "mutating": backend.mutating,
            "failurePolicy": backend.failure_policy,
            "timeout": backend.timeout.to_string(),
            "cached": backend.cache.is_some(),
            "shadowOf": backend.shadow_of,
            "owner": backend.owner,
            "description": backend.description,
        })
    });
    let routes = config.routes.iter().map(|route| {
        let mut shown = json!(route);
        if let Some(team) = &route.team {
            shown["team"] = json!({"namespaces": team.namespaces, "namespaceSelector": team.namespace_selector});
        }
        shown
    });
    let exceptions = config.exceptions.iter().map(|exception| {
        let mut shown = json!(exception);
        shown["end"] = json!(exception.until.map(|until| until.end().as_microsecond()));
        shown
    });
    json!({
        "hash": snapshot.hash,
        "version": env!("CARGO_PKG_VERSION"),
        "backends": backends.collect::<Vec<_>>(),
        "routes": routes.collect::<Vec<_>>(),
        "exceptions": exceptions.collect::<Vec<_>>(),
    })
}

fn protocol(backend: &Backend) -> &'static str {
    match backend.kind() {
        Some(BackendKind::Http(_)) => "HTTP",
        Some(BackendKind::Grpc(_)) => "gRPC",
        Some(BackendKind::ImagePolicy(_)) => "ImageReview",
        Some(BackendKind::Cel(_)) => "CEL",
        Some(BackendKind::Ownership(_)) | None => "built in",
    }
}

/// Times are in microseconds since the epoch, and backends and exceptions are in the configuration's order.
pub(super) fn activity(status: &Status) -> Value {
    let (totals, health) = (&status.totals, &status.health);
    let snapshot = totals.snapshot();
    let reviews = ReviewVerdict::ALL.map(|verdict| {
        let count = |phase| totals.reviews(phase, verdict);
        (
            verdict.as_str(),
            count(Phase::Mutate) + count(Phase::Validate),
        )
    });
    let mut routes = BTreeMap::<_, Vec<_>>::new();
    for pair in RouteToBackend::all(&snapshot.config) {
        let used = totals.route(&pair).map(|effects| (pair.route, effects));
        routes.entry(pair.backend).or_default().extend(used);
    }
    let backends = snapshot.callers.iter().map(|caller| {
        let (totals, state) = (totals.backend(&caller.name), caller.state());
        json!({
            "breakerOpen": state.breaker_open,
            "inFlight": state.in_flight,
            "waiting": state.waiting,
            "effects": totals.effects,
            "failures": totals.failures,
            "cache": totals.cache,
            "warnings": totals.warnings,
            "comparisons": totals.comparisons,
            "samples": totals.samples,
            "outcomes": totals.outcomes,
            "lastFailedClosed": totals.last_failed_closed.map(since_epoch),
            "lastFailedOpen": totals.last_failed_open.map(since_epoch),
            "routes": routes.remove(&caller.name).unwrap_or_default(),
        })
    });
    let waived = snapshot.config.exceptions.iter().map(|exception| {
        let pairs = WaiverOfBackend::of(exception);
        pairs.map(|pair| totals.waived(&pair)).sum::<u64>()
    });
    let overrides = health.overrides();
    let in_force = overrides.in_force().map(|one| {
        json!({
            "backend": one.backend,
            "action": action_name(one.action),
            "end": one.until.as_microsecond(),
            "reason": one.reason,
        })
    });
    let reload_problems: BTreeMap<_, _> = (health.failing_reloads.lock().iter())
        .map(|(what, problems)| (*what, first_problems(problems)))
        .collect();
    let stale_registration = match &*health.registration.borrow() {
        Registered::Stale(cause) => Some(shorten(cause, MAX_CAUSE_BYTES)),
        Registered::Current | Registered::Unmanaged => None,
    };
    let (decisions, forgotten) = status.recent.read();
    let certificate_expires = *health.certificate_expiry.borrow();
    json!({
        "hash": snapshot.hash,
        "now": since_epoch(SystemTime::now()),
        "started": since_epoch(status.started),
        "certificateExpires": certificate_expires.map(|s| s.saturating_mul(1_000_000)),
        "failingReloads": Vec::from_iter(reload_problems.keys()),
        "reloadProblems": reload_problems,
        "staleRegistration": stale_registration,
        "overrides": in_force.collect::<Vec<_>>(),
        "overrideProblems": overrides.problems,
        "waived": waived.collect::<Vec<_>>(),
        "reviews": BTreeMap::from(reviews),
        "backends": backends.collect::<Vec<_>>(),
        "wouldDeny": status.would_deny.read(),
        "decisions": decisions,
        "forgotten": forgotten,
    })
}

fn first_problems(problems: &[String]) -> Vec<String> {
    let first = problems.iter().take(MAX_PROBLEMS);
    let more = problems.len().saturating_sub(MAX_PROBLEMS);
    let shown = first.map(|problem| shorten(problem, MAX_CAUSE_BYTES));
    shown
        .chain((more > 0).then(|| format!("and {more} more, which `check` lists")))
        .collect()
}
