//! On a real API server: the same HTTPS webhooks registered directly and behind the gateway.

use std::time::Instant;

use admission_gateway_tests::{Cluster, Gateway, fixture, merged};
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::Bench;
use crate::backend::{self, FORBIDDEN};
use crate::contender::{config, rule};
use crate::report::{Report, Series, mebibytes, percentile};

const REGISTRATIONS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
const PODS: &str = "/api/v1/namespaces/shop/pods";

pub async fn beside_direct(bench: &Bench, report: &mut Report) {
    let cluster = Cluster::start().await;
    cluster.create_namespace("shop").await;
    let mut rows = Vec::new();
    for count in [1, 10, 30] {
        rows.push((count, compare(bench, &cluster, count).await));
    }
    for (kind, title) in ["Pod create as a dry run", "Pod create, stored"]
        .into_iter()
        .enumerate()
    {
        report.table(
            title,
            &["Webhooks", "Direct, ms", "Gateway, ms", "Times faster"],
        );
        for (count, [direct, gateway]) in &rows {
            report.row(&[
                count,
                &direct[kind],
                &gateway[kind],
                &direct[kind].over(&gateway[kind]),
            ]);
        }
    }
    let bars = rows.iter().flat_map(|(count, [direct, gateway])| {
        [
            (format!("{count} registered directly"), direct[0].median()),
            (format!("{count} behind the gateway"), gateway[0].median()),
        ]
    });
    report.panel("Median dry-run Pod create, ms", bars);
    many_namespaces(bench, &cluster, report).await;
}

/// Median milliseconds, for direct and for the gateway, for dry runs and for stored creates.
async fn compare(bench: &Bench, cluster: &Cluster, count: u64) -> [[Series; 2]; 2] {
    let backends = &bench.backends;
    let url = |n| format!("https://127.0.0.1:{}/{n}", backends.https_port);
    let webhook = |n| {
        json!({
            "name": format!("policy-{n}.bench.example.com"),
            "clientConfig": {"url": url(n), "caBundle": backends.ca.bundle()},
            "rules": [rule("pods")],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        })
    };
    let webhooks: Vec<_> = (0..count).map(webhook).collect();
    let direct = json!({"metadata": {"name": "admission-gateway"}, "webhooks": webhooks});
    let backend = |n| json!({"http": {"url": url(n), "caBundle": backends.ca.bundle()}});
    let (_gateway, through_gateway) =
        behind_a_service(cluster, config((0..count).map(backend))).await;

    let mut medians: [[Series; 2]; 2] = Default::default();
    for _ in 0..bench.rounds {
        for (registration, medians) in [&direct, &through_gateway].into_iter().zip(&mut medians) {
            assert_eq!(
                cluster.api().post(REGISTRATIONS, registration).await.status,
                201
            );
            cluster.settle_webhooks().await;
            for (query, series) in ["?dryRun=All", ""].into_iter().zip(medians) {
                series
                    .0
                    .push(median_create(bench, cluster, query, count).await);
            }
            cluster
                .api()
                .delete(&format!("{REGISTRATIONS}/admission-gateway"))
                .await;
            cluster.api().delete(PODS).await;
        }
    }
    medians
}

/// Through a Service the API server speaks HTTP/1.1, as it does to the direct webhooks here.
async fn behind_a_service(cluster: &Cluster, config: Value) -> (Gateway, Value) {
    let service = json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"name": "gateway", "namespace": "default"},
        "spec": {"type": "ExternalName", "externalName": "localhost"},
    });
    cluster.apply(service).await;
    let identity = cluster.ca().server(&["gateway.default.svc"]);
    let tls = json!({"server": {"tls": {"certFile": "svc.crt", "keyFile": "svc.key"}}});
    let builder = Gateway::builder(merged(config, tls));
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
        .arg(cluster.path("ca.crt"));
    let registration = registration.run().await.json()["items"][0].take();
    (gateway, registration)
}

async fn median_create(bench: &Bench, cluster: &Cluster, query: &str, webhooks: u64) -> f64 {
    let recorded = fixture("pod-create")["request"]["object"].take();
    let metadata = json!({"generateName": "web-", "labels": recorded["metadata"]["labels"]});
    let pod = json!({"metadata": metadata, "spec": recorded["spec"]});
    let path = format!("{PODS}{query}");
    let mut forbidden = pod.clone();
    forbidden["spec"]["containers"][0]["image"] = format!("{FORBIDDEN}/web").into();
    assert_eq!(cluster.api().post(&path, &forbidden).await.status, 400);

    let (mut times, calls, start) = (Vec::new(), backend::calls(), Instant::now());
    while times.is_empty() || start.elapsed() < bench.turn {
        let sent = Instant::now();
        assert_eq!(cluster.api().post(&path, &pod).await.status, 201);
        times.push(sent.elapsed().as_secs_f64() * 1e3);
    }
    // A generated name that is taken makes the API server start over, so there may be more.
    assert!(backend::calls() - calls >= webhooks * times.len() as u64);
    percentile(&times, 0.5)
}

async fn many_namespaces(bench: &Bench, cluster: &Cluster, report: &mut Report) {
    let mut config = config([crate::contender::http(&bench.backends, "check")]);
    config["routes"][0]["match"]["namespaceSelector"] = json!({"matchLabels": {"env": "prod"}});
    let memory = async || {
        let builder = Gateway::builder(config.clone()).env("KUBECONFIG", cluster.kubeconfig());
        mebibytes(builder.start().await.process().peak_memory())
    };
    report.table(
        "Memory with a namespaceSelector",
        &["Namespaces added", "Peak once ready, MiB"],
    );
    report.row(&[&0, &memory().await]);
    let count = if bench.quick { 100 } else { 10_000 };
    let create = async |n| {
        let labels = json!({"env": "prod", "team": format!("team-{n}"), "pod-security.kubernetes.io/warn": "restricted"});
        let namespace = json!({"metadata": {"name": format!("tenant-{n}"), "labels": labels}});
        assert_eq!(
            cluster
                .api()
                .post("/api/v1/namespaces", &namespace)
                .await
                .status,
            201
        );
    };
    futures_util::stream::iter(0..count)
        .for_each_concurrent(16, create)
        .await;
    report.row(&[&count, &memory().await]);
}
