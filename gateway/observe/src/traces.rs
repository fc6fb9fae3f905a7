//! A span for each review and each call. They hold no message from a backend, which may quote the object.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use admission_gateway_record::text::clip;
use admission_gateway_record::{BackendId, CallRecord, Outcome, Phase, Record, milliseconds};
use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
use opentelemetry::trace::{Span as _, SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue, StringValue, Value};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{Sampler, SdkTracer, SdkTracerProvider, Span};
use parking_lot::Mutex;

use crate::otlp::{self, Counted};

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const BAGGAGE: HeaderName = HeaderName::from_static("baggage");
/// A client chooses its baggage, and could make a call fail: gRPC servers take 8 KiB of metadata.
const MAX_BAGGAGE_BYTES: usize = 4096;
const MAX_TEXT_BYTES: usize = 256;
const MAX_ROUTES: usize = 16;

/// It has a tracer only if there is a collector to send spans to.
pub struct Traces(Option<(SdkTracer, SdkTracerProvider)>);

impl Traces {
    pub(crate) fn start(
        exporter: Option<opentelemetry_otlp::SpanExporter>,
        sampler: Option<Sampler>,
    ) -> Self {
        let Some(exporter) = exporter else {
            return Self(None);
        };
        let mut provider = SdkTracerProvider::builder()
            .with_resource(otlp::resource())
            .with_batch_exporter(Counted(exporter));
        if let Some(sampler) = sampler {
            provider = provider.with_sampler(sampler);
        }
        let provider = provider.build();
        Self(Some((provider.tracer(otlp::SERVICE), provider)))
    }

    pub(super) async fn flush(&self) {
        if let Some((_, provider)) = self.0.clone() {
            otlp::last_export(move || provider.shutdown()).await;
        }
    }

    /// Returns `None` if there is nothing to record or to pass on.
    pub fn start_review(&self, headers: &HeaderMap, phase: Phase) -> Option<Arc<Trace>> {
        let tracer = self.0.as_ref().map(|(tracer, _)| tracer);
        let baggage = baggage(headers);
        if tracer.is_none() && baggage.is_none() && !headers.contains_key(TRACEPARENT) {
            return None;
        }
        let mut context =
            TraceContextPropagator::new().extract_with_context(&Context::new(), &Incoming(headers));
        if let Some(tracer) = tracer {
            let builder = tracer
                .span_builder(phase.as_str())
                .with_kind(SpanKind::Server);
            context = context.with_span(builder.start_with_context(tracer, &context));
        }
        Some(Arc::new(Trace {
            tracer: tracer.filter(|_| context.span().is_recording()).cloned(),
            context,
            baggage,
            calls: Mutex::default(),
        }))
    }
}

/// The span of one review, and those of its calls.
pub struct Trace {
    /// Holds the review's span, or without a collector just the caller's.
    context: Context,
    baggage: Option<HeaderValue>,
    /// Only if the review's span is being recorded.
    tracer: Option<SdkTracer>,
    /// A call's span stays open until the decision: only then is it known what its patch came to.
    calls: Mutex<Vec<(BackendId, f64, Span)>>,
}

impl Trace {
    /// Starts the span of a call, and returns the headers to send with it.
    pub fn start_call(&self, backend: &BackendId, started: Duration) -> HeaderMap {
        let mut context = self.context.clone();
        if let Some(tracer) = &self.tracer {
            let span = (tracer.span_builder(format!("call {backend}")))
                .with_kind(SpanKind::Client)
                .start_with_context(tracer, &context);
            context = context.with_remote_span_context(span.span_context().clone());
            self.calls
                .lock()
                .push((backend.clone(), milliseconds(started), span));
        }
        let baggage = self.baggage.iter().map(|value| (BAGGAGE, value.clone()));
        let mut headers = Outgoing(baggage.collect());
        TraceContextPropagator::new().inject_context(&context, &mut headers);
        headers.0
    }

