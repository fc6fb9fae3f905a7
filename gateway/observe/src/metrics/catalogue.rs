//! Every metric. Names, types and labels are a public interface: add to them, but change none.

use super::readings::{self, Emit, Sources, seconds, single};
use crate::counters;

pub(super) struct Metric {
    pub(super) name: &'static str,
    pub(super) labels: &'static [&'static str],
    pub(super) help: &'static str,
    pub(super) kind: Kind,
}

/// Counters and gauges are read when someone asks, and give their labels' values in order.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Counter(fn(&Sources, Emit)),
    Gauge(fn(&Sources, Emit)),
    Histogram,
}

pub(super) const REVIEW_DURATION: Metric = Metric {
    name: "admission_gateway_review_duration_seconds",
    labels: &["phase"],
    help: "Time from a review's arrival to its answer.",
    kind: Kind::Histogram,
};

pub(super) const BACKEND_DURATION: Metric = Metric {
    name: "admission_gateway_backend_duration_seconds",
    labels: &["backend"],
    help: "Time that calls waited for a backend, without cache hits and skipped calls.",
    kind: Kind::Histogram,
};

pub(super) const METRICS: &[Metric] = &[
    Metric {
        name: "admission_gateway_reviews_total",
        labels: &["phase", "verdict"],
        help: "Reviews answered.",
        kind: Kind::Counter(readings::reviews),
    },
    REVIEW_DURATION,
    Metric {
        name: "admission_gateway_refused_requests_total",
        labels: &["cause"],
        help: "Requests and connections that got no verdict.",
        kind: Kind::Counter(|_, emit| readings::series(&counters::REFUSED, emit)),
    },
    Metric {
        name: "admission_gateway_route_calls_total",
        labels: &["route", "backend", "action", "effect"],
        help: "Calls, counted for each route that led to them.",
        kind: Kind::Counter(readings::route_calls),
    },
    Metric {
        name: "admission_gateway_backend_calls_total",
        labels: &["backend", "effect"],
        help: "Calls, with cache hits and skipped calls.",
        kind: Kind::Counter(readings::backend_calls),
    },
    Metric {
        name: "admission_gateway_backend_failures_total",
        labels: &["backend", "cause"],
        help: "Calls that gave no verdict.",
        kind: Kind::Counter(readings::backend_failures),
    },
    Metric {
        name: "admission_gateway_backend_warnings_total",
        labels: &["backend"],
        help: "Warnings that a backend returned.",
        kind: Kind::Counter(readings::backend_warnings),
    },
    Metric {
        name: "admission_gateway_backend_hedges_total",
        labels: &["backend", "result"],
        help: "Calls that outlasted hedgeAfter, by whether the budget let a second copy be sent.",
        kind: Kind::Counter(readings::backend_hedges),
    },
    BACKEND_DURATION,
    Metric {
        name: "admission_gateway_backend_calls_in_flight",
        labels: &["backend"],
        help: "Calls that a backend is working on.",
        kind: Kind::Gauge(|sources, emit| {
            readings::backend_load(sources, emit, |load| load.in_flight)
        }),
    },
    Metric {
        name: "admission_gateway_backend_calls_waiting",
        labels: &["backend"],
        help: "Calls waiting for a turn under maxConcurrency.",
        kind: Kind::Gauge(|sources, emit| {
            readings::backend_load(sources, emit, |load| load.waiting)
        }),
    },
    Metric {
        name: "admission_gateway_backend_breaker_open",
        labels: &["backend"],
        help: "1 while a backend's breaker is open.",
        kind: Kind::Gauge(|sources, emit| {
            readings::backend_load(sources, emit, |load| load.breaker_open.into())
        }),
    },
    Metric {
        name: "admission_gateway_cache_lookups_total",
        labels: &["backend", "result"],
        help: "Lookups in a backend's cache.",
        kind: Kind::Counter(readings::cache_lookups),
    },
    Metric {
        name: "admission_gateway_cache_size_bytes",
        labels: &["backend"],
        help: "Memory that a backend's cache holds.",
        kind: Kind::Gauge(readings::cache_size),
    },
    Metric {
        name: "admission_gateway_waived_calls_total",
        labels: &["exception", "backend"],
        help: "Denials, failures, patches and skipped calls that an exception or an override covered.",
        kind: Kind::Counter(readings::waived_calls),
    },
    Metric {
        name: "admission_gateway_exception_end_timestamp_seconds",
        labels: &["exception"],
        help: "When an exception ends, in seconds since the epoch.",
        kind: Kind::Gauge(readings::exception_ends),
    },
    Metric {
        name: "admission_gateway_override_end_timestamp_seconds",
        labels: &["backend", "action"],
        help: "When an override ends, in seconds since the epoch. Only while it is in force.",
        kind: Kind::Gauge(readings::override_ends),
    },
    Metric {
        name: "admission_gateway_overrides_current",
        labels: &[],
        help: "0 while the overrides can't be read, or one is ignored. Only with registration.manage.",
        kind: Kind::Gauge(|sources, emit| {
            single(sources, emit, |state| {
                Some(state.override_problems?.is_empty().into())
            })
        }),
    },
    Metric {
        name: "admission_gateway_shadow_comparisons_total",
        labels: &["backend", "primary", "result"],
        help: "A shadow's answers, by the first thing in which they differ from its primary's.",
        kind: Kind::Counter(readings::shadow_comparisons),
    },
    Metric {
        name: "admission_gateway_memory_used_bytes",
        labels: &["action", "share"],
        help: "Memory that reviews, or the work on them, hold under an action.",
        kind: Kind::Gauge(|sources, emit| readings::memory(sources, emit, |usage| usage.used)),
    },
    Metric {
        name: "admission_gateway_memory_limit_bytes",
        labels: &["action", "share"],
        help: "What they may hold, which follows from maxBytesInFlight.",
        kind: Kind::Gauge(|sources, emit| readings::memory(sources, emit, |usage| usage.limit)),
    },
    Metric {
        name: "admission_gateway_queue_items",
        labels: &["queue"],
        help: "Items waiting in a background queue.",
        kind: Kind::Gauge(|_, emit| readings::series(&counters::QUEUED, emit)),
    },
    Metric {
        name: "admission_gateway_queue_dropped_total",
        labels: &["queue", "cause"],
        help: "Items that a background queue could not take or deliver.",
        kind: Kind::Counter(|_, emit| readings::series(&counters::DROPPED, emit)),
    },
    Metric {
        name: "admission_gateway_deliveries_total",
        labels: &["kind", "result"],
        help: "Events, probes, notifications and OTLP exports sent.",
        kind: Kind::Counter(|_, emit| readings::series(&counters::DELIVERIES, emit)),
    },
    Metric {
        name: "admission_gateway_reloads_total",
        labels: &["source", "result"],
        help: "Tries at loading a changed configuration, certificate, credentials or token.",
        kind: Kind::Counter(|_, emit| readings::series(&counters::RELOADS, emit)),
    },
    Metric {
        name: "admission_gateway_last_reload_successful",
        labels: &["source"],
        help: "0 while what is on disk is rejected and an older one is in force.",
        kind: Kind::Gauge(readings::last_reload),
    },
    Metric {
        name: "admission_gateway_restart_required",
        labels: &[],
        help: "1 while the configuration has changes that only a restart applies.",
        kind: Kind::Gauge(|sources, emit| {
            single(sources, emit, |state| Some(state.needs_restart.into()))
        }),
    },
    Metric {
        name: "admission_gateway_moved_webhooks_current",
        labels: &[],
        help: "0 while a route is behind its parked webhook, or a caBundleFrom can't be read. Only with caBundleFrom.",
        kind: Kind::Gauge(|sources, emit| {
            single(sources, emit, |state| {
                Some(state.moved_webhook_problems?.is_empty().into())
            })
        }),
    },
    Metric {
        name: "admission_gateway_registration_current",
        labels: &[],
        help: "0 while the webhook configurations are out of date. Only with registration.manage.",
        kind: Kind::Gauge(|sources, emit| {
            single(sources, emit, |state| {
                Some(state.registration?.is_ok().into())
            })
        }),
    },
    Metric {
        name: "admission_gateway_namespace_labels_age_seconds",
        labels: &[],
        help: "Time since the API server confirmed the namespaces' labels. 0 if no route needs them.",
        kind: Kind::Gauge(|sources, emit| emit(&[], sources.state().label_age.as_secs())),
    },
    Metric {
        name: "admission_gateway_certificate_expiry_timestamp_seconds",
        labels: &[],
        help: "When the serving certificate expires, in seconds since the epoch.",
        kind: Kind::Gauge(|sources, emit| {
            single(sources, emit, |state| {
                state.certificate_expires.map(seconds)
            })
        }),
    },
    Metric {
        name: "admission_gateway_configuration_info",
        labels: &["hash"],
        help: "Always 1. The label identifies the configuration in force.",
        kind: Kind::Gauge(|sources, emit| emit(&[&sources.totals.in_force.load().hash], 1)),
    },
    Metric {
        name: "admission_gateway_build_info",
        labels: &["version"],
        help: "Always 1. The label is the gateway's version.",
        kind: Kind::Gauge(|_, emit| emit(&[env!("CARGO_PKG_VERSION")], 1)),
    },
];
