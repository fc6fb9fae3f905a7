//! A gateway with backends that allow, deny, patch and fail, so that it has something to show in every metric.

use std::time::{Duration, SystemTime};

use admission_gateway_config::Until;
use admission_gateway_tests::{Backend, Gateway, Reply, Scrape, eventually, fixture, merged};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::collector::Collector;

pub struct Setup {
    pub gateway: Gateway,
    pub collector: Collector,
    _backends: [Backend; 5],
    _kubeconfig: NamedTempFile,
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

impl Setup {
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
        let mut scanner = Backend::http(|_| Reply::allow()).await;
        scanner.stop().await;
        let config = json!({
            "backends": [
                images.config_with("images", json!({"cache": {"ttl": "1h"}})),
                labels.config("labels"),
                sidecar.config_with("sidecar", json!({"mutating": true})),
                scanner.config_with("scanner", json!({"failurePolicy": "Ignore", "hedgeAfter": "9s"})),
            ],
            "routes": [
                route("signed", "images", "Deny"),
                route("trial", "labels", "Warn"),
                route("inject", "sidecar", "Deny"),
                route("scan", "scanner", "Deny"),
            ],
        });
        let api_server = Backend::http(|call| match &call.path {
            path if path.ends_with("-overrides") => {
                let valid = "{action: Warn, until: 2999-01-01, reason: <u>INC-7</u>}";
                let data = json!({"data": {"labels": valid, "images": "Off"}});
                Reply::raw(200, data.to_string())
            }
            // This serves as the Pod's ReplicaSet, and as the Deployment above that.
            path if path.starts_with("/apis/apps/") => {
                let uid = &pod("")["request"]["object"]["metadata"]["ownerReferences"][0]["uid"];
                let web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": uid, "controller": true});
                let stored = json!({"metadata": {"uid": uid, "ownerReferences": [web]}, "spec": {"template": {"spec": {}}}});
                Reply::raw(200, stored.to_string())
            }
            _ => Reply::raw(403, ""),
        })
        .await;
        let kubeconfig = json!({
            "clusters": [{"name": "test", "cluster": {"server": api_server.url()}}],
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "current-context": "test",
        });
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        let gateway = Gateway::builder(config).env("KUBECONFIG", file.path());
        let collector = Collector::start().await;
        let gateway = collector.attach(gateway, "http/protobuf");
        Self {
            gateway: gateway.start().await,
            collector,
            _backends: [images, labels, sidecar, scanner, api_server],
            _kubeconfig: file,
        }
    }

    /// Sends six reviews and one malformed request.
    pub async fn send_reviews(&self) {
        for name in ["good", "good", "bad", "unlabelled", "crash"] {
            self.gateway.validate(&pod(name)).await;
        }
        self.gateway.mutate(&pod("good")).await;
        assert_eq!(self.gateway.post("/validate", "{").await.status, 400);
    }

    /// Also causes what only mishaps and background work report: the decision log can't be opened,
    /// a setting needs a restart, the API server refuses the registration and a webhook's CAs, and then
    /// the configuration is broken. There is an exception for `bad-last`, an override and a shadow too.
    pub async fn cause_every_metric(&self) {
        let text = std::fs::read_to_string(self.gateway.path("gateway.yaml")).unwrap();
        let mut config: Value = serde_json::from_str(&text).unwrap();
        let shadow = json!({"name": "images-next", "ownership": {}, "shadowOf": "images"});
        config["backends"].as_array_mut().unwrap().push(shadow);
        let moved = json!({"url": "https://127.0.0.1:1", "caBundleFrom": "validatingwebhookconfiguration/unread"});
        config["backends"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "moved", "http": moved}));
        let soon = SystemTime::now() + Duration::from_secs(3 * 24 * 3600);
        let changes = json!({
            "exceptions": [{
                "name": "legacy",
                "backends": ["images"],
                "namespaces": ["shop"],
                "workloads": ["Deployment/web"],
                "message": "bad-last is unsigned",
                "until": Until::Time(soon.try_into().unwrap()),
                "reason": "<u>SEC-412</u>",
            }],
            "decisionLog": {"path": "/dev/full"},
            "registration": {"manage": true, "url": self.gateway.url()},
            "server": {"shutdownDelay": "1s"},
        });
        self.gateway.write_config(merged(config, changes));
        for start in [
            "queue_dropped_total",
            "queue_items",
            "deliveries_total",
            "registration_current",
            "override_end_timestamp_seconds",
        ] {
            eventually(start, async || {
                self.send_reviews().await;
                !Scrape::of(&self.gateway).await.values(start).is_empty()
            })
            .await;
        }
        self.gateway.write_config("backends: 7");
        eventually("the failed reload", async || {
            let scrape = Scrape::of(&self.gateway).await;
            scrape.get(r#"last_reload_successful{source="configuration"}"#) == Some(0.0)
        })
        .await;
    }
}
