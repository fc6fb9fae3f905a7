//! Costly conditions.

use std::cell::Cell;

use admission_gateway_tests::{Backend, Gateway, Reply, eventually, fixture, merged, route_all};
use futures_util::future::join;
use serde_json::json;

/// Counts answers instead of timing them. The first mutator's reply starts the evaluation, and were
/// that done on the one worker thread, no small request could be answered until it ended.
#[tokio::test]
async fn small_requests_are_answered_while_a_large_object_is_evaluated() {
    const SMALL_REQUESTS: usize = 5;
    let inflate = Backend::http(|call| {
        let items = Vec::from_iter(0..call.object()["spec"]["size"].as_u64().unwrap());
        Reply::allow().patch(json!([{"op": "add", "path": "/spec/items", "value": items}]))
    })
    .await;
    let policy = Backend::http(|_| Reply::deny("matched")).await;
    let expression = "has(object.spec.items) && \
        object.spec.items.all(a, object.spec.items.all(b, a + b >= 0))";
    let condition =
        json!({"match": {"matchConditions": [{"name": "pairs", "expression": expression}]}});
    // Together they make an entry of 10 s, after which the evaluation is given up.
    let mutating = || json!({"mutating": true, "timeout": "4s"});
    let config = json!({
        "backends": [inflate.config_with("inflate", mutating()), policy.config_with("policy", mutating())],
        "routes": [route_all(&["inflate"]), merged(route_all(&["policy"]), condition)],
    });
    let gateway = Gateway::builder(config)
        .env("TOKIO_WORKER_THREADS", "1")
        .start()
        .await;
    let of_size = |size: u32| {
        merged(
            fixture("pod-create"),
            json!({"request": {"object": {"spec": {"size": size}}}}),
        )
    };
    let finished = Cell::new(false);

    let large = async {
        let verdict = gateway.review("/mutate?timeout=10s", &of_size(900)).await;
        finished.set(true);
        // Which of the two depends on the machine.
        let message = verdict.message();
        assert!(
            message == "policy: matched" || message.ends_with("ran out of time"),
            "{verdict:?}"
        );
    };
    let small = async {
        eventually("the large request", async || inflate.count() == 1).await;
        for _ in 0..SMALL_REQUESTS {
            assert_eq!(
                gateway.mutate(&of_size(1)).await.message(),
                "policy: matched"
            );
        }
        assert!(!finished.get(), "they waited for the large one");
    };
    join(large, small).await;
}
