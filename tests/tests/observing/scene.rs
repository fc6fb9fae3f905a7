//! A gateway with a backend of every temper, which has something to show in every metric.

use std::time::Duration;

use admission_gateway_tests::{Backend, Gateway, Reply, Scrape, eventually, fixture, merged};
use serde_json::{Value, json};

use crate::collector::Collector;

pub struct Scene {
    pub gateway: Gateway,
    pub collector: Collector,
    _backends: [Backend; 4],
}

/// A review of a Pod with this name.
pub fn pod(name: &str) -> Value {
    merged(fixture("pod-create"), json!({"request": {"name": name}}))
}

/// A route for new Pods.
pub fn route(name: &str, backend: &str, action: &str) -> Value {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    json!({"name": name, "match": {"rules": [rule]}, "backends": [backend], "action": action})
}

impl Scene {
    /// `images` denies Pods called `bad…` and fails on `crash`. `labels` objects to `unlabelled…`.
    pub async fn start() -> Self {
        let images = Backend::http(|call| match call.request()["name"].as_str().unwrap() {
            "crash" => Reply::raw(500, ""),
            name if name.starts_with("bad") => Reply::deny(format!("{name} is unsigned")),
            _ => Reply::allow(),
        })
        .await;
        let labels = Backend::grpc(|call| match call.request()["name"].as_str().unwrap() {
            name if name.starts_with("unlabelled") => Reply::deny(format!("{name} has no team"))
                .warn(format!("{name} is old"))
                .after(Duration::from_millis(20)),
            _ => Reply::allow(),
        })
        .await;
        let patch = json!([{"op": "add", "path": "/spec/hostname", "value": "injected"}]);
        let sidecar = Backend::http(move |_| Reply::allow().patch(patch.clone())).await;
        let scanner = Backend::http(|_| Reply::reset()).await;
        let config = json!({
            "backends": [
                images.config_with("images", json!({"cache": {"ttl": "1h"}})),
                labels.config("labels"),
                sidecar.config_with("sidecar", json!({"mutating": true})),
                scanner.config_with("scanner", json!({"failurePolicy": "Ignore"})),
            ],
            "routes": [
                route("signed", "images", "Deny"),
                route("trial", "labels", "Warn"),
                route("inject", "sidecar", "Deny"),
                route("scan", "scanner", "Deny"),
            ],
        });
        let collector = Collector::start().await;
        let gateway = collector.attach(Gateway::builder(config), "http/protobuf");
        Self {
            gateway: gateway.start().await,
            collector,
            _backends: [images, labels, sidecar, scanner],
        }
    }

    /// Six reviews, and one request that is none.
    pub async fn play(&self) {
        for name in ["good", "good", "bad", "unlabelled", "crash"] {
            self.gateway.validate(&pod(name)).await;
        }
        self.gateway.mutate(&pod("good")).await;
        assert_eq!(self.gateway.post("/validate", "{").await.status, 400);
    }

    /// Also causes what only mishaps and background work report: the decision log can't be opened,
    /// and then the configuration is broken.
    pub async fn play_everything(&self) {
        let text = std::fs::read_to_string(self.gateway.path("gateway.yaml")).unwrap();
        let log = json!({"decisionLog": {"path": "gateway.yaml/decisions.jsonl"}});
        self.gateway
            .write_config(merged(serde_json::from_str(&text).unwrap(), log));
        for start in ["queue_dropped_total", "queue_items", "deliveries_total"] {
            eventually(start, async || {
                self.play().await;
                !Scrape::of(&self.gateway).await.values(start).is_empty()
            })
            .await;
        }
        self.break_configuration().await;
    }

    pub async fn break_configuration(&self) {
        self.gateway.write_config("backends: 7");
        eventually("the failed reload", async || {
            let scrape = Scrape::of(&self.gateway).await;
            scrape.get(r#"last_reload_successful{source="configuration"}"#) == Some(0.0)
        })
        .await;
    }
}
