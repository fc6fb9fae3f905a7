//! A reply that the API server would not accept is a call failure.

use admission_gateway_tests::{Backend, Call, Reply};
use serde_json::{Value, json};
use tonic::Code;

use super::{assert_call_failure, assert_failed_open, both_transports, gateway_for, pod, pod_with};

/// Scripts by name. The Pod's name picks one.
type Cases = &'static [(&'static str, fn(&Call) -> Reply)];

fn allowing(call: &Call, changes: Value) -> String {
    let response = json!({"uid": call.request()["uid"], "allowed": true});
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    admission_gateway_tests::merged(review, changes).to_string()
}

fn altered(call: &Call, changes: Value) -> Reply {
    Reply::raw(200, allowing(call, changes))
}

const HTTP_GARBAGE: Cases = &[
    ("empty", |_| Reply::raw(200, "")),
    ("html", |_| {
        Reply::raw(200, "<html>hello</html>").header("content-type", "text/html")
    }),
    ("binary", |_| Reply::raw(200, &b"\xff\xfe\x00"[..])),
    ("null", |_| Reply::raw(200, "null")),
    ("true", |_| Reply::raw(200, "true")),
    ("array", |call| {
        let response = json!([call.request()["uid"], true]);
        Reply::raw(
            200,
            json!(["admission.k8s.io/v1", "AdmissionReview", response]).to_string(),
        )
    }),
    ("deep", |_| Reply::raw(200, "[".repeat(1_000_000))),
    ("huge", |_| Reply::allow().warn("x".repeat(9 << 20))),
    ("echo", |call| Reply::raw(200, call.body.clone())),
    ("cut short", |call| {
        Reply::raw(
            200,
            allowing(call, json!({})).trim_end_matches('}').to_owned(),
        )
    }),
    ("trailing text", |call| {
        Reply::raw(200, allowing(call, json!({})) + "x")
    }),
    ("status 207", |call| {
        Reply::raw(207, allowing(call, json!({})))
    }),
    ("status 403", |call| {
        Reply::raw(403, allowing(call, json!({})))
    }),
    ("status 500", |call| {
        Reply::raw(500, allowing(call, json!({})))
    }),
    ("malformed content type", |_| {
        Reply::allow().header("content-type", "a/b/c;;")
    }),
    ("no response", |call| {
        altered(call, json!({"response": null}))
    }),
    ("no kind", |call| altered(call, json!({"kind": null}))),
    ("no apiVersion", |call| {
        altered(call, json!({"apiVersion": null}))
    }),
    ("other version", |call| {
        altered(call, json!({"apiVersion": "admission.k8s.io/v1beta1"}))
    }),
    ("no uid", |call| {
        altered(call, json!({"response": {"uid": null}}))
    }),
    ("wrong uid", |_| {
        Reply::allow().with(json!({"uid": "other"}))
    }),
    ("denial with wrong uid", |_| {
        Reply::deny("no").warn("lost").with(json!({"uid": "other"}))
    }),
    ("allowed as text", |_| {
        Reply::allow().with(json!({"allowed": "true"}))
    }),
    ("warnings as text", |_| {
        Reply::allow().with(json!({"warnings": "careful"}))
    }),
    ("patch", |_| {
        Reply::allow().patch(json!([{"op": "remove", "path": "/spec"}]))
    }),
    ("patch type", |_| {
        Reply::allow().with(json!({"patchType": "JSONPatch"}))
    }),
    ("reset", |_| Reply::reset()),
];

fn grpc_body(body: &'static [u8]) -> Reply {
    Reply::raw(200, body).header("content-type", "application/grpc")
}

const GRPC_GARBAGE: Cases = &[
    ("error", |_| Reply::grpc_error(Code::Internal, "broken")),
    ("refusal as an error", |_| {
        Reply::grpc_error(Code::PermissionDenied, "no")
    }),
    ("ok without a message", |_| Reply::grpc_error(Code::Ok, "")),
    ("no body", |_| grpc_body(b"")),
    ("cut short", |_| grpc_body(b"\0\0\0\0\x09\x08\x01")),
    ("not protobuf", |_| grpc_body(b"\0\0\0\0\x02\xff\xff")),
    ("json", |call| altered(call, json!({}))),
    ("status 503", |_| Reply::raw(503, "busy")),
    ("huge", |_| Reply::allow().warn("x".repeat(9 << 20))),
    ("patch", |_| {
        Reply::allow().patch(json!([{"op": "remove", "path": "/spec"}]))
    }),
    ("reset", |_| Reply::reset()),
];

fn by_pod_name(cases: Cases) -> impl Fn(&Call) -> Reply {
    move |call| {
        let case = cases
            .iter()
            .find(|(name, _)| call.request()["name"] == *name);
        case.map_or_else(Reply::allow, |(_, script)| script(call))
    }
}

