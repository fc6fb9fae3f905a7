//! A histogram of durations with one label, whose series can go when their names do.
//!
//! The OpenTelemetry SDK can't drop a series, so Prometheus gets a histogram of its own kind.

use std::collections::HashSet;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{Histogram, Meter};
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{HistogramOpts, HistogramVec};

use super::catalogue::Metric;

/// From a cached verdict to the longest that the API server waits.
const BUCKETS: [f64; 16] = [
    0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0,
    30.0,
];

pub(super) struct Durations {
    metric: &'static Metric,
    scraped: HistogramVec,
    exported: Option<Histogram<f64>>,
}

impl Durations {
    /// There is a `meter` only if there is a collector.
    pub(super) fn new(metric: &'static Metric, meter: Option<&Meter>) -> prometheus::Result<Self> {
        let options = HistogramOpts::new(metric.name, metric.help).buckets(BUCKETS.into());
        let exported = meter.map(|meter| {
            let histogram = meter
                .f64_histogram(metric.name)
                .with_description(metric.help);
            histogram
                .with_unit("s")
                .with_boundaries(BUCKETS.into())
                .build()
        });
        Ok(Self {
            metric,
            scraped: HistogramVec::new(options, metric.labels)?,
            exported,
        })
    }

    pub(super) fn record(&self, label: &str, milliseconds: f64) {
        let seconds = milliseconds / 1000.0;
        if let Ok(series) = self.scraped.get_metric_with_label_values(&[label]) {
            series.observe(seconds);
        }
        if let Some(exported) = &self.exported {
            exported.record(
                seconds,
                &[KeyValue::new(self.metric.labels[0], label.to_owned())],
            );
        }
    }

    pub(super) fn keep_only(&self, labels: &HashSet<&str>) {
        let families = self.scraped.collect();
        let series = families.iter().flat_map(MetricFamily::get_metric);
        for label in series.flat_map(|one| one.get_label()) {
            if !labels.contains(label.value()) {
                self.scraped.remove_label_values(&[label.value()]).ok();
            }
        }
    }

    /// Puts its series in the place of the SDK's.
    pub(super) fn add_to(&self, families: &mut Vec<MetricFamily>) {
        families.retain(|family| family.name() != self.metric.name);
        let own = self.scraped.collect().into_iter();
        families.extend(own.filter(|family| !family.get_metric().is_empty()));
    }
}
