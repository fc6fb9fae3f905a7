//! Metrics and traces.

mod catalogue;
pub(crate) mod counts;
mod instruments;
pub(crate) mod metrics;
mod otlp;
mod readings;
pub(crate) mod tally;
mod trace;

use std::time::Duration;

use http::{HeaderMap, HeaderValue, StatusCode};
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use prometheus::{Registry, TextEncoder};
use tokio::sync::oneshot;
use tokio::task::block_in_place;

use self::instruments::Histograms;
use self::tally::Tally;
pub(crate) use self::trace::Trace;
use crate::call::Phase;
use crate::decision::Decision;
use crate::response::{Response, plain_text, response};
use crate::snapshot::Snapshots;

const SERVICE: &str = "admission-gateway";
/// How long the exit waits for a collector to take the last spans and metrics.
const LAST_EXPORT: Duration = Duration::from_secs(1);

pub(crate) struct Telemetry {
    tally: &'static Tally,
    histograms: Histograms,
    registry: Registry,
    meters: SdkMeterProvider,
    /// Only with a collector to send spans to.
    tracing: Option<(SdkTracerProvider, SdkTracer)>,
}

impl Telemetry {
    pub(crate) fn start(snapshots: Snapshots) -> anyhow::Result<Self> {
        let registry = Registry::new();
        // The instruments have their full names, so that both outlets agree.
        let scraped = opentelemetry_prometheus::exporter()
            .with_registry(registry.clone())
            .without_units()
            .without_counter_suffixes()
            .without_target_info()
            .scope_info_enabled(false)
            .build()?;
        let mut meters = SdkMeterProvider::builder()
            .with_resource(otlp::resource())
            .with_view(instruments::series_limit)
            .with_reader(scraped);
        // The HTTP exporter's client blocks while it starts.
        let spans = block_in_place(otlp::span_exporter)?;
        if let Some(exporter) = block_in_place(otlp::metric_exporter)? {
            meters = meters.with_periodic_exporter(exporter);
        }
        let meters = meters.build();
        let tracing = spans.map(|exporter| {
            let provider = SdkTracerProvider::builder()
                .with_resource(otlp::resource())
                .with_batch_exporter(exporter)
                .build();
            let tracer = provider.tracer(SERVICE);
            (provider, tracer)
        });
        let tally = Tally::of_process(snapshots);
        Ok(Self {
            tally,
            histograms: instruments::register(&meters.meter(SERVICE), tally),
            registry,
            meters,
            tracing,
        })
    }

    pub(crate) fn trace(&self, headers: &HeaderMap, phase: Phase) -> Trace {
        let tracer = self.tracing.as_ref().map(|(_, tracer)| tracer);
        Trace::start(tracer, headers, phase)
    }

    pub(crate) fn observe(&self, decision: &Decision) {
        self.histograms.review(decision.phase, decision.elapsed);
        self.tally.count(decision, |backend, elapsed| {
            self.histograms.call(backend, elapsed);
        });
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

    pub(crate) async fn flush(&self) {
        let meters = self.meters.clone();
        let tracers = self.tracing.as_ref().map(|(provider, _)| provider.clone());
        tokio::join!(
            briefly(move || drop(meters.shutdown())),
            briefly(move || drop(tracers.map(|provider| provider.shutdown()))),
        );
    }
}

/// Runs on a thread that nothing joins, since the SDK can't be interrupted.
async fn briefly(export: impl FnOnce() + Send + 'static) {
    let (done, finished) = oneshot::channel::<()>();
    let thread = std::thread::Builder::new().spawn(move || {
        export();
        drop(done);
    });
    if thread.is_ok() && tokio::time::timeout(LAST_EXPORT, finished).await.is_err() {
        tracing::warn!("the OTLP collector did not take the last export in time");
    }
}
