//! What `/metrics` counts, and that its series stay bounded and its names fixed.

use std::collections::BTreeSet;

use admission_gateway_tests::{
    Backend, Gateway, PREFIX, Reply, Scrape, eventually, fixture, merged, read, repository,
    route_all,
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::setup::{Setup, pod, route};

#[tokio::test]
async fn every_outcome_is_counted_by_route_and_backend() {
    let setup = Setup::start().await;
    setup.send_reviews().await;
    let scrape = Scrape::after(&setup.gateway, 6).await;
    let expected = r#"reviews_total{phase="validate",verdict="allowed"} 3
        reviews_total{phase="validate",verdict="denied"} 1
        reviews_total{phase="validate",verdict="failed"} 1
        reviews_total{phase="mutate",verdict="patched"} 1
        reviews_total{phase="mutate",verdict="denied"} 0
        review_duration_seconds_bucket{phase="validate",le="30"} 5
        refused_requests_total{cause="malformed"} 1
        route_calls_total{action="Deny",backend="images",effect="denied",route="signed"} 1
        route_calls_total{action="Warn",backend="labels",effect="would_deny",route="trial"} 1
        route_calls_total{action="Warn",backend="labels",effect="failed_open",route="trial"} 0
        route_calls_total{action="Deny",backend="sidecar",effect="patched",route="inject"} 1
        backend_calls_total{backend="images",effect="failed_closed"} 1
        backend_calls_total{backend="scanner",effect="failed_open"} 5
        backend_failures_total{backend="images",cause="status"} 1
        backend_failures_total{backend="scanner",cause="connection"} 5
        backend_warnings_total{backend="labels"} 1
        backend_duration_seconds_count{backend="images"} 4
        backend_breaker_open{backend="scanner"} 0
        cache_lookups_total{backend="images",result="hit"} 1
        cache_lookups_total{backend="images",result="miss"} 4"#;
    for line in expected.lines() {
        let (series, value) = line.trim().split_once(' ').unwrap();
        assert_eq!(scrape.get(series), value.parse().ok(), "{series}");
    }
    assert!(scrape.get(r#"backend_duration_seconds_sum{backend="labels"}"#) >= Some(0.02));
    assert_eq!(scrape.get("registration_current"), None);
    let ca_issued = scrape.get("certificate_expiry_timestamp_seconds").unwrap();
    assert!(ca_issued > std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64());

    setup.send_reviews().await;
    // The breaker opens once its own probe has failed too.
    eventually("the open breaker", async || {
        let scrape = Scrape::of(&setup.gateway).await;
        scrape.get(r#"backend_breaker_open{backend="scanner"}"#) == Some(1.0)
    })
    .await;
}

#[tokio::test]
async fn released_metrics_keep_their_shape_and_the_manual_lists_them_all() {
    let setup = Setup::start().await;
    setup.cause_every_metric().await;
    let shapes = Scrape::of(&setup.gateway).await.shapes();

    let files = std::fs::read_dir(repository().join("tests/fixtures/compat")).unwrap();
    let frozen: String = files
        .map(|file| file.unwrap().file_name().into_string().unwrap())
        .filter(|name| name.starts_with("metrics"))
        .map(|name| read(&format!("tests/fixtures/compat/{name}")))
        .collect();
    let frozen: BTreeSet<_> = frozen
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(String::from)
        .collect();
    assert_eq!(
        shapes, frozen,
        "add a file for new metrics, and change none"
    );

    let manual = read("docs/reference/telemetry.md");
    let row =
        regex::Regex::new(r"(?m)^\| `(\w+)` \| (counter|gauge|histogram) \|([^|]*)\|").unwrap();
    let documented = row.captures_iter(&manual).map(|row| {
        let mut labels: Vec<_> = row[3].split('`').skip(1).step_by(2).collect();
        labels.sort_unstable();
        format!("{PREFIX}{} {} {}", &row[1], &row[2], labels.join(" "))
            .trim()
            .to_owned()
    });
    assert_eq!(shapes, documented.collect());

    let catalogue = read("gateway/observe/src/metrics/catalogue.rs");
    assert_eq!(
        catalogue.matches(PREFIX).count(),
        shapes.len(),
        "the setup must cause every metric"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_thousand_namespaces_add_no_series() {
    let backend = Backend::builder()
        .unrecorded()
        .start(|_| Reply::allow())
        .await;
    let config =
        json!({"backends": [backend.config("policy")], "routes": [route_all(&["policy"])]});
    let gateway = Gateway::start(config).await;
    let small = merged(
        fixture("pod-create"),
        json!({"request": {"object": {"spec": null, "metadata": null}}}),
    );
    let send = async |number: u32| {
        let name = format!("tenant-{number}");
        let request = json!({"namespace": name, "name": name, "userInfo": {"username": name}, "resource": {"resource": name}});
        assert!(
            gateway
                .validate(&merged(small.clone(), json!({"request": request})))
                .await
                .allowed()
        );
    };
    send(0).await;
    let before = Scrape::after(&gateway, 1).await;
    stream::iter(1..10_000).for_each_concurrent(8, send).await;
    let after = Scrape::after(&gateway, 10_000).await;
    assert!(before.series().keys().eq(after.series().keys()));
    assert_eq!(
        after.values("route_calls_total").iter().sum::<f64>(),
        10_000.0
    );
}

#[tokio::test]
async fn a_reload_keeps_the_totals_of_names_that_stay_and_drops_the_rest() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let config = |other: &str, timeout: &str| -> Value {
        json!({
            "backends": [backend.config(other), backend.config_with("stays", json!({"timeout": timeout}))],
            "routes": [route_all(&[other]), route_all(&["stays"])],
        })
    };
    let gateway = Gateway::start(config("goes", "9s")).await;
    gateway.validate(&pod("a")).await;
    let before = Scrape::after(&gateway, 1).await;
    gateway.write_config(config("comes", "8s"));
    let reloads = r#"reloads_total{result="success",source="configuration"}"#;
    eventually("the reload", async || {
        Scrape::of(&gateway).await.get(reloads) == Some(1.0)
    })
    .await;
    gateway.validate(&pod("b")).await;

    let after = Scrape::after(&gateway, 2).await;
    let series = after.series();
    assert_eq!(
        series[r#"backend_calls_total{backend="stays",effect="allowed"}"#],
        2.0
    );
    assert_eq!(
        series[r#"route_calls_total{action="Deny",backend="stays",effect="allowed",route="to-stays"}"#],
        2.0
    );
    assert_eq!(
        series[r#"backend_calls_total{backend="comes",effect="allowed"}"#],
        1.0
    );
    let mut left = series.keys().filter(|name| name.contains("goes"));
    assert_eq!(
        left.find(|name| !name.starts_with("backend_duration_seconds")),
        None
    );
    let hashes: Vec<_> = series
        .keys()
        .filter(|name| name.starts_with("configuration_info"))
        .collect();
    assert_eq!(hashes.len(), 1);
    assert_eq!(before.get(hashes[0]), None);
}

#[tokio::test]
async fn ten_thousand_routes_and_many_backends_share_a_bounded_set_of_series() {
    let backends: Vec<_> = (0..600)
        .map(|n| json!({"name": format!("b{n}"), "ownership": {}}))
        .collect();
    let routes: Vec<_> = (0..10_000)
        .map(|n| route(&format!("r{n}"), &format!("b{}", n % 600), "Warn"))
        .collect();
    let config = format!("backends: {}\nroutes: {}", json!(backends), json!(routes));
    let gateway = Gateway::start(config).await;
    assert_eq!(
        Scrape::of(&gateway).await.values("route_calls_total").len(),
        0
    );
    assert!(gateway.validate(&pod("a")).await.allowed());

    let scrape = Scrape::after(&gateway, 1).await;
    let by_route = scrape.values("route_calls_total");
    assert_eq!(
        (by_route.len(), by_route.iter().sum()),
        (1001 * 3, 10_000.0)
    );
    assert_eq!(scrape.values("backend_duration_seconds_count").len(), 501);
    assert_eq!(
        scrape.get(r#"backend_calls_total{backend="(other)",effect="allowed"}"#),
        Some(100.0)
    );
    assert!(!scrape.0.contains("overflow"));
}
