//! What can't block never refuses a write, and work that fits is done.

use std::sync::Arc;
use std::time::Duration;

use admission_gateway_tests::{
    Backend, Gateway, Protocol, Reply, Scrape, eventually, merged, route_all, within,
};
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::common::{MIB, named, padded, pod, routed};

fn route(backend: &str, action: &str) -> Value {
    merged(route_all(&[backend]), json!({"action": action}))
}

fn when(route: Value, expression: &str) -> Value {
    let conditions = json!([{"name": "when", "expression": expression}]);
    merged(route, json!({"match": {"matchConditions": conditions}}))
}

fn label() -> Reply {
    Reply::allow().patch(json!([{"op": "add", "path": "/seen", "value": true}]))
}

#[tokio::test(flavor = "multi_thread")]
async fn large_objects_that_wait_for_a_hung_warn_backend_cost_no_enforced_write() {
    let view = json!({"view": {"omit": ["/userInfo"]}});
    for (settings, path) in [
        (json!({}), "/validate"),
        (view, "/validate"),
        (json!({"mutating": true}), "/mutate"),
    ] {
        let hung = Backend::builder()
            .unrecorded()
            .start(|_| Reply::hang())
            .await;
        let healthy = Backend::builder()
            .unrecorded()
            .start(|_| Reply::deny("no"))
            .await;
        let unbroken = merged(
            settings.clone(),
            json!({"timeout": "28s", "breaker": false}),
        );
        let gateway = Gateway::start(json!({
            "server": {"limits": {"maxReviewBytes": "2Mi", "maxBytesInFlight": "8Mi"}},
            "backends": [hung.config_with("hung", unbroken), healthy.config_with("healthy", settings)],
            "routes": [
                when(route("hung", "Warn"), "request.name == 'large'"),
                when(route("healthy", "Deny"), "request.name == 'enforced'"),
            ],
        }))
        .await;
        let (client, advised) = (gateway.client(Protocol::Http1), padded(MIB));
        let enforced = merged(advised.clone(), json!({"request": {"name": "enforced"}}));
        let mut waiting = tokio::task::JoinSet::new();
        for _ in 0..16 {
            let (client, body) = (client.clone(), advised.to_string());
            waiting.spawn(async move { client.post(path, body).await.unwrap() });
            assert_eq!(
                gateway.review(path, &enforced).await.message(),
                "healthy: no"
            );
        }
        // Three of them at most fit in the share of `Warn`. The others are answered without that call.
        while waiting.len() > 3 {
            let response = waiting.join_next().await.unwrap();
            assert!(response.unwrap().verdict().allowed());
        }
        eventually("the calls that were left out", async || {
            let scrape = Scrape::of(&gateway).await;
            scrape.sum("backend_failures_total", &["hung", "overload"]) >= 13.0
        })
        .await;
        eventually("a call that hangs", async || hung.count() > 0).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_costly_advisory_condition_holds_up_no_enforced_one() {
    let backend = Backend::builder()
        .unrecorded()
        .start(|_| Reply::allow())
        .await;
    let pairs = "object.spec.env.all(a, object.spec.env.all(b, a.name != b.name || a == b))";
    let entry = |name| backend.config_with(name, json!({"timeout": "5s"}));
    let gateway = Gateway::start(json!({
        "backends": [entry("audited"), entry("enforced")],
        "routes": [
            when(route("audited", "Audit"), pairs),
            when(route("enforced", "Deny"), "object.spec.env.all(a, a.name != '')"),
        ],
    }))
    .await;
    let mut review = pod();
    let variable = |number| json!({"name": format!("V{number}")});
    review["request"]["object"]["spec"]["env"] = (0..900).map(variable).collect();
    let send = |_| gateway.review("/validate?timeout=7s", &review);
    for verdict in join_all((0..30).map(send)).await {
        assert!(verdict.allowed(), "{verdict:?}");
    }
}

#[tokio::test]
async fn a_hung_warn_mutator_leaves_an_enforced_one_after_it_its_time() {
    let order = Arc::new(Mutex::new(Vec::new()));
    let noting = |name, reply: fn() -> Reply| {
        let order = order.clone();
        Backend::http(move |_| {
            order.lock().push(name);
            reply()
        })
    };
    let (hung, healthy) = tokio::join!(noting("hung", Reply::hang), noting("healthy", label));
    let mutator = |backend: &Backend, name| backend.config_with(name, json!({"mutating": true}));
    let gateway = Gateway::start(json!({
        "backends": [mutator(&hung, "hung"), mutator(&healthy, "healthy")],
        "routes": [route("hung", "Warn"), route("healthy", "Deny")],
    }))
    .await;
    let verdict = gateway.review("/mutate?timeout=10s", &pod()).await;
    assert!(
        verdict.allowed() && verdict.patch().is_some(),
        "{verdict:?}"
    );
    assert_eq!(*order.lock(), ["healthy", "hung"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn forty_large_objects_at_once_pass_two_healthy_mutators() {
    let backend = Backend::builder().unrecorded();
    let backend = backend
        .start(|_| label().after(Duration::from_secs(2)))
        .await;
    let entry = |name| backend.config_with(name, json!({"mutating": true, "timeout": "14s"}));
    let gateway = Gateway::start(routed(&["a", "b"].map(entry))).await;
    let mut review = named("large");
    let item = json!({"name": "a-setting-of-some-length", "value": "v".repeat(50)});
    review["request"]["object"]["spec"]["items"] = vec![item; 8400].into();
    for verdict in join_all((0..40).map(|_| gateway.mutate(&review))).await {
        assert!(
            verdict.allowed() && verdict.patch().is_some(),
            "{verdict:?}"
        );
    }
}

#[tokio::test]
async fn one_large_review_reaches_every_one_of_twelve_audit_backends() {
    let backend = Backend::builder()
        .unrecorded()
        .start(|_| Reply::allow())
        .await;
    let entries: Vec<_> = (0..12).map(|n| backend.config(&format!("b{n}"))).collect();
    let mut config = routed(&entries);
    config["routes"][0]["action"] = "Audit".into();
    let gateway = Gateway::start(config).await;
    assert!(gateway.validate(&padded(2 * MIB)).await.allowed());
    let calls = async |effect| {
        Scrape::of(&gateway)
            .await
            .sum("backend_calls_total", effect)
    };
    eventually("the audits", async || calls(&[]).await == 12.0).await;
    assert_eq!(calls(&["allowed"]).await, 12.0);
}

#[tokio::test]
async fn a_warn_backend_with_a_view_is_heard_when_its_reply_declares_no_length() {
    let long = || Reply::deny("no").with(json!({"padding": "p".repeat(20_000)}));
    let backend = Backend::http(move |_| long().header("transfer-encoding", "chunked")).await;
    let entry = backend.config_with("policy", json!({"view": {"omit": ["/userInfo"]}}));
    let config = json!({"backends": [entry], "routes": [route("policy", "Warn")]});
    let verdict = Gateway::start(config).await.validate(&pod()).await;
    assert!(
        matches!(verdict.warnings()[..], [only] if only.ends_with(": no")),
        "{verdict:?}"
    );
}

#[tokio::test]
async fn a_review_whose_caller_hangs_up_is_counted_and_its_call_ends() {
    let backend = Backend::http(|_| Reply::hang()).await;
    let entry = backend.config_with("policy", json!({"timeout": "28s"}));
    let (gateway, review) = (Gateway::start(routed(&[entry])).await, pod());
    tokio::select! {
        verdict = gateway.validate(&review) => panic!("{verdict:?}"),
        () = eventually("the call", async || backend.count() == 1) => {}
    }
    // By itself the call would end after 28 s.
    within(10, "the count", async || {
        let scrape = Scrape::of(&gateway).await;
        scrape.sum("refused_requests_total", &["disconnected"]) == 1.0
            && scrape.sum("backend_calls_in_flight", &[]) == 0.0
    })
    .await;
}
