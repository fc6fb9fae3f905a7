//! Pod creates on a real API server, and the memory for its namespaces.

use std::time::Instant;

use admission_gateway_tests::{Cluster, Gateway};
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::contender::{OTHER_BUILD, config};
use crate::figures::{Series, mebibytes, percentile};
use crate::registrations::Registrations;
use crate::report::Report;
use crate::{Bench, backend};

/// A round with slow backends takes direct registration over ten seconds.
const MOST_SLOW_ROUNDS: u32 = 3;

pub async fn beside_direct(bench: &Bench, report: &mut Report) {
    let cluster = Cluster::own().start().await;
    cluster.create_namespace("shop").await;
    quick_backends(bench, &cluster, report).await;
    report.table("Slow backends", &["", "Direct", "Gateway", "Times faster"]);
    for (name, both) in [
        (
            "p99 of a create when an endpoint stalls, ms",
            stalls(bench, &cluster).await,
        ),
        (
            "500 sibling Pods through three 20 ms backends, s",
            siblings(bench, &cluster).await,
        ),
    ] {
        let ([direct], [gateway]) = (&both[0], &both[1]);
        report.row(&[&name, direct, gateway, &direct.over(gateway)]);
    }
    many_namespaces(bench, &cluster, report).await;
}

async fn quick_backends(bench: &Bench, cluster: &Cluster, report: &mut Report) {
    let mut rows = Vec::new();
    for (name, count, path) in [
        ("1 validator", 1, "check"),
        ("10 validators", 10, "check"),
        ("30 validators", 30, "check"),
        ("5 mutators", 5, "mutate"),
    ] {
        let urls = Vec::from_iter(
            (0..count).map(|n| bench.backends.https_url(0, &format!("{path}/l{n}"))),
        );
        let settings = json!({"mutating": path == "mutate"});
        let both = Registrations::new(
            cluster,
            &bench.backends,
            &urls,
            settings,
            bench.against.as_deref(),
        )
        .await;
        let median = async |pod: &Value, query| {
            let (mut times, calls, start) = (Vec::new(), backend::calls(), Instant::now());
            while times.is_empty() || start.elapsed() < bench.turn {
                times.push(both.create(pod, query).await);
            }
            // A generated name that is taken makes the API server start over, so there may be more.
            assert!(backend::calls() - calls >= count * times.len() as u64);
            percentile(&times, 0.5)
        };
        let medians = async |pod: &Value| [median(pod, "?dryRun=All").await, median(pod, "").await];
        rows.push((name, both.in_turns(bench.rounds, medians).await));
    }
    for (kind, title) in [(0, "Pod create as a dry run"), (1, "Pod create, stored")] {
        report.table(
            title,
            &["Webhooks", "Direct, ms", "Gateway, ms", "Times faster"],
        );
        for (name, all) in &rows {
            for (gateway, build) in all[1..].iter().zip(["", OTHER_BUILD]) {
                let (direct, gateway) = (&all[0][kind], &gateway[kind]);
                report.row(&[
                    &format!("{name}{build}"),
                    direct,
                    gateway,
                    &direct.over(gateway),
                ]);
            }
        }
    }
    let bars = rows.iter().flat_map(|(name, all)| {
        let (direct, gateway) = (&all[0], &all[1]);
        [
            (format!("{name}, directly"), direct[1].median()),
            (format!("{name}, gateway"), gateway[1].median()),
        ]
    });
    report.panel("Median Pod create, ms", bars);
}

/// One endpoint of three stalls a tenth of its calls for a second. A webhook has one URL, so the
/// direct one stalls a thirtieth of its calls, as if they were spread evenly.
async fn stalls(bench: &Bench, cluster: &Cluster) -> Vec<[Series; 1]> {
    let (backends, creates) = (&bench.backends, if bench.quick { 5 } else { 300 });
    let url = |endpoint, path| backends.https_url(endpoint, path);
    let endpoints = [url(0, "wait/1000/10"), url(1, "check"), url(2, "check")];
    let settings = json!({"http": {"urls": endpoints}, "hedgeAfter": "20ms"});
    let both =
        Registrations::new(cluster, backends, &[url(0, "wait/1000/30")], settings, None).await;
    let p99 = async |pod: &Value| [percentile(&in_a_row(&both, pod, creates).await, 0.99)];
    both.in_turns(bench.rounds.min(MOST_SLOW_ROUNDS), p99).await
}

async fn siblings(bench: &Bench, cluster: &Cluster) -> Vec<[Series; 1]> {
    let (backends, creates) = (&bench.backends, if bench.quick { 5 } else { 500 });
    let urls = [0, 1, 2].map(|endpoint| backends.https_url(endpoint, "wait/20/1"));
    let view = json!({"only": ["/namespace", "/object/spec/containers/*/image"]});
    let both = Registrations::new(
        cluster,
        backends,
        &urls,
        json!({"view": view, "cache": {}}),
        None,
    )
    .await;
    let seconds =
        async |pod: &Value| [in_a_row(&both, pod, creates).await.iter().sum::<f64>() / 1e3];
    both.in_turns(bench.rounds.min(MOST_SLOW_ROUNDS), seconds)
        .await
}

async fn in_a_row(both: &Registrations<'_>, pod: &Value, creates: usize) -> Vec<f64> {
    let times = futures_util::stream::iter(0..creates).then(|_| both.create(pod, ""));
    times.collect().await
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
