//! What the exporters to a collector share.

use std::time::Duration;

use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp as otlp;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::Temporality;
use opentelemetry_sdk::metrics::data::ResourceMetrics;
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;
use opentelemetry_sdk::trace::{Sampler, SpanData, SpanExporter};

use super::counters;

pub(super) const SERVICE: &str = "admission-gateway";
/// How long the exit waits for a collector to take the last spans and metrics.
const LAST_EXPORT: Duration = Duration::from_secs(1);

/// This process, as far as the environment does not describe it otherwise.
pub(super) fn resource() -> Resource {
    let detected = Resource::builder().build();
    let defaults = [
        ("service.name", Some(SERVICE.into())),
        ("service.version", Some(env!("CARGO_PKG_VERSION").into())),
        // The Pod's name. Without it the counters of all replicas would be one series.
        (
            "service.instance.id",
            std::env::var("HOSTNAME")
                .ok()
                .filter(|name| !name.is_empty()),
        ),
    ];
    let missing = defaults.into_iter().filter_map(|(key, default)| {
        let given = detected.get(&Key::new(key));
        let is_given = given.is_some_and(|value| !value.as_str().starts_with("unknown_service"));
        Some(KeyValue::new(key, default.filter(|_| !is_given)?))
    });
    Resource::builder().with_attributes(missing).build()
}

/// Each is absent unless there is a collector for it.
#[allow(missing_docs)]
pub struct Exporters {
    pub spans: Option<otlp::SpanExporter>,
    pub sampler: Option<Sampler>,
    pub metrics: Option<otlp::MetricExporter>,
}

/// Waits a moment for `export`, on a thread that nothing joins, since the SDK can't be interrupted.
pub(super) async fn last_export(export: impl FnOnce() -> OTelSdkResult + Send + 'static) {
    let (done, finished) = tokio::sync::oneshot::channel();
    let thread = std::thread::Builder::new().spawn(move || done.send(export()));
    if thread.is_ok() && tokio::time::timeout(LAST_EXPORT, finished).await.is_err() {
        tracing::warn!("the OTLP collector did not take the last export in time");
    }
}

/// An exporter whose successes and failures show at `/metrics`.
#[derive(Debug)]
pub(crate) struct Counted<E>(pub(crate) E);

impl<E: SpanExporter> SpanExporter for Counted<E> {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.0.export(batch).await;
        counters::delivered("otlp_traces", result.is_ok());
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

impl<E: PushMetricExporter> PushMetricExporter for Counted<E> {
    async fn export(&self, batch: &ResourceMetrics) -> OTelSdkResult {
        let result = self.0.export(batch).await;
        counters::delivered("otlp_metrics", result.is_ok());
        result
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn temporality(&self) -> Temporality {
        self.0.temporality()
    }
}
