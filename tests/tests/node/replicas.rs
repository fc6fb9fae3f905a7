//! What each Pod of the gateway says of itself.

use admission_gateway_tests::{
    Client, Forward, Node, Scrape, eventually, free_port, repository, tool,
};
use serde_json::{Value, json};

pub struct Replica {
    pub name: String,
    pub admin: Forward,
}

pub async fn replicas(node: &Node) -> Vec<Replica> {
    let mut replicas = Vec::new();
    for pod in node.pods(node.name).await {
        let name = pod["metadata"]["name"].as_str().unwrap().to_owned();
        let admin = node.port_forward(&name, 9090).await;
        replicas.push(Replica { name, admin });
    }
    assert!(!replicas.is_empty());
    replicas
}

/// The ids of the replicas' containers, which change with any restart.
pub async fn containers(node: &Node) -> Vec<Value> {
    let pods = node.pods(node.name).await.into_iter();
    pods.map(|mut pod| pod["status"]["containerStatuses"][0]["containerID"].take())
        .collect()
}

/// Waits until every replica reports this value of a series.
pub async fn all_report(node: &Node, series: &str, value: f64) {
    for Replica { name, admin } in replicas(node).await {
        eventually(&format!("{series} to be {value} on {name}"), async || {
            Scrape(admin.client.get("/metrics").await.unwrap().body).get(series) == Some(value)
        })
        .await;
    }
}

/// Waits until the status page of every replica is sent this text.
pub async fn all_show(node: &Node, text: &str) {
    for Replica { name, admin } in replicas(node).await {
        eventually(&format!("the page of {name} to show {text}"), async || {
            let activity = admin.client.get("/status/activity.json").await;
            activity.unwrap().body.contains(text)
        })
        .await;
    }
}

pub async fn all_logged(node: &Node, text: &str) {
    for pod in node.pods(node.name).await {
        let name = pod["metadata"]["name"].as_str().unwrap();
        let log = node.kubectl(["logs", name]).run().await.success();
        assert!(log.contains(text), "{name} did not log {text}");
    }
}

/// Waits until a Prometheus with the project's rules has this alert pending for every replica.
pub async fn all_raise(node: &Node, alert: &str) {
    let replicas = replicas(node).await;
    let targets = replicas
        .iter()
        .map(|r| format!("127.0.0.1:{}", r.admin.port));
    let config = json!({
        "global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
        "rule_files": [repository().join("deploy/monitoring/alerts.yaml")],
        "scrape_configs": [{"job_name": "gateway", "static_configs": [{"targets": Value::from_iter(targets)}]}],
    });
    let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
    std::fs::write(directory.path().join("prometheus.yml"), config.to_string()).unwrap();
    let prometheus = tool("prometheus").arg(format!("--web.listen-address=127.0.0.1:{port}"));
    let _process = prometheus.current_dir(&directory).spawn();
    let client = Client::plain(&format!("http://127.0.0.1:{port}"));
    eventually(alert, async || {
        let alerts = client.get("/api/v1/alerts").await;
        let name = format!(r#""alertname":"{alert}""#);
        alerts.is_ok_and(|alerts| alerts.body.matches(&name).count() == replicas.len())
    })
    .await;
}
