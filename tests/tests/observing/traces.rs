//! Trace context on its way through, and what a collector receives.

use admission_gateway_tests::{
    Backend, Ca, Gateway, PREFIX, Protocol, Reply, Response, Scrape, Signal, Verdict, eventually,
    eventually_some, route_all,
};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use serde_json::{Value, json};

use super::collector::{Collector, PROTOCOLS, attribute};
use super::setup::{Setup, pod};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

async fn backends() -> ([Backend; 2], Value) {
    let http = Backend::http(|_| Reply::allow()).await;
    let grpc = Backend::grpc(|_| Reply::deny("no")).await;
    let config = json!({
        "server": {"shutdownDelay": "0s"},
        "backends": [http.config("http"), grpc.config("grpc")],
        "routes": [route_all(&["http", "grpc"])],
    });
    ([http, grpc], config)
}

async fn traced(gateway: &Gateway, traceparent: &str) -> Verdict {
    let request = (gateway
        .client(Protocol::Http1)
        .request(http::Method::POST, "/validate"))
    .header("traceparent", traceparent)
    .header("tracestate", "vendor=1")
    .json(&pod("web"));
    Response::of(request).await.unwrap().verdict()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[tokio::test]
async fn one_trace_runs_from_the_caller_to_http_and_grpc_backends() {
    for protocol in PROTOCOLS {
        let ((backends, config), collector) = (backends().await, Collector::start().await);
        let gateway = collector
            .attach(Gateway::builder(config), protocol)
            .start()
            .await;
        traced(&gateway, &format!("00-{}-{CALLER}-00", "1".repeat(32))).await;
        traced(&gateway, &format!("00-{TRACE}-{CALLER}-01")).await;
        eventually("three spans", async || collector.spans().len() >= 3).await;

        let spans = collector.spans();
        assert!(
            spans.iter().all(|span| hex(&span.trace_id) == TRACE),
            "an unsampled trace was sent"
        );
        let named = |name: &str| spans.iter().find(|span| span.name == name).unwrap();
        let review = named("validate");
        assert_eq!(hex(&review.parent_span_id), CALLER);
        assert_eq!(
            attribute(&review.attributes, "admission.verdict"),
            Some("denied")
        );
        assert_eq!(attribute(&review.attributes, "admission.name"), Some("web"));
        for (backend, effect) in backends.iter().zip(["allowed", "denied"]) {
            let (span, call) = (
                named(&format!("call {}", backend.transport())),
                &backend.calls()[1],
            );
            assert_eq!(span.parent_span_id, review.span_id);
            assert_eq!(
                attribute(&span.attributes, "admission.effect"),
                Some(effect)
            );
            assert!(review.start_time_unix_nano <= span.start_time_unix_nano);
            assert!(span.end_time_unix_nano <= review.end_time_unix_nano);
            let expected = format!("00-{TRACE}-{}-01", hex(&span.span_id));
            assert_eq!(call.header("traceparent"), Some(&*expected));
            assert_eq!(call.header("tracestate"), Some("vendor=1"));
        }
        let manual = include_str!("../../../docs/reference/telemetry.md");
        for attribute in spans.iter().flat_map(|span| &span.attributes) {
            assert!(
                manual.contains(&format!("`{}`", attribute.key)),
                "{}",
                attribute.key
            );
        }
    }
}

#[tokio::test]
async fn spans_name_the_workload_the_exception_and_a_shadows_result() {
    let setup = Setup::start().await;
    setup.cause_every_metric().await;
    setup.gateway.validate(&pod("bad-last")).await;
    for (name, key, value) in [
        ("validate", "admission.workload", "Deployment/web"),
        ("call images", "admission.exception", "legacy"),
        ("call images-next", "admission.shadow_of", "images"),
        ("call images-next", "admission.comparison", "verdict"),
    ] {
        eventually(key, async || {
            let mut spans = setup.collector.spans().into_iter();
            spans.any(|span| span.name == name && attribute(&span.attributes, key) == Some(value))
        })
        .await;
    }
}

#[tokio::test]
async fn without_a_collector_a_valid_context_still_reaches_the_backends() {
    let (backends, config) = backends().await;
    let gateway = Gateway::start(config).await;
    let valid = format!("00-{TRACE}-{CALLER}-01");
    traced(&gateway, &valid).await;
    traced(&gateway, "nonsense").await;
    gateway.validate(&pod("web")).await;
    for backend in backends {
        let calls = backend.calls();
        let received: Vec<_> = calls
            .iter()
            .map(|call| call.header("traceparent"))
            .collect();
        assert_eq!(received, [Some(&*valid), None, None]);
    }
    assert!(!gateway.logs().contains("OTLP"));
}

#[tokio::test]
async fn a_mutators_span_tells_what_its_patch_came_to() {
    let setup = Setup::start().await;
    setup.gateway.mutate(&pod("web")).await;
    let find = async || {
        setup
            .collector
            .spans()
            .into_iter()
            .find(|s| s.name == "call sidecar")
    };
    let span = eventually_some("the span", find).await;
    assert_eq!(
        attribute(&span.attributes, "admission.effect"),
        Some("patched")
    );
}

#[tokio::test]
async fn the_last_spans_and_metrics_leave_at_exit_over_mutual_tls() {
    for protocol in PROTOCOLS {
        let ((_backends, config), ca) = (backends().await, Ca::generate());
        let collector = Collector::start_as(Backend::builder().tls(&ca).client_ca(&ca)).await;
        let (identity, files) = (ca.client("gateway"), tempfile::tempdir().unwrap());
        let mut builder = (collector.attach(Gateway::builder(config), protocol))
            .env("OTEL_BSP_SCHEDULE_DELAY", "3600000")
            .env("OTEL_METRIC_EXPORT_INTERVAL", "3600000")
            .env("OTEL_EXPORTER_OTLP_HEADERS", "tenant=blue")
            .env("HOSTNAME", "replica-1");
        for (name, pem) in [
            ("CERTIFICATE", ca.pem()),
            ("CLIENT_CERTIFICATE", identity.cert),
            ("CLIENT_KEY", identity.key),
        ] {
            std::fs::write(files.path().join(name), pem).unwrap();
            builder = builder.env(
                &format!("OTEL_EXPORTER_OTLP_{name}"),
                files.path().join(name),
            );
        }
        let mut gateway = builder.start().await;
        gateway.validate(&pod("web")).await;
        let scraped = Scrape::after(&gateway, 1).await.shapes();
        gateway.signal(Signal::TERM);
        assert_eq!(gateway.wait().await.status, 0);

        assert_eq!(collector.spans().len(), 3, "{protocol}");
        assert_eq!(collector.0.calls()[0].header("tenant"), Some("blue"));
        let exported = collector.latest_metrics().unwrap();
        let resource = &exported.resource.as_ref().unwrap().attributes;
        assert_eq!(
            attribute(resource, "service.name"),
            Some("admission-gateway")
        );
        assert_eq!(
            attribute(resource, "service.instance.id"),
            Some("replica-1")
        );
        let named = |name: &str| {
            exported.scope_metrics[0]
                .metrics
                .iter()
                .find(|m| m.name == name)
        };
        for shape in scraped {
            assert!(named(shape.split(' ').next().unwrap()).is_some(), "{shape}");
        }
        let duration = named(&format!("{PREFIX}review_duration_seconds")).unwrap();
        let Some(Data::Histogram(histogram)) = &duration.data else {
            panic!("{duration:?}");
        };
        assert_eq!((&*duration.unit, histogram.data_points[0].count), ("s", 1));
    }
}

#[tokio::test]
async fn a_hung_collector_holds_up_neither_reviews_nor_the_exit() {
    for protocol in PROTOCOLS {
        let ((_backends, config), hung) = (
            backends().await,
            Collector(Backend::http(|_| Reply::hang()).await),
        );
        // Whatever waited for an export would outlast the test's longest wait.
        let builder = (hung.attach(Gateway::builder(config), protocol))
            .env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
            .env("OTEL_BSP_MAX_QUEUE_SIZE", "8");
        let mut gateway = builder.start().await;
        gateway.validate(&pod("web")).await;
        eventually("both exports to hang", async || hung.0.count() >= 2).await;
        for _ in 0..50 {
            assert_eq!(gateway.validate(&pod("web")).await.message(), "grpc: no");
        }
        let denied = r#"reviews_total{phase="validate",verdict="denied"}"#;
        assert_eq!(Scrape::after(&gateway, 51).await.get(denied), Some(51.0));
        // The last export gets a second.
        let output = gateway.stop_within(4).await;
        assert!(
            output.stderr.contains("did not take the last export")
                && !output.stderr.contains("panicked")
        );
    }
}

#[tokio::test]
async fn a_dead_collector_shows_in_a_metric_and_exports_resume_when_it_returns() {
    for protocol in PROTOCOLS {
        let ((_backends, config), mut collector) = (backends().await, Collector::start().await);
        collector.0.stop().await;
        let gateway = collector
            .attach(Gateway::builder(config), protocol)
            .start()
            .await;
        let failures = r#"deliveries_total{kind="otlp_traces",result="failure"}"#;
        let review = async || assert_eq!(gateway.validate(&pod("web")).await.message(), "grpc: no");
        review().await;
        eventually("a failed export", async || {
            Scrape::of(&gateway).await.get(failures) > Some(0.0)
        })
        .await;
        collector.0.restart().await;
        review().await;
        eventually("a span", async || !collector.spans().is_empty()).await;
    }
}

#[tokio::test]
async fn a_signal_can_be_switched_off() {
    for (name, value, metrics) in [
        ("OTEL_TRACES_EXPORTER", "none", true),
        ("OTEL_SDK_DISABLED", "true", false),
    ] {
        let ((_backends, config), collector) = (backends().await, Collector::start().await);
        let mut gateway = collector
            .attach(Gateway::builder(config), "grpc")
            .env(name, value)
            .start()
            .await;
        gateway.validate(&pod("web")).await;
        assert_eq!(
            Scrape::after(&gateway, 1)
                .await
                .values("review_duration_seconds_count"),
            [1.0]
        );
        if metrics {
            eventually("an export", async || collector.latest_metrics().is_some()).await;
        }
        gateway.signal(Signal::TERM);
        gateway.wait().await;
        assert_eq!(
            (
                collector.spans().len(),
                collector.latest_metrics().is_some()
            ),
            (0, metrics)
        );
    }
}

#[tokio::test]
async fn a_bad_setting_stops_the_start_and_is_named() {
    let ((_backends, config), collector) = (backends().await, Collector::start().await);
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", "collector"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "/nonexistent/ca.crt"),
    ] {
        let builder = collector.attach(Gateway::builder(config.clone()), "http/protobuf");
        let output = builder.env(name, value).spawn().wait().await;
        assert_eq!(output.status, 2);
        assert!(output.stderr.contains(name), "{}", output.stderr);
    }
}

