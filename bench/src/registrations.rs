//! The same HTTPS webhooks on a real API server, registered directly and behind the gateway in turn.

use std::path::Path;
use std::time::Instant;

use admission_gateway_tests::{Ca, Cluster, Gateway, binary, fixture, merged};
use serde_json::{Value, json};

use crate::backend::{Backends, FORBIDDEN};
use crate::contender::{config, rule};
use crate::figures::Series;

pub const PODS: &str = "/api/v1/namespaces/shop/pods";

pub struct Registrations<'a> {
    cluster: &'a Cluster,
    collection: String,
    /// The direct one, the gateway's, and perhaps that of the other build.
    all: Vec<Value>,
    _gateways: Vec<Gateway>,
}

impl<'a> Registrations<'a> {
    /// One webhook for each URL. The gateway's backend for it also has these settings.
    pub async fn new(
        cluster: &'a Cluster,
        backends: &Backends,
        urls: &[String],
        settings: Value,
        other_build: Option<&Path>,
    ) -> Self {
        let webhook = |(number, url)| {
            json!({
                "name": format!("policy-{number}.bench.example.com"),
                "clientConfig": {"url": url, "caBundle": backends.ca.bundle()},
                "rules": [rule("pods")],
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
            })
        };
        let webhooks = Vec::from_iter(urls.iter().enumerate().map(webhook));
        let backend = |url| {
            let http = json!({"http": {"urls": [url], "caBundle": backends.ca.bundle()}});
            merged(http, settings.clone())
        };
        let kind = match settings["mutating"] == true {
            true => "MutatingWebhookConfiguration",
            false => "ValidatingWebhookConfiguration",
        };
        let (mut all, mut gateways) = (
            vec![json!({"metadata": {"name": "admission-gateway"}, "webhooks": webhooks})],
            Vec::new(),
        );
        for build in [binary()].into_iter().chain(other_build) {
            let (gateway, list) =
                behind_a_service(cluster, build, config(urls.iter().map(backend))).await;
            all.extend(
                list["items"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|item| item["kind"] == kind)
                    .cloned(),
            );
            gateways.push(gateway);
        }
        Self {
            cluster,
            collection: format!(
                "/apis/admissionregistration.k8s.io/v1/{}s",
                kind.to_lowercase()
            ),
            all,
            _gateways: gateways,
        }
    }

    /// The figures of each round, for direct registration and for each build of the gateway.
    pub async fn in_turns<const N: usize>(
        &self,
        rounds: u32,
        measure: impl AsyncFn(&Value) -> [f64; N],
    ) -> Vec<[Series; N]> {
        let (api, collection) = (self.cluster.api(), &self.collection);
        let mut all = vec![[(); N].map(|()| Series::default()); self.all.len()];
        for round in 0..rounds {
            for (registration, all) in self.all.iter().zip(&mut all) {
                assert_eq!(api.post(collection, registration).await.status, 201);
                self.cluster.settle_webhooks().await;
                assert_eq!(api.post(PODS, &pod(FORBIDDEN, round)).await.status, 400);
                let figures = measure(&pod("registry.example.com", round)).await;
                for (figure, series) in figures.into_iter().zip(all) {
                    series.0.push(figure);
                }
                api.delete(&format!("{collection}/admission-gateway")).await;
                api.delete(PODS).await;
            }
        }
        all
    }

    /// The milliseconds that one create takes.
    pub async fn create(&self, pod: &Value, query: &str) -> f64 {
        let (path, sent) = (format!("{PODS}{query}"), Instant::now());
        assert_eq!(self.cluster.api().post(&path, pod).await.status, 201);
        sent.elapsed().as_secs_f64() * 1e3
    }
}

/// Each round has an image of its own, so that it starts with nothing cached.
pub fn pod(registry: &str, round: u32) -> Value {
    let mut recorded = fixture("pod-create")["request"]["object"].take();
    recorded["spec"]["containers"][0]["image"] = format!("{registry}/shop/web:1.{round}").into();
    let metadata = json!({"generateName": "web-", "labels": recorded["metadata"]["labels"]});
    json!({"metadata": metadata, "spec": recorded["spec"]})
}

/// Through a Service the API server speaks HTTP/1.1, as it does to the direct webhooks here.
pub async fn behind_a_service(cluster: &Cluster, build: &Path, config: Value) -> (Gateway, Value) {
    let service = json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"name": "gateway", "namespace": "default"},
        "spec": {"type": "ExternalName", "externalName": "localhost"},
    });
    cluster.apply(service).await;
    let ca = Ca::generate();
    let identity = ca.server(&["gateway.default.svc"]);
    let tls = json!({"server": {"tls": {"certFile": "svc.crt", "keyFile": "svc.key"}}});
    let builder = Gateway::builder(merged(config, tls))
        .ca(&ca)
        .after_shell(&format!("exec '{}' \"$@\"", build.display()));
    let gateway = builder
        .file("svc.crt", identity.cert)
        .file("svc.key", identity.key)
        .start()
        .await;
    let registration = gateway
        .cli("registration")
        .args([
            "--output=json",
            &format!("--service=default/gateway:{}", gateway.port()),
        ])
        .arg("--ca-file")
        .arg(gateway.path("ca.crt"));
    let list = registration.run().await.json();
    (gateway, list)
}
