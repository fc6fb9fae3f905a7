//! Verdicts are reused for equal requests, and only for those.

use std::sync::atomic::{AtomicBool, Ordering};

use admission_gateway_tests::{Backend, Call, Gateway, Reply, eventually, fixture, merged};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{assert_call_failure, both_transports, gateway_for, pod, pod_with};

const IMAGE: &str = "/object/spec/containers/0/image";

async fn caching(backend: &Backend, settings: Value) -> Gateway {
    let settings = merged(json!({"cache": {"ttl": "10m"}}), settings);
    gateway_for(&[backend.config_with("policy", settings)]).await
}

fn images_only() -> Value {
    json!({"view": {"only": ["/namespace", "/object/spec/containers/*/image"]}})
}

fn sibling(number: usize) -> Value {
    let name = format!("web-{number}");
    let metadata = json!({"name": name, "uid": format!("pod-{number}")});
    let request =
        json!({"uid": format!("review-{number}"), "name": name, "object": {"metadata": metadata}});
    merged(fixture("pod-create-sibling"), json!({"request": request}))
}

#[tokio::test]
async fn five_hundred_siblings_cost_one_call_and_a_new_image_another() {
    let script = |call: &Call| match call.request().pointer(IMAGE).unwrap().as_str() {
        Some("evil") => Reply::deny("not that one"),
        _ => Reply::allow().warn("noted").annotate("scan", "clean"),
    };
    for backend in both_transports(script).await {
        let gateway = caching(&backend, images_only()).await;
        for number in 0..500 {
            let verdict = gateway.validate(&sibling(number)).await;
            assert!(verdict.allowed());
            assert_eq!(verdict.warnings(), ["noted"]);
            assert_eq!(verdict.annotation("policy.scan"), Some("clean"));
        }
        assert_eq!(backend.count(), 1);
        for _ in 0..2 {
            let verdict = gateway.validate(&pod_with(IMAGE, "evil")).await;
            assert_eq!(verdict.message(), "policy: not that one");
        }
        assert_eq!(backend.count(), 2);
    }
}

/// Starts a backend that answers nothing until the token is cancelled.
async fn held_backend() -> (Backend, CancellationToken) {
    let release = CancellationToken::new();
    let held = release.clone();
    let script = move |_: &Call| Reply::deny("judged").when(held.clone().cancelled_owned());
    (Backend::http(script).await, release)
}

#[tokio::test]
async fn concurrent_misses_share_one_call_that_outlives_an_impatient_caller() {
    let (backend, release) = held_backend().await;
    let gateway = caching(&backend, merged(images_only(), json!({"timeout": "30s"}))).await;
    let first = sibling(0);
    let impatient = gateway.review("/validate?timeout=2s", &first);
    let patient = async {
        eventually("the first call", async || backend.count() == 1).await;
        let ask = async |number| {
            gateway
                .review("/validate?timeout=30s", &sibling(number))
                .await
        };
        join_all((1..20).map(ask)).await
    };
    let give_up = async {
        assert_call_failure(&impatient.await, "policy", "impatient");
        release.cancel();
    };

    let (verdicts, ()) = tokio::join!(patient, give_up);

    for verdict in verdicts {
        assert_eq!(verdict.message(), "policy: judged");
    }
    assert_eq!(backend.count(), 1);
}

/// The pointer of every scalar in `value`.
fn leaves(value: &Value, at: &str) -> Vec<String> {
    let below = |key: &str, value| leaves(value, &format!("{at}/{}", key.replace('/', "~1")));
    match value {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, value)| below(key, value))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .flat_map(|(index, item)| below(&index.to_string(), item))
            .collect(),
        _ => vec![at.to_owned()],
    }
}