async fn assert_all_are_call_failures(backend: Backend, cases: Cases) {
    let closed = gateway_for(&[backend.config("flaky")]).await;
    let ignore = json!({"failurePolicy": "Ignore"});
    let open = gateway_for(&[backend.config_with("flaky", ignore)]).await;
    for (case, _) in cases {
        let review = pod_with("/name", *case);
        assert_call_failure(&closed.validate(&review).await, "flaky", case);
        let verdict = open.validate(&review).await;
        // The API server would read a huge reply, so `Ignore` does not excuse that failure.
        match *case {
            "huge" => assert_call_failure(&verdict, "flaky", case),
            _ => assert_failed_open(&verdict, "flaky", case),
        }
        assert_eq!(
            (verdict.warnings().len(), verdict.patch()),
            (0, None),
            "{case}"
        );
        let verdict = closed.validate(&pod()).await;
        assert!(verdict.allowed(), "after {case}: {verdict:?}");
    }
}

#[tokio::test]
async fn garbage_over_http_is_a_call_failure() {
    let backend = Backend::http(by_pod_name(HTTP_GARBAGE)).await;
    assert_all_are_call_failures(backend, HTTP_GARBAGE).await;
}

#[tokio::test]
async fn garbage_over_grpc_is_a_call_failure() {
    let backend = Backend::grpc(by_pod_name(GRPC_GARBAGE)).await;
    assert_all_are_call_failures(backend, GRPC_GARBAGE).await;
}

#[tokio::test]
async fn oddities_that_the_api_server_accepts_are_accepted() {
    const ODDITIES: Cases = &[
        ("status 201", |call| {
            Reply::raw(201, allowing(call, json!({})))
        }),
        ("plain text", |_| {
            Reply::allow().header("content-type", "text/plain")
        }),
        ("unknown field", |_| {
            Reply::allow().with(json!({"score": 3}))
        }),
        ("empty patch", |_| Reply::allow().with(json!({"patch": ""}))),
        ("null warning", |_| {
            Reply::allow().with(json!({"warnings": [null]}))
        }),
        ("status on an allow", |_| {
            Reply::allow().with(json!({"status": {"code": 403}}))
        }),
        ("echoed request", |call| {
            altered(call, json!({"request": call.request()}))
        }),
    ];
    let backend = Backend::http(by_pod_name(ODDITIES)).await;
    let gateway = gateway_for(&[backend.config("odd")]).await;
    for (case, _) in ODDITIES {
        let verdict = gateway.validate(&pod_with("/name", *case)).await;
        assert!(verdict.allowed(), "{case}: {verdict:?}");
    }
}

#[tokio::test]
async fn a_reply_that_does_not_say_allowed_denies_even_under_ignore() {
    let silent = |_: &Call| Reply::allow().with(json!({"allowed": null, "Allowed": true}));
    for backend in both_transports(silent).await {
        let ignore = json!({"failurePolicy": "Ignore"});
        let gateway = gateway_for(&[backend.config_with("silent", ignore)]).await;
        let verdict = gateway.validate(&pod()).await;
        assert_eq!((verdict.allowed(), verdict.code()), (false, 400));
        assert!(verdict.message().contains("silent"), "{verdict:?}");
    }
}

#[tokio::test]
async fn a_backend_that_is_down_fails_and_is_used_again_once_it_is_back() {
    for mut backend in both_transports(|_| Reply::allow()).await {
        let gateway = gateway_for(&[backend.config("policy")]).await;
        assert!(gateway.validate(&pod()).await.allowed());
        backend.stop().await;
        assert_call_failure(
            &gateway.validate(&pod()).await,
            "policy",
            backend.transport(),
        );
        backend.restart().await;
        let verdict = gateway.validate(&pod()).await;
        assert!(verdict.allowed(), "{verdict:?}");
    }
}

#[tokio::test]
async fn a_redirect_to_another_origin_is_not_followed() {
    let elsewhere = Backend::http(|_| Reply::allow()).await;
    let location = elsewhere.url();
    let backend = Backend::http(move |_| Reply::raw(307, "").header("location", &location)).await;
    let gateway = gateway_for(&[backend.config("moved")]).await;
    assert_call_failure(&gateway.validate(&pod()).await, "moved", "redirect");
    assert_eq!(elsewhere.connections(), 0);
}

#[tokio::test]
async fn a_failure_never_looks_like_an_immutable_field() {
    const TEXT: &str = "spec.selector is immutable, an immutable field";
    let http = Backend::http(|_| Reply::raw(422, TEXT)).await;
    let grpc = Backend::grpc(|_| Reply::grpc_error(Code::InvalidArgument, TEXT)).await;
    let gateway = gateway_for(&[http.config("web"), grpc.config("rpc")]).await;
    let verdict = gateway.validate(&pod()).await;
    assert_call_failure(&verdict, "web", "immutable");
    for phrase in ["is immutable", "immutable field"] {
        assert!(!verdict.message().contains(phrase), "{verdict:?}");
    }
}
