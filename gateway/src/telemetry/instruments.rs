//! The catalogue as OpenTelemetry instruments.

use std::collections::HashMap;
use std::slice;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, Histogram, Meter};
use opentelemetry_sdk::metrics::{Instrument, InstrumentKind, Stream};

use super::catalogue::{BACKEND_DURATION, Kind, METRICS, Metric, REVIEW_DURATION};
use super::readings::Emit;
use super::tally::Tally;
use crate::call::Phase;

/// From a cached verdict to the longest that the API server waits.
const BUCKETS: [f64; 16] = [
    0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0,
    30.0,
];

/// The only instruments that a review touches.
pub(super) struct Histograms {
    review: Histogram<f64>,
    backend: Histogram<f64>,
}

impl Histograms {
    pub(super) fn review(&self, phase: Phase, elapsed: Duration) {
        let phase = KeyValue::new("phase", phase.as_str());
        self.review.record(elapsed.as_secs_f64(), &[phase]);
    }

    pub(super) fn call(&self, backend: &KeyValue, elapsed: Duration) {
        self.backend
            .record(elapsed.as_secs_f64(), slice::from_ref(backend));
    }
}

pub(super) fn register(meter: &Meter, tally: &'static Tally) -> Histograms {
    for metric in METRICS {
        match metric.kind {
            Kind::Counter(read) => {
                _ = (meter.u64_observable_counter(metric.name))
                    .with_description(metric.help)
                    .with_unit(unit(metric))
                    .with_callback(move |to| report(metric, |emit| read(tally, emit), to))
                    .build()
            }
            Kind::Gauge(read) => {
                _ = (meter.u64_observable_gauge(metric.name))
                    .with_description(metric.help)
                    .with_unit(unit(metric))
                    .with_callback(move |to| report(metric, |emit| read(tally, emit), to))
                    .build()
            }
            Kind::Histogram => {}
        }
    }
    let histogram = |metric: &Metric| {
        (meter.f64_histogram(metric.name))
            .with_description(metric.help)
            .with_unit(unit(metric))
            .with_boundaries(BUCKETS.into())
            .build()
    };
    Histograms {
        review: histogram(&REVIEW_DURATION),
        backend: histogram(&BACKEND_DURATION),
    }
}

fn report(metric: &Metric, read: impl FnOnce(Emit), to: &dyn AsyncInstrument<u64>) {
    let mut sums = HashMap::<Vec<KeyValue>, u64>::new();
    read(&mut |values, value| {
        let labels = metric.labels.iter().zip(values);
        let labels = labels.map(|(key, value)| KeyValue::new(*key, value.to_string()));
        *sums.entry(labels.collect()).or_default() += value;
    });
    for (labels, sum) in sums {
        to.observe(sum, &labels);
    }
}

fn unit(metric: &Metric) -> &'static str {
    match metric.name.rsplit('_').next() {
        Some("seconds") => "s",
        Some("bytes") => "By",
        _ => "",
    }
}

/// Readings bound themselves, above the SDK's default. A histogram never forgets a name, so across
/// reloads this is what bounds it.
pub(super) fn series_limit(instrument: &Instrument) -> Option<Stream> {
    let limit = match instrument.kind() {
        InstrumentKind::Histogram => 1000,
        _ => 8000,
    };
    Stream::builder().with_cardinality_limit(limit).build().ok()
}
