//! The histogram of backends' durations, whose series must go when their names do.
//!
//! The OpenTelemetry SDK can't drop a series, so Prometheus gets a histogram of its own kind.

use std::collections::HashSet;

use opentelemetry::KeyValue;
use opentelemetry::metrics::Histogram;
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{HistogramOpts, HistogramVec};

use super::catalogue::BACKEND_DURATION;
use super::instruments::BUCKETS;
use super::readings::{OTHER, backend_label, labelled_backends};
use crate::engine::decision::Call;
use crate::engine::snapshot::Snapshot;
use crate::observe::totals::reached_backend;

#[derive(Clone)]
pub(super) struct BackendDurations {
    scraped: HistogramVec,
    /// Absent without a collector.
    exported: Option<Histogram<f64>>,
}

impl BackendDurations {
    pub(super) fn new(exported: Option<Histogram<f64>>) -> prometheus::Result<Self> {
        let options = HistogramOpts::new(BACKEND_DURATION.name, BACKEND_DURATION.help);
        let scraped = HistogramVec::new(options.buckets(BUCKETS.into()), BACKEND_DURATION.labels)?;
        Ok(Self { scraped, exported })
    }

    pub(super) fn record(&self, snapshot: &Snapshot, call: &Call) {
        if !reached_backend(call) {
            return;
        }
        let (backend, seconds) = (
            backend_label(snapshot, &call.backend),
            call.elapsed.as_secs_f64(),
        );
        if let Ok(series) = self.scraped.get_metric_with_label_values(&[&*backend]) {
            series.observe(seconds);
        }
        if let Some(exported) = &self.exported {
            exported.record(seconds, &[KeyValue::new("backend", backend)]);
        }
    }

    /// Drops the series of names that the configuration in force lacks.
    pub(super) fn prune(&self, snapshot: &Snapshot) {
        let names: HashSet<_> = labelled_backends(snapshot)
            .map(|name| &**name)
            .chain([OTHER])
            .collect();
        let families = self.scraped.collect();
        let series = families.iter().flat_map(MetricFamily::get_metric);
        for label in series.flat_map(|one| one.get_label()) {
            if !names.contains(label.value()) {
                self.scraped.remove_label_values(&[label.value()]).ok();
            }
        }
    }

    /// Puts its series in the place of the SDK's.
    pub(super) fn add_to(&self, families: &mut Vec<MetricFamily>, snapshot: &Snapshot) {
        // A call that outlived a reload may have brought an old name back.
        self.prune(snapshot);
        families.retain(|family| family.name() != BACKEND_DURATION.name);
        let own = self.scraped.collect().into_iter();
        families.extend(own.filter(|family| !family.get_metric().is_empty()));
    }
}
