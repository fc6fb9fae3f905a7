//! A span for each review and each call. They hold no backend's words, which may quote the object.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderName};
use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
use opentelemetry::trace::{Span as _, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, StringValue, Value};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, Span};
use parking_lot::Mutex;

use super::tally::Outcome;
use crate::call::{Call, Phase};
use crate::decision::Decision;
use crate::text::clip;

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const MAX_TEXT_BYTES: usize = 256;
const MAX_ROUTES: usize = 16;

/// The span of one review. The default traces nothing.
#[derive(Default)]
pub(crate) struct Trace(Option<Box<Active>>);

struct Active {
    /// Holds the review's span, or without a collector just the caller's.
    context: Context,
    /// Only if the review's span is being recorded.
    tracer: Option<SdkTracer>,
    returned: Mutex<Vec<Returned>>,
}

/// A call's span stays open until the decision: only then is it known what its patch came to.
struct Returned {
    span: Span,
    at: SystemTime,
    /// The call's position and start.
    call: (usize, Duration),
}

/// The span of one call.
pub(crate) struct CallSpan<'a> {
    trace: Option<&'a Active>,
    /// Boxed, since every call's future has room for it.
    span: Option<Box<Span>>,
}

impl Trace {
    pub(super) fn start(tracer: Option<&SdkTracer>, headers: &HeaderMap, phase: Phase) -> Self {
        if tracer.is_none() && !headers.contains_key(TRACEPARENT) {
            return Self(None);
        }
        let mut context =
            TraceContextPropagator::new().extract_with_context(&Context::new(), &Incoming(headers));
        if let Some(tracer) = tracer {
            let builder = tracer
                .span_builder(phase.as_str())
                .with_kind(SpanKind::Server);
            context = context.with_span(builder.start_with_context(tracer, &context));
        }
        let tracer = tracer.filter(|_| context.span().is_recording()).cloned();
        Self(Some(Box::new(Active {
            context,
            tracer,
            returned: Mutex::default(),
        })))
    }

    pub(crate) fn call(&self, backend: &str) -> CallSpan<'_> {
        let trace = self.0.as_deref();
        let span = trace.and_then(
            |Active {
                 context, tracer, ..
             }| {
                let tracer = tracer.as_ref()?;
                let builder = tracer
                    .span_builder(format!("call {backend}"))
                    .with_kind(SpanKind::Client);
                Some(Box::new(builder.start_with_context(tracer, context)))
            },
        );
        CallSpan { trace, span }
    }

    pub(crate) fn finish(self, decision: &Decision) {
        let Some(active) = self.0.filter(|active| active.tracer.is_some()) else {
            return;
        };
        for Returned { mut span, at, call } in active.returned.into_inner() {
            let mut calls = decision.calls.iter();
            if let Some(call) = calls.find(|one| (one.position, one.started) == call) {
                describe_call(&mut span, call);
            }
            span.end_with_timestamp(at);
        }
        let (span, review) = (active.context.span(), &decision.review);
        let outcome = Outcome::of(decision);
        let text = |key, text: &str| KeyValue::new(key, clip(text, MAX_TEXT_BYTES).to_owned());
        span.set_attributes([
            text("admission.uid", &review.uid),
            text("admission.operation", review.operation.as_str()),
            text("admission.group", &review.resource.group),
            text("admission.resource", &review.resource.resource),
            text("admission.subresource", &review.sub_resource),
            text("admission.namespace", &review.namespace),
            text("admission.name", review.object_name()),
            KeyValue::new("admission.dry_run", review.dry_run),
            KeyValue::new("admission.verdict", outcome.as_str()),
            text("admission.configuration", &decision.snapshot.hash),
        ]);
        if outcome == Outcome::Failed {
            span.set_status(Status::error("a call failed closed"));
        }
        // `Audit` calls end later, but the caller did not wait for them.
        span.end_with_timestamp(decision.arrived + decision.elapsed);
    }
}

fn describe_call(span: &mut Span, call: &Call) {
    let routes = call.routes.iter().take(MAX_ROUTES).cloned();
    let routes: Vec<_> = routes.map(StringValue::from).collect();
    span.set_attributes([
        KeyValue::new("admission.backend", call.backend.clone()),
        KeyValue::new("admission.routes", Value::Array(routes.into())),
        KeyValue::new("admission.action", format!("{:?}", call.action)),
        KeyValue::new("admission.effect", call.effect().as_str()),
        KeyValue::new("admission.cache", call.cache.as_str()),
    ]);
    if let Err(failure) = &call.result {
        span.set_attribute(KeyValue::new("error.type", failure.cause.as_str()));
        span.set_status(Status::error(failure.cause.as_str()));
    }
}

impl CallSpan<'_> {
    /// The trace context for the backend.
    pub(crate) fn headers(&self) -> HeaderMap {
        let mut headers = Outgoing(HeaderMap::new());
        if let Some(Active { context, .. }) = self.trace {
            let own = self.span.as_ref().map(|span| span.span_context().clone());
            let own = own.map(|span| context.with_remote_span_context(span));
            TraceContextPropagator::new()
                .inject_context(own.as_ref().unwrap_or(context), &mut headers);
        }
        headers.0
    }

    pub(crate) fn finish(self, call: &Call) {
        if let Some((trace, span)) = self.trace.zip(self.span) {
            trace.returned.lock().push(Returned {
                span: *span,
                at: SystemTime::now(),
                call: (call.position, call.started),
            });
        }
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