#[tokio::test]
async fn settings_ignore_case_and_a_timeout_of_zero_is_no_limit() {
    for protocol in PROTOCOLS {
        let ((_backends, config), collector) = (backends().await, Collector::start().await);
        let mut gateway = collector
            .attach(Gateway::builder(config), &protocol.to_uppercase())
            .env("OTEL_TRACES_EXPORTER", "OTLP")
            .env("OTEL_METRICS_EXPORTER", "Otlp")
            .env("OTEL_TRACES_SAMPLER", "ParentBased_Always_Off")
            .env("OTEL_EXPORTER_OTLP_TIMEOUT", "0")
            .start()
            .await;
        gateway.validate(&pod("web")).await;
        traced(&gateway, &format!("00-{TRACE}-{CALLER}-01")).await;
        eventually("both exports to succeed", async || {
            let scrape = Scrape::of(&gateway).await;
            let succeeded = |kind| scrape.sum("deliveries_total", &[kind, "success"]) > 0.0;
            succeeded("otlp_traces") && succeeded("otlp_metrics")
        })
        .await;
        eventually("the trace", async || collector.spans().len() >= 3).await;
        gateway.signal(Signal::TERM);
        gateway.wait().await;
        assert_eq!(collector.spans().len(), 3, "only the caller's trace");
    }
}

#[tokio::test]
async fn baggage_reaches_the_backends_unless_its_size_could_fail_a_call() {
    let (backends, config) = backends().await;
    let gateway = Gateway::start(config).await;
    let client = gateway.client(Protocol::Http1);
    for second in ["tier=gold;p".into(), format!("a={}", "b".repeat(4096))] {
        let request = client.request(http::Method::POST, "/validate");
        let request = request.header("baggage", "team=a%20b");
        let request = request.header("baggage", second).json(&pod("web"));
        Response::of(request).await.unwrap().verdict();
    }
    for backend in backends {
        let calls = backend.calls();
        let received: Vec<_> = calls.iter().map(|call| call.header("baggage")).collect();
        assert_eq!(received, [Some("team=a%20b,tier=gold;p"), None]);
    }
}
