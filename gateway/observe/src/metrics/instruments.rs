//! The catalogue as OpenTelemetry instruments.

use std::collections::HashMap;
use std::sync::Arc;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, Meter};
use opentelemetry_sdk::metrics::{Instrument, InstrumentKind, Stream};

use super::catalogue::{Kind, METRICS, Metric};
use super::readings::{Emit, Sources};

/// Registers the counters and gauges, which are read at each scrape or export.
pub(super) fn register(meter: &Meter, sources: &Arc<Sources>) {
    for metric in METRICS {
        let sources = sources.clone();
        match metric.kind {
            Kind::Counter(read) => {
                _ = (meter.u64_observable_counter(metric.name))
                    .with_description(metric.help)
                    .with_unit(unit(metric))
                    .with_callback(move |to| report(metric, |emit| read(&sources, emit), to))
                    .build()
            }
            Kind::Gauge(read) => {
                _ = (meter.u64_observable_gauge(metric.name))
                    .with_description(metric.help)
                    .with_unit(unit(metric))
                    .with_callback(move |to| report(metric, |emit| read(&sources, emit), to))
                    .build()
            }
            Kind::Histogram => {}
        }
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

/// Counters and gauges limit their own series, to more than the SDK allows by default. A histogram
/// never forgets a backend's name, so only this limit bounds it across reloads.
pub(super) fn series_limit(instrument: &Instrument) -> Option<Stream> {
    let limit = match instrument.kind() {
        InstrumentKind::Histogram => 1000,
        _ => 8000,
    };
    Stream::builder().with_cardinality_limit(limit).build().ok()
}