#[tokio::test]
async fn any_change_in_what_the_backend_is_sent_is_a_miss() {
    let mut original = fixture("deployment-update");
    original["request"]["userInfo"]["extra"] = json!({"scopes": ["a"]});
    original["request"]["addedLater"] = "a".into();
    for backend in both_transports(|_| Reply::allow()).await {
        let gateway = caching(&backend, json!({})).await;
        gateway.validate(&original).await;
        for pointer in leaves(&original["request"], "/request") {
            let mut review = original.clone();
            let leaf = review.pointer_mut(&pointer).unwrap();
            *leaf = match leaf.take() {
                _ if pointer == "/request/operation" => "CREATE".into(),
                Value::Bool(flag) => (!flag).into(),
                Value::String(text) => (text + "x").into(),
                _ => 123_456.into(),
            };
            let before = backend.count();
            gateway.validate(&review).await;
            let expected = usize::from(pointer != "/request/uid");
            assert_eq!(backend.count() - before, expected, "{pointer}");
        }
    }
}

#[tokio::test]
async fn fields_that_every_view_holds_are_in_the_key() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let gateway = caching(&backend, images_only()).await;
    let reviews = [
        pod(),
        pod_with("/dryRun", true),
        pod_with("/operation", "UPDATE"),
        pod_with("/namespace", "other"),
        pod_with("/kind/kind", "Other"),
        merged(pod(), json!({"request": {"subResource": "status"}})),
    ];
    for (earlier, review) in reviews.iter().enumerate() {
        gateway.validate(review).await;
        assert_eq!(backend.count(), earlier + 1);
    }
}

#[tokio::test]
async fn backends_do_not_share_verdicts() {
    let backend = Backend::http(|call| match call.header("x-mode") {
        Some("strict") => Reply::deny("no"),
        _ => Reply::allow(),
    })
    .await;
    let in_mode = |mode| {
        backend.config_with(
            mode,
            json!({"cache": {}, "http": {"headers": {"x-mode": mode}}}),
        )
    };
    let gateway = gateway_for(&[in_mode("lax"), in_mode("strict")]).await;
    for _ in 0..2 {
        assert_eq!(gateway.validate(&pod()).await.message(), "strict: no");
    }
    assert_eq!(backend.count(), 2);
}

#[tokio::test]
async fn nothing_is_cached_unless_asked_for() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let gateway = gateway_for(&[backend.config("policy")]).await;
    gateway.validate(&pod()).await;
    gateway.validate(&pod()).await;
    assert_eq!(backend.count(), 2);
}

#[tokio::test]
async fn a_failure_is_not_cached() {
    let first = AtomicBool::new(true);
    let backend = Backend::http(move |_| match first.swap(false, Ordering::SeqCst) {
        true => Reply::raw(500, ""),
        false => Reply::deny("no"),
    })
    .await;
    let gateway = caching(&backend, json!({"failurePolicy": "Ignore"})).await;
    assert!(gateway.validate(&pod()).await.allowed());
    assert_eq!(gateway.validate(&pod()).await.message(), "policy: no");
}

#[tokio::test]
async fn allows_and_denials_expire_by_their_own_lifetimes() {
    let (allowed, denied) = (pod(), pod_with("/name", "denied"));
    for (cache, brief, lasting) in [
        (json!({"ttl": "10m", "denyTtl": "200ms"}), &denied, &allowed),
        (json!({"ttl": "200ms", "denyTtl": "10m"}), &allowed, &denied),
    ] {
        let backend = Backend::http(|call| {
            Reply::allow().with(json!({"allowed": call.request()["name"] != "denied"}))
        })
        .await;
        let gateway = caching(&backend, json!({"cache": cache})).await;
        gateway.validate(lasting).await;
        eventually("the verdict to expire", async || {
            gateway.validate(brief).await;
            backend.count() == 3
        })
        .await;
        gateway.validate(lasting).await;
        assert_eq!(backend.count(), 3);
    }
}

#[tokio::test]
async fn the_cache_is_bounded_in_bytes() {
    let backend = Backend::http(|_| Reply::allow().annotate("report", &"x".repeat(10_000))).await;
    let gateway = caching(&backend, json!({"cache": {"maxBytes": "100KiB"}})).await;
    for number in (0..300).chain(0..300) {
        gateway.validate(&sibling(number)).await;
    }
    // Ten verdicts fit. Eviction runs in batches, so a few more may be found.
    assert!(backend.count() > 500, "{} calls", backend.count());
}
