//! Metrics, for Prometheus to scrape and for a collector.

mod catalogue;
mod instruments;
mod readings;
mod waivers;

use std::sync::Arc;

use http::{HeaderValue, StatusCode};
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Histogram, MeterProvider};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use prometheus::{Registry, TextEncoder};
use tokio::task::block_in_place;

use self::catalogue::{BACKEND_DURATION, REVIEW_DURATION};
use self::readings::{Sources, backend_label};
use super::health::Health;
use super::otlp;
use super::response::{Response, plain_text, response};
use super::totals::{Totals, all_calls, reached_backend};
use crate::engine::decision::Decision;

pub(crate) struct Metrics {
    totals: Arc<Totals>,
    review_duration: Histogram<f64>,
    backend_duration: Histogram<f64>,
    registry: Registry,
    provider: SdkMeterProvider,
}

impl Metrics {
    pub(super) fn start(totals: Arc<Totals>, health: Arc<Health>) -> anyhow::Result<Self> {
        let registry = Registry::new();
        // The instruments have their full names, so that Prometheus and OTLP agree.
        let scraped = opentelemetry_prometheus::exporter()
            .with_registry(registry.clone())
            .without_units()
            .without_counter_suffixes()
            .without_target_info()
            .scope_info_enabled(false)
            .build()?;
        let mut provider = SdkMeterProvider::builder()
            .with_resource(otlp::resource())
            .with_view(instruments::series_limit)
            .with_reader(scraped);
        // The HTTP exporter's client blocks while it starts.
        if let Some(exporter) = block_in_place(otlp::metric_exporter)? {
            provider = provider.with_periodic_exporter(exporter);
        }
        let provider = provider.build();
        let meter = provider.meter(otlp::SERVICE);
        let sources = Sources {
            totals: totals.clone(),
            health,
            labelled: Default::default(),
        };
        instruments::register(&meter, &Arc::new(sources));
        Ok(Self {
            totals,
            review_duration: instruments::histogram(&meter, &REVIEW_DURATION),
            backend_duration: instruments::histogram(&meter, &BACKEND_DURATION),
            registry,
            provider,
        })
    }

    pub(super) fn observe(&self, decision: &Decision) {
        self.totals.count(decision);
        let phase = [KeyValue::new("phase", decision.phase.as_str())];
        (self.review_duration).record(decision.elapsed.as_secs_f64(), &phase);
        for call in all_calls(decision).filter(|call| reached_backend(call)) {
            let backend = backend_label(&decision.snapshot, &call.backend);
            let backend = [KeyValue::new("backend", backend)];
            (self.backend_duration).record(call.elapsed.as_secs_f64(), &backend);
        }
    }

    pub(crate) fn scrape(&self) -> Response {
        // Thousands of series take milliseconds, which this worker's reviews must not wait for.
        match block_in_place(|| TextEncoder.encode_to_string(&self.registry.gather())) {
            Ok(text) => {
                let format = HeaderValue::from_static(prometheus::TEXT_FORMAT);
                response(StatusCode::OK, format, text)
            }
            Err(error) => plain_text(StatusCode::INTERNAL_SERVER_ERROR, error),
        }
    }

    pub(super) async fn flush(&self) {
        let provider = self.provider.clone();
        otlp::last_export(move || provider.shutdown()).await;
    }
}
