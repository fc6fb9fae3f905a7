//! How a gateway reads its overrides from an API server that is slow, refuses or fails.

use std::sync::Arc;

use admission_gateway_tests::{Backend, Gateway, Reply, Scrape, eventually, free_port, route_all};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::support::*;

/// A gateway whose `policy` denies everything, and whose API server answers as it is told.
struct Setup {
    gateway: Gateway,
    /// The status and the `data` of the ConfigMap.
    answer: Arc<Mutex<(u16, Value)>>,
    policy: Backend,
    shadow: Backend,
    api_server: Backend,
}

impl Setup {
    async fn spawn(status: u16) -> Self {
        let answer = Arc::new(Mutex::new((status, json!({}))));
        let told = answer.clone();
        let api_server = Backend::http(move |call| match &*told.lock() {
            _ if !call
                .path
                .ends_with("/default/configmaps/admission-gateway-overrides") =>
            {
                Reply::raw(403, "")
            }
            (200, data) => Reply::raw(200, json!({"data": data}).to_string()),
            (status, _) => Reply::raw(*status, ""),
        })
        .await;
        let (policy, shadow) = (
            Backend::http(|_| Reply::deny("no")).await,
            Backend::http(|_| Reply::allow()).await,
        );
        let (port, url) = (free_port(), api_server.url());
        let kubeconfig = json!({
            "clusters": [{"name": "test", "cluster": {"server": url}}],
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "current-context": "test",
        });
        let config = json!({
            "backends": [policy.config("policy"), shadow.config_with("next", json!({"shadowOf": "policy"}))],
            "routes": [route_all(&["policy"])],
            "registration": {"manage": true, "url": format!("https://127.0.0.1:{port}")},
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        let mut gateway = Gateway::builder(config)
            .port(port)
            .env("KUBECONFIG", file.path())
            .spawn();
        gateway.wait_for("/healthz").await;
        Self {
            gateway,
            answer,
            policy,
            shadow,
            api_server,
        }
    }

    /// Returns once the gateway has taken this answer in, which it has when it asks again.
    async fn answer(&self, status: u16, data: Value) {
        *self.answer.lock() = (status, data);
        let reads = || {
            let calls = self.api_server.calls();
            calls
                .iter()
                .filter(|call| call.path.ends_with("-overrides"))
                .count()
        };
        let before = reads();
        eventually("two more reads", async || reads() >= before + 2).await;
    }

    async fn is_allowed(&self) -> bool {
        self.gateway.validate(&pod("shop", "web")).await.allowed()
    }

    async fn is_current(&self) -> bool {
        Scrape::of(&self.gateway)
            .await
            .get("overrides_current")
            .unwrap()
            == 1.0
    }
}

fn entry(action: &str) -> String {
    format!("{{action: {action}, until: 2999-01-01, reason: INC-7}}")
}

#[tokio::test]
async fn a_replica_is_not_ready_before_it_has_read_them_and_keeps_them_through_an_outage() {
    let mut setup = Setup::spawn(500).await;
    setup.answer(500, json!({})).await;
    assert_eq!(setup.gateway.admin("/readyz").await.status, 503);

    *setup.answer.lock() = (200, json!({"policy": entry("Warn")}));
    setup.gateway.wait_for("/readyz").await;
    let verdict = setup.gateway.validate(&pod("shop", "web")).await;
    assert_eq!(
        verdict.warnings(),
        ["policy would deny this request (override): no"]
    );
    assert!(setup.is_current().await);

    setup.answer(500, json!({})).await;
    assert!(setup.is_allowed().await && !setup.is_current().await);
    counts(
        &setup.gateway,
        "waived_calls_total",
        &["(override)", "policy"],
        2,
    )
    .await;
}

#[tokio::test]
async fn a_replica_without_the_right_to_read_them_becomes_ready_and_says_so() {
    let mut setup = Setup::spawn(403).await;
    setup.gateway.wait_for("/readyz").await;
    assert!(!setup.is_allowed().await && !setup.is_current().await);
    let cause = "can't read the ConfigMap admission-gateway-overrides";
    eventually(cause, async || setup.gateway.logs().contains(cause)).await;
}

#[tokio::test]
async fn off_stops_the_calls_to_a_backend_or_a_shadow_and_a_malformed_entry_stops_nothing() {
    let setup = Setup::spawn(200).await;
    let gateway = &setup.gateway;
    setup
        .answer(
            200,
            json!({"policy": "{action: Off, reason: for ever}", "next": entry("Off")}),
        )
        .await;
    assert!(!setup.is_allowed().await && !setup.is_current().await);
    assert_eq!(
        gateway
            .logs()
            .matches("the override of policy is ignored")
            .count(),
        1
    );
    counts(gateway, "backend_calls_total", &["policy", "denied"], 1).await;

    setup.answer(200, json!({"policy": entry("Off")})).await;
    assert!(setup.is_allowed().await && setup.is_current().await);
    counts(gateway, "route_calls_total", &["Deny", "skipped"], 1).await;
    counts(gateway, "backend_duration_seconds_count", &["policy"], 1).await;
    assert_eq!([setup.policy.count(), setup.shadow.count()], [1, 0]);
    let ends = Scrape::of(gateway)
        .await
        .values("override_end_timestamp_seconds");
    assert_eq!(ends, [32_472_230_400.0]);
}
