//! An OTLP receiver.

use admission_gateway_tests::{Backend, BackendBuilder, GatewayBuilder, Reply};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::ResourceMetrics;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

pub const PROTOCOLS: [&str; 2] = ["http/protobuf", "grpc"];
/// What precedes each gRPC message, and by itself an empty one.
const FRAME: [u8; 5] = [0; 5];

pub struct Collector(pub Backend);

impl Collector {
    pub async fn start() -> Self {
        Self::start_as(Backend::builder()).await
    }

    pub async fn start_as(server: BackendBuilder) -> Self {
        let backend = server.start(|call| match call.header("content-type") {
            Some(grpc @ "application/grpc") => Reply::raw(200, &FRAME[..])
                .header("content-type", grpc)
                .header("grpc-status", "0"),
            _ => Reply::raw(200, "").header("content-type", "application/x-protobuf"),
        });
        Self(backend.await)
    }

    /// Has the gateway export here, and often.
    pub fn attach(&self, gateway: GatewayBuilder, protocol: &str) -> GatewayBuilder {
        gateway
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", self.0.url())
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .env("OTEL_BSP_SCHEDULE_DELAY", "50")
            .env("OTEL_METRIC_EXPORT_INTERVAL", "200")
    }

    fn received<M: Message + Default>(&self, signal: &str) -> Vec<M> {
        let calls = self
            .0
            .calls()
            .into_iter()
            .filter(|call| call.path.contains(signal));
        calls
            .map(|call| {
                let start = if call.path.ends_with("/Export") {
                    FRAME.len()
                } else {
                    0
                };
                M::decode(&call.body[start..]).unwrap()
            })
            .collect()
    }

    pub fn spans(&self) -> Vec<Span> {
        let exports = self
            .received::<ExportTraceServiceRequest>("trace")
            .into_iter();
        let scopes = exports
            .flat_map(|e| e.resource_spans)
            .flat_map(|r| r.scope_spans);
        scopes.flat_map(|scope| scope.spans).collect()
    }

    pub fn latest_metrics(&self) -> Option<ResourceMetrics> {
        let mut exports = self.received::<ExportMetricsServiceRequest>("metrics");
        exports.pop()?.resource_metrics.pop()
    }
}

/// The text of an attribute.
pub fn attribute<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a str> {
    let found = attributes.iter().find(|attribute| attribute.key == key)?;
    match found.value.as_ref()?.value.as_ref()? {
        any_value::Value::StringValue(text) => Some(text),
        _ => None,
    }
}
