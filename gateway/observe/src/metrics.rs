//! Metrics, for Prometheus to scrape and for a collector.

mod catalogue;
mod durations;
mod instruments;
mod readings;

use std::sync::Arc;

use admission_gateway_record::{CallRecord, Record};
use http::{HeaderValue, StatusCode};
use opentelemetry::metrics::MeterProvider;
use opentelemetry_otlp::MetricExporter;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use prometheus::{Registry, TextEncoder};
use tokio::task::block_in_place;

use self::catalogue::{BACKEND_DURATION, REVIEW_DURATION};
use self::durations::Durations;
use self::readings::{OTHER, Sources, backend_label, labelled_backends};
use crate::otlp::{self, Counted};
use crate::response::{Response, plain_text, response};
use crate::totals::{Totals, reached_backend};

pub(crate) struct Metrics {
    totals: Arc<Totals>,
    reviews: Durations,
    backends: Durations,
    registry: Registry,
    provider: SdkMeterProvider,
}

impl Metrics {
    pub(crate) fn start(
        totals: Arc<Totals>,
        exporter: Option<MetricExporter>,
    ) -> anyhow::Result<Self> {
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
        let is_exported = exporter.is_some();
        if let Some(exporter) = exporter {
            provider = provider.with_periodic_exporter(Counted(exporter));
        }
        let provider = provider.build();
        let meter = provider.meter(otlp::SERVICE);
        instruments::register(
            &meter,
            &Arc::new(Sources {
                totals: totals.clone(),
                labelled: Default::default(),
            }),
        );
        let meter = is_exported.then_some(&meter);
        Ok(Self {
            reviews: Durations::new(&REVIEW_DURATION, meter)?,
            backends: Durations::new(&BACKEND_DURATION, meter)?,
            totals,
            registry,
            provider,
        })
    }

    pub(crate) fn time_review(&self, record: &Record) {
        self.reviews
            .record(record.phase.as_str(), record.elapsed_ms);
        self.time_calls(record.calls.iter());
    }

    pub(crate) fn time_calls<'a>(&self, calls: impl Iterator<Item = &'a CallRecord>) {
        for call in calls.filter(|call| reached_backend(call)) {
            let label = backend_label(&self.totals.in_force.load().config, &call.backend);
            self.backends.record(label, call.elapsed_ms);
        }
    }

    /// Drops the series of names that the configuration in force lacks.
    pub(crate) fn prune(&self) {
        let config = &self.totals.in_force.load().config;
        self.backends
            .keep_only(&labelled_backends(config).chain([OTHER]).collect());
    }

    pub(crate) fn scrape(&self) -> Response {
        // Thousands of series take milliseconds, which this worker's reviews must not wait for.
        let encoded = block_in_place(|| {
            let mut families = self.registry.gather();
            // A call that outlived a reload may have brought an old name back.
            self.prune();
            self.reviews.add_to(&mut families);
            self.backends.add_to(&mut families);
            TextEncoder.encode_to_string(&families)
        });
        match encoded {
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
