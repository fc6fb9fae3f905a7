//! `dashboard` and `decisions` on the installed gateway.

use admission_gateway_tests::browser::Browser;
use admission_gateway_tests::{Node, Process, cli, eventually, eventually_some, free_port};
use serde_json::{Value, json};

use super::traffic;

/// A `dashboard`, open in a browser until it is dropped.
pub struct Dashboard {
    url: String,
    browser: Browser,
    _process: Process,
}

impl Dashboard {
    pub async fn start(node: &Node) -> Self {
        let port = free_port();
        let command = cli(["dashboard", "--port", &port.to_string()]);
        let mut process = command.env("KUBECONFIG", node.kubeconfig()).spawn();
        process.wait_for_port(port).await;
        let url = format!("http://127.0.0.1:{port}/");
        Self {
            browser: Browser::open(&url).await,
            url,
            _process: process,
        }
    }

    /// Has each replica refuse a Pod, and finds both refusals with `decisions`. Returns the Pods' names.
    pub async fn find_a_refusal_of_each_replica(&self, node: &Node) -> Vec<String> {
        let (mut turn, mut refused) = (0, Vec::new());
        let replicas = node.pods(node.name).await;
        assert_eq!(replicas.len(), 2);
        for replica in replicas {
            let name = replica["metadata"]["name"].as_str().unwrap();
            self.browser
                .visit(&format!("{}?replica={name}&filter=refused-", self.url))
                .await;
            // The API server picks the replica, and picks again when its connection ages.
            let what = format!("a refusal by {name}");
            let found = eventually_some(&what, async || {
                turn += 1;
                let mut pod = traffic::pod("unpinned");
                pod["metadata"]["name"] = format!("refused-{turn}").into();
                let response = node
                    .api()
                    .post(&traffic::pods_path(&node.tenant), &pod)
                    .await;
                assert_eq!(response.status, 403);
                let rows = self.browser.texts("summary .object bdi").await;
                let mut names = rows.iter().filter_map(|row| Some(row.split_once('/')?.1));
                names
                    .find(|one| one.starts_with("refused-"))
                    .map(String::from)
            });
            let found = found.await;
            let lines = decisions(node).await;
            assert!(
                lines
                    .iter()
                    .any(|line| line["object"] == format!("Pod/{found}"))
            );
            refused.push(found);
        }
        // This page then stays open through the restart.
        self.browser
            .visit(&format!("{}?filter=refused-", self.url))
            .await;
        self.browser
            .wait_for("#about", "2 of 2 replicas answering")
            .await;
        refused
    }

    /// Waits until it has left the replaced replicas behind, and kept what they refused.
    pub async fn still_has(&self, node: &Node, refused: &[String]) {
        let browser = &self.browser;
        for pod in node.pods(node.name).await {
            let name = pod["metadata"]["name"].as_str().unwrap();
            browser
                .wait_for("#replicas tr", &format!("{name} answering"))
                .await;
        }
        eventually("two ended replicas", async || {
            browser.texts("#replicas .badge").await == ["answering", "answering", "ended", "ended"]
        })
        .await;
        browser.wait_for("#age", "Live").await;
        assert_eq!(
            browser
                .texts("#problems .bad")
                .await
                .iter()
                .filter(|text| text.contains("missing"))
                .count(),
            0
        );
        assert_eq!(refused.len(), 2);
        for name in refused {
            browser
                .visit(&format!("{}?filter=Pod/{name}", self.url))
                .await;
            browser
                .wait_for(
                    "summary",
                    &format!("denied CREATE Pod {}/{name}", node.tenant),
                )
                .await;
        }
        assert_eq!(browser.complaints().await, json!([]));
    }
}

async fn decisions(node: &Node) -> Vec<Value> {
    let command = cli(["decisions", "-n", &node.tenant, "-o", "json"]);
    let output = command.env("KUBECONFIG", node.kubeconfig()).run().await;
    assert_eq!(output.status, 0, "{}", output.stderr);
    serde_json::from_value(output.json()["decisions"].take()).unwrap()
}

/// Its Pods are denied through one entry of the registration, and warned of through another.
pub async fn a_stuck_deployment_is_one_line(node: &Node) {
    let labels = json!({"app": "stuck"});
    let template =
        json!({"metadata": {"labels": labels}, "spec": traffic::pod("unpinned")["spec"]});
    node.apply(json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "stuck", "namespace": node.tenant},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }))
    .await;
    eventually("five retries on one line", async || {
        let mut lines = decisions(node).await;
        lines.retain(|line| line["object"].as_str().unwrap().contains("stuck"));
        matches!(&lines[..], [line] if line["object"] == "Deployment/stuck"
            && line["outcome"] == "denied"
            && line["count"].as_u64() >= Some(5))
    })
    .await;
    let path = format!("/apis/apps/v1/namespaces/{}/deployments/stuck", node.tenant);
    node.api().delete(&path).await.success();
}
