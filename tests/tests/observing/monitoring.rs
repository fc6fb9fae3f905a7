//! The dashboard and the alert rules, against a real Prometheus.

use std::collections::BTreeSet;
use std::fs;
use std::iter::repeat;

use admission_gateway_tests::{
    Client, PREFIX, Response, eventually, free_port, read, repository, tool,
};
use serde_json::{Value, json};

use super::setup::{Setup, pod};

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// With the variables filled in as Grafana does for "All".
fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read("deploy/monitoring/dashboard.json")).unwrap();
    let panels = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let panels = panels.map(|target| target["expr"].as_str().unwrap().to_owned());
    let variables = items(&dashboard["templating"]["list"]).filter_map(|variable| {
        let arguments = variable["query"].as_str()?.strip_prefix("label_values(")?;
        let (series, label) = arguments.strip_suffix(')')?.rsplit_once(", ")?;
        Some(format!("count by ({label}) ({series})"))
    });
    let variable = regex::Regex::new(r"\$(job|backend)").unwrap();
    let fill = |query: String| {
        variable
            .replace_all(&query, ".*")
            .replace("$__rate_interval", "5m")
            .replace("$__range", "1h")
    };
    panels.chain(variables).map(fill).collect()
}

async fn query(prometheus: &Client, expression: &str) -> Vec<Value> {
    let encoded: String = expression
        .bytes()
        .map(|byte| format!("%{byte:02x}"))
        .collect();
    let request = prometheus.request(http::Method::GET, &format!("/api/v1/query?query={encoded}"));
    let answer = Response::of(request).await.unwrap().success();
    items(&answer["data"]["result"]).cloned().collect()
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn every_panel_has_data_and_the_alerts_that_should_fire_are_pending() {
    let (setup, directory, port) = (
        Setup::start().await,
        tempfile::tempdir().unwrap(),
        free_port(),
    );
    setup.cause_every_metric().await;
    let target = format!("127.0.0.1:{}", setup.gateway.admin_port());
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [repository().join("deploy/monitoring/alerts.yaml")],
        "scrape_configs": [{"job_name": "gateway", "static_configs": [{"targets": [target]}]}],
    });
    fs::write(directory.path().join("prometheus.yml"), config.to_string()).unwrap();
    let listen = format!("--web.listen-address=127.0.0.1:{port}");
    let mut process = tool("prometheus")
        .arg(listen)
        .current_dir(&directory)
        .spawn();
    let prometheus = Client::plain(&format!("http://127.0.0.1:{port}"));
    process
        .wait_until(async || {
            prometheus
                .get("/-/ready")
                .await
                .is_ok_and(|r| r.status == 200)
        })
        .await;

    let panels = dashboard_queries();
    assert!(panels.len() > 25);
    for expression in &panels {
        eventually(expression, async || {
            setup.send_reviews().await;
            setup.gateway.validate(&pod("bad-last")).await;
            !query(&prometheus, expression).await.is_empty()
        })
        .await;
    }

    let rules: Value = serde_saphyr::from_str(&read("deploy/monitoring/alerts.yaml")).unwrap();
    let rules: Vec<_> = items(&rules["groups"][0]["rules"]).collect();
    let alerts = rules.iter().map(|rule| rule["expr"].as_str().unwrap());
    let selector = regex::Regex::new(&format!(r"{PREFIX}\w+")).unwrap();
    let grouping = regex::Regex::new(r#"by \(([^)]*)\)|(\w+)(?:=~?|!=)""#).unwrap();
    for expression in alerts.chain(panels.iter().map(String::as_str)) {
        query(&prometheus, expression).await;
        let sides = expression.split("unless");
        for (name, side) in sides.flat_map(|side| selector.find_iter(side).zip(repeat(side))) {
            let series = query(&prometheus, name.as_str()).await;
            assert!(!series.is_empty(), "{name:?} does not exist");
            for labels in grouping.captures_iter(side) {
                for label in labels.extract::<1>().1[0].split(", ") {
                    assert!(
                        series[0]["metric"][label].is_string(),
                        "{name:?} has no {label}"
                    );
                }
            }
        }
    }

    let expected = [
        "BreakerOpen",
        "ExceptionEnding",
        "FailingClosed",
        "FailingOpen",
        "OverrideInForce",
        "OverridesIgnored",
        "QueueDropping",
        "RegistrationStale",
        "ReloadFailed",
        "RestartRequired",
        "RouteBehind",
        "ShadowDisagrees",
    ];
    let expected = BTreeSet::from(expected.map(|name| format!("AdmissionGateway{name}")));
    let pending = async || {
        let answer = prometheus.get("/api/v1/alerts").await.unwrap().success();
        assert!(
            !answer.to_string().contains("error expanding template"),
            "{answer}"
        );
        let names = items(&answer["data"]["alerts"])
            .map(|a| a["labels"]["alertname"].as_str().unwrap().to_owned());
        names.collect::<BTreeSet<_>>()
    };
    eventually("the alerts", async || {
        setup.send_reviews().await;
        let mut names = pending().await;
        // These depend on the machine's load and the test certificate's lifetime.
        names.retain(|name| !name.ends_with("Slow") && !name.ends_with("Expiring"));
        names == expected
    })
    .await;
    drop(setup);
    eventually("the outage's alert", async || {
        pending().await.contains("AdmissionGatewayDown")
    })
    .await;

    let manual = include_str!("../../../docs/reference/telemetry.md");
    for name in rules.iter().map(|rule| rule["alert"].as_str().unwrap()) {
        assert!(
            manual.contains(&format!("`{name}`")),
            "{name} is not in the manual"
        );
    }
}
