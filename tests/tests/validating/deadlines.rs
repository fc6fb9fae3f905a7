//! Parallel calls under one deadline.

use std::sync::Arc;
use std::time::{Duration, Instant};

use admission_gateway_tests::{Backend, Call, Reply};
use serde_json::json;
use tokio::sync::Barrier;

use super::{assert_call_failure, assert_failed_open, both_transports, gateway_for, pod};

#[tokio::test]
async fn validators_are_called_at_the_same_time() {
    let all_called = Arc::new(Barrier::new(5));
    let script = move |_: &Call| {
        let all_called = all_called.clone();
        Reply::allow().when(async move { all_called.wait().await })
    };
    let mut backends = Vec::from(both_transports(script.clone()).await);
    backends.extend(both_transports(script.clone()).await);
    backends.push(Backend::http(script).await);
    let names = ["a", "b", "c", "d", "e"];
    let configs: Vec<_> = backends
        .iter()
        .zip(names)
        .map(|(backend, name)| backend.config(name))
        .collect();

    let verdict = gateway_for(&configs).await.validate(&pod()).await;

    assert!(verdict.allowed(), "{verdict:?}");
    assert!(backends.iter().all(|backend| backend.count() == 1));
}

#[tokio::test]
async fn hung_backends_get_their_failure_policy_before_the_api_server_gives_up() {
    let [http, grpc] = both_transports(|_| Reply::hang()).await;
    let prompt = Backend::http(|_| Reply::allow().warn("heard")).await;
    let with_policy = async |policy: &str| {
        let settings = json!({"timeout": "4s", "failurePolicy": policy});
        let gateway = gateway_for(&[
            http.config_with("hung-web", settings.clone()),
            grpc.config_with("hung-rpc", settings.clone()),
            prompt.config_with("prompt", settings),
        ])
        .await;
        let start = Instant::now();
        let verdict = gateway.review("/validate?timeout=8s", &pod()).await;
        assert!(
            start.elapsed() < Duration::from_secs(8),
            "{:?}",
            start.elapsed()
        );
        assert_eq!(verdict.warnings(), ["heard"]);
        verdict
    };

    let (closed, open) = tokio::join!(with_policy("Fail"), with_policy("Ignore"));

    for name in ["hung-web", "hung-rpc"] {
        assert_call_failure(&closed, name, "Fail");
        assert_failed_open(&open, name, "Ignore");
    }
    assert!(!closed.message().contains("prompt"), "{closed:?}");
}

#[tokio::test]
async fn a_timeout_that_the_client_shortened_never_fails_open() {
    let slow = |_: &Call| Reply::deny("late").after(Duration::from_millis(1300));
    for backend in both_transports(slow).await {
        let entry = backend.config_with("policy", json!({"failurePolicy": "Ignore"}));
        let gateway = gateway_for(&[entry]).await;
        for path in ["/validate?timeout=2s", "/validate?timeout=1s"] {
            assert_eq!(gateway.review(path, &pod()).await.message(), "policy: late");
        }
    }
}

#[tokio::test]
async fn a_backends_own_timeout_cuts_off_only_that_backend() {
    let slow = |_: &Call| Reply::deny("late").after(Duration::from_secs(2));
    let [http, grpc] = both_transports(slow).await;
    let hasty = json!({"timeout": "100ms", "failurePolicy": "Ignore"});
    let gateway = gateway_for(&[
        http.config_with("hasty-web", hasty.clone()),
        grpc.config_with("hasty-rpc", hasty),
        http.config("patient"),
    ])
    .await;
    let verdict = gateway.review("/validate?timeout=30s", &pod()).await;
    assert_eq!(verdict.message(), "patient: late");
}
