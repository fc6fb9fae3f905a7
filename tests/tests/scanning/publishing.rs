//! Reports, and scans that meet trouble.

use admission_gateway_tests::{Backend, Cluster, Gateway, Reply, merged};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::setup::*;

/// Each Report's object with its results, such as `a: policy=fail`.
async fn reported(cluster: &Cluster) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let line = |report: &Value| {
        let results = report["results"].as_array().unwrap().iter();
        let results =
            results.map(|one| format!("{}={}", text(&one["policy"]), text(&one["result"])));
        format!(
            "{}: {}",
            text(&report["scope"]["name"]),
            Vec::from_iter(results).join(" ")
        )
    };
    let mut lines: Vec<_> = all_reports(cluster).await.iter().map(line).collect();
    lines.sort();
    lines
}

async fn all_reports(cluster: &Cluster) -> Vec<Value> {
    [
        items(cluster, REPORTS).await,
        items(cluster, CLUSTER_REPORTS).await,
    ]
    .concat()
}

async fn report_writes(cluster: &Cluster) -> u64 {
    let group = "group=\"openreports.io\"";
    cluster.requests(&[group, "\"APPLY\""]).await + cluster.requests(&[group, "\"DELETE\""]).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn only_changes_are_written_and_trouble_erases_nothing() {
    let cluster = &Cluster::start().await;
    let (mut backend, other) = (
        Backend::http(annotated).await,
        Backend::grpc(annotated).await,
    );
    let config = json!({
        "backends": [backend.config("policy"), other.config("other")],
        "routes": [route(&["configmaps", "namespaces"], &["policy"]), route(&["serviceaccounts"], &["policy", "other"])],
    });
    let publish = async |flags: &str| {
        scan(cluster, &config, &format!("--publish {flags}"))
            .run()
            .await
    };
    let namespace = denied("Namespace", "shop", "no");
    cluster
        .api()
        .post("/api/v1/namespaces", &namespace)
        .await
        .success();
    let stored = create(cluster, "shop", denied("ConfigMap", "a", "no")).await;
    create(cluster, "default", denied("ServiceAccount", "b", "no")).await;

    let unpublished = exits(2, publish("").await);
    assert!(
        unpublished
            .stderr
            .contains("install the CRDs of openreports.io"),
        "{unpublished:?}"
    );
    define_reports(cluster).await;
    exits(0, publish("--exit-zero").await);
    let all = [
        "a: policy=fail",
        "b: other=fail policy=fail",
        "shop: policy=fail",
    ];
    assert_eq!(reported(cluster).await, all);
    let report = &items(
        cluster,
        "/apis/openreports.io/v1alpha1/namespaces/shop/reports",
    )
    .await[0];
    assert_eq!(
        report["metadata"]["ownerReferences"][0]["uid"],
        stored["metadata"]["uid"]
    );
    assert_eq!(
        (&report["summary"]["fail"], &report["results"][0]["message"]),
        (&json!(1), &json!("no"))
    );

    let before = all_reports(cluster).await;
    assert_eq!(report_writes(cluster).await, 3);
    for flags in ["--now 2999-01-01", "-n shop", "--backend other"] {
        exits(1, publish(flags).await);
    }

    let reader = reader_of(cluster, &["namespaces", "serviceaccounts"]).await;
    let forbidden = scan(cluster, &config, "--publish -o json --kubeconfig").arg(reader);
    let forbidden = exits(2, forbidden.run().await).json();
    assert_eq!(forbidden["complete"], false);
    assert_eq!(forbidden["findings"].as_array().unwrap().len(), 3);
    assert!(
        forbidden["errors"][0]
            .as_str()
            .unwrap()
            .contains("configmaps is forbidden"),
        "{forbidden}"
    );

    backend.stop().await;
    let dead = exits(2, publish("--exit-zero").await);
    assert!(dead.stderr.contains("no verdict from policy"), "{dead:?}");
    backend.restart().await;

    // A scan of one namespace leaves the Reports of the others alone.
    exits(0, publish("-n kube-public").await);
    assert_eq!(all_reports(cluster).await, before);
    assert_eq!(report_writes(cluster).await, 3);

    let mended = json!({"metadata": {"annotations": null}});
    cluster
        .api()
        .patch("/api/v1/namespaces/shop/configmaps/a", &mended)
        .await
        .success();
    let exception =
        json!({"name": "old", "backends": ["other"], "namespaces": ["default"], "reason": "r"});
    let excepting = merged(config.clone(), json!({"exceptions": [exception]}));
    exits(1, scan(cluster, &excepting, "--publish").run().await);
    assert_eq!(
        reported(cluster).await,
        ["b: other=skip policy=fail", "shop: policy=fail"]
    );
}

/// Twenty of these are too large for one page, so they come eight at a time. The backend holds the
/// first eight until etcd has forgotten the list that they belong to.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn an_expired_token_is_renewed_and_large_pages_are_split() {
    let cluster = &Cluster::own().flag("--watch-cache=false").start().await;
    define_reports(cluster).await;
    cluster.create_namespace("bulk").await;
    for number in 0..20 {
        let metadata = json!({"name": format!("large-{number:02}")});
        let data = json!({"text": "x".repeat(900_000)});
        create(
            cluster,
            "bulk",
            json!({"kind": "ConfigMap", "metadata": metadata, "data": data}),
        )
        .await;
    }
    let (release, released) = watch::channel(false);
    let held = Backend::http(move |_| {
        let mut released = released.clone();
        Reply::allow().when(async move { released.wait_for(|is| *is).await.is_ok() })
    });
    let held = held.await;
    let config = json!({
        "backends": [held.config_with("policy", json!({"timeout": "28s", "retry": false}))],
        "routes": [route(&["configmaps"], &["policy"])],
    });
    let mut scanning = scan(cluster, &config, "--publish -n bulk -o json").spawn();
    scanning.wait_until(async || held.count() == 8).await;
    cluster.compact().await;
    release.send(true).unwrap();
    assert_eq!(
        exits(0, scanning.wait().await).json()["summary"]["objects"],
        20
    );
    assert_eq!(held.count(), 20);
    assert_eq!(cluster.requests(&["code=\"410\"", "configmaps"]).await, 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_hung_backend_is_not_asked_about_everything() {
    let cluster = &Cluster::start().await;
    let hung = Backend::http(|_| Reply::hang()).await;
    let config = json!({
        "backends": [hung.config_with("policy", json!({"timeout": "2s", "retry": false}))],
        "routes": [route(&["clusterroles"], &["policy"])],
    });
    let result = exits(2, scan(cluster, &config, "-o json").run().await).json();
    assert!(
        result["summary"]["objects"].as_u64().unwrap() > 50,
        "{result}"
    );
    // It stops after sixteen unanswered calls, and makes eight at a time.
    let mut calls = hung.calls();
    calls.retain(|call| call.request()["name"] != "admission-gateway-probe");
    assert!((16..24).contains(&calls.len()), "{}", calls.len());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_team_keeps_nobody_from_their_reports() {
    let cluster = &Cluster::start().await;
    define_reports(cluster).await;
    for namespace in ["a", "b", "c", "z"] {
        cluster.create_namespace(namespace).await;
    }
    for number in 0..22 {
        create(
            cluster,
            "a",
            denied("ServiceAccount", &format!("a{number}"), "no"),
        )
        .await;
    }
    create(
        cluster,
        "b",
        json!({"kind": "ServiceAccount", "metadata": {"name": "b"}}),
    )
    .await;
    create(cluster, "z", denied("ServiceAccount", "z", "no")).await;

    let backend = Backend::http(annotated).await;
    let team = |name: &str| json!({"name": name, "files": format!("{name}/*.yaml"), "namespaces": [name], "allow": {"hosts": ["127.0.0.1"]}});
    let file = |backend: Value, resources| {
        let mut route = route(resources, &["own"]);
        route["name"] = "own".into();
        json!({"backends": [backend], "routes": [route]}).to_string()
    };
    let labelled =
        json!({"name": "own", "cel": {"validations": [{"expression": "object.kind != 'Report'"}]}});
    let dead = json!({"name": "own", "http": {"url": "http://127.0.0.1:1"}});
    let config = json!({"backends": [backend.config("policy")], "routes": [route(&["serviceaccounts"], &["policy"])], "include": [team("a"), team("b"), team("c")]});
    let builder = Gateway::builder(config).env("KUBECONFIG", cluster.kubeconfig());
    let builder = builder
        .file("a/own.yaml", file(labelled, &["*"]))
        .file("b/own.yaml", file(dead, &["serviceaccounts"]));
    let gateway = builder.start().await;
    cluster.register(&gateway).await;
    gateway.write("c/own.yaml", "backends: 7");

    exits(2, gateway.cli("scan").arg("--publish").run().await);
    assert_eq!(reported(cluster).await.len(), 23);
    let mended = json!({"metadata": {"annotations": null}});
    cluster
        .api()
        .patch("/api/v1/namespaces/z/serviceaccounts/z", &mended)
        .await
        .success();
    exits(0, gateway.cli("scan").args(["-n", "z"]).run().await);
    exits(2, gateway.cli("scan").arg("--publish").run().await);
    assert_eq!(reported(cluster).await.len(), 22);
}