    /// Ends all spans.
    pub fn finish(&self, record: &Record) {
        if self.tracer.is_none() {
            return;
        }
        let after = |milliseconds: f64| {
            SystemTime::from(record.time) + Duration::from_secs_f64(milliseconds / 1000.0)
        };
        for (backend, started, mut span) in self.calls.lock().drain(..) {
            let is_ours = |call: &CallRecord| call.backend == backend && call.started_ms == started;
            if let Some(one) = record.shadows.iter().find(|one| is_ours(&one.call)) {
                span.set_attributes([
                    KeyValue::new("admission.shadow_of", one.primary.clone()),
                    KeyValue::new("admission.comparison", one.result.as_str()),
                ]);
            }
            if let Some(call) = record.all_calls().find(|call| is_ours(call)) {
                describe_call(&mut span, call);
                span.end_with_timestamp(after(started + call.elapsed_ms));
            }
        }
        let (span, review) = (self.context.span(), &record.about);
        let verdict = record.verdict();
        let text = |key, text: &str| KeyValue::new(key, clip(text, MAX_TEXT_BYTES).to_owned());
        span.set_attributes([
            text("admission.uid", &review.uid),
            text("admission.operation", review.operation.as_str()),
            text("admission.group", &review.resource.group),
            text("admission.resource", &review.resource.resource),
            text("admission.subresource", &review.sub_resource),
            text("admission.namespace", &review.namespace),
            text("admission.name", &review.name),
            KeyValue::new("admission.dry_run", review.dry_run),
            KeyValue::new("admission.verdict", verdict.as_verdict()),
            text("admission.configuration", &record.configuration),
        ]);
        if let Some(workload) = &record.workload {
            span.set_attribute(text("admission.workload", workload));
        }
        if verdict == Outcome::FailedClosed {
            span.set_status(Status::error("a call failed closed"));
        }
        // `Audit` calls end later, but the caller did not wait for them.
        span.end_with_timestamp(after(record.elapsed_ms));
    }
}

/// The caller's `baggage` headers as one.
fn baggage(headers: &HeaderMap) -> Option<HeaderValue> {
    let values = headers.get_all(BAGGAGE).into_iter();
    let values: Vec<_> = values.filter_map(|value| value.to_str().ok()).collect();
    let joined = Some(values.join(",")).filter(|all| (1..=MAX_BAGGAGE_BYTES).contains(&all.len()));
    joined?.try_into().ok()
}

fn describe_call(span: &mut Span, call: &CallRecord) {
    let routes = call.routes.iter().take(MAX_ROUTES).cloned();
    let routes: Vec<_> = routes.map(StringValue::from).collect();
    span.set_attributes([
        KeyValue::new("admission.backend", call.backend.clone()),
        KeyValue::new("admission.routes", Value::Array(routes.into())),
        KeyValue::new("admission.action", format!("{:?}", call.action)),
        KeyValue::new("admission.effect", call.effect.as_str()),
        KeyValue::new("admission.cache", call.cache.as_str()),
    ]);
    if let Some(waiver) = &call.exception {
        span.set_attribute(KeyValue::new("admission.exception", waiver.clone()));
    }
    if call.template {
        span.set_attribute(KeyValue::new("admission.template", true));
    }
    if let Some(cause) = call.cause {
        span.set_attribute(KeyValue::new("error.type", cause.as_str()));
        span.set_status(Status::error(cause.as_str()));
    }
}

struct Incoming<'a>(&'a HeaderMap);

impl Extractor for Incoming<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        // W3C asks that 512 bytes of `tracestate` be passed on.
        self.0.get(key)?.to_str().ok().filter(|v| v.len() <= 512)
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(HeaderName::as_str).collect()
    }
}

struct Outgoing(HeaderMap);

impl Injector for Outgoing {
    fn set(&mut self, key: &str, value: String) {
        if !value.is_empty()
            && let (Ok(name), Ok(value)) = (HeaderName::try_from(key), value.try_into())
        {
            self.0.insert(name, value);
        }
    }
}
