//! Metrics, for Prometheus to scrape and for a collector.

mod catalogue;
mod durations;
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
use self::durations::BackendDurations;
use self::readings::Sources;
use super::health::Health;
use super::otlp;
use super::response::{Response, plain_text, response};
use super::totals::Totals;
use crate::background;
use crate::engine::decision::Decision;
use crate::engine::snapshot::Snapshots;

pub(crate) struct Metrics {
    totals: Arc<Totals>,
    review_duration: Histogram<f64>,
    backend_durations: BackendDurations,
    registry: Registry,
    provider: SdkMeterProvider,
}

impl Metrics {
    pub(super) fn start(
        totals: Arc<Totals>,
        health: Arc<Health>,
        mut snapshots: Snapshots,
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
        // The HTTP exporter's client blocks while it starts.
        let exporter = block_in_place(otlp::metric_exporter)?;
        let is_exported = exporter.is_some();
        if let Some(exporter) = exporter {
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
        let exported = is_exported.then(|| instruments::histogram(&meter, &BACKEND_DURATION));
        let backend_durations = BackendDurations::new(exported)?;
        let following = backend_durations.clone();
        background::spawn("metrics", async move {
            while snapshots.changed().await.is_ok() {
                let snapshot = snapshots.borrow().clone();
                following.prune(&snapshot);
            }
        });
        Ok(Self {
            totals,
            review_duration: instruments::histogram(&meter, &REVIEW_DURATION),
            backend_durations,
            registry,
            provider,
        })
    }

    pub(super) fn observe(&self, decision: &Decision) {
        self.totals.count(decision);
        let phase = [KeyValue::new("phase", decision.phase.as_str())];
        (self.review_duration).record(decision.elapsed.as_secs_f64(), &phase);
        for call in &decision.calls {
            self.backend_durations.record(&decision.snapshot, call);
        }
    }

    pub(super) fn observe_shadows(&self, decision: &Decision) {
        self.totals.count_shadows(decision);
        for one in &decision.shadows {
            self.backend_durations
                .record(&decision.snapshot, &one.shadow);
        }
    }

    pub(crate) fn scrape(&self) -> Response {
        // Thousands of series take milliseconds, which this worker's reviews must not wait for.
        let encoded = block_in_place(|| {
            let mut families = self.registry.gather();
            self.backend_durations
                .add_to(&mut families, &self.totals.snapshot());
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
