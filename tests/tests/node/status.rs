//! `dashboard` and `decisions` on the installed gateway.

use admission_gateway_tests::{Client, Node, Process, cli, eventually, eventually_some, free_port};
use serde_json::{Value, json};

use super::traffic;

/// A `dashboard` that runs until it is dropped.
pub struct Dashboard {
    client: Client,
    _process: Process,
}

impl Dashboard {
    pub async fn start(node: &Node) -> Self {
        let port = free_port();
        let command = cli(["dashboard", "--port", &port.to_string()]);
        let mut process = command.env("KUBECONFIG", node.kubeconfig()).spawn();
        process.wait_for_port(port).await;
        Self {
            client: Client::plain(&format!("http://127.0.0.1:{port}")),
            _process: process,
        }
    }

    async fn data(&self) -> Value {
        let response = self.client.get("/status/activity.json").await;
        response.unwrap().success()
    }

    /// Has each replica refuse a Pod, and finds both refusals with `decisions`. Returns the Pods' names.
    pub async fn find_a_refusal_of_each_replica(&self, node: &Node) -> Vec<String> {
        let (mut turn, mut refused) = (0, Vec::new());
        let replicas = node.pods(node.name).await;
        assert_eq!(replicas.len(), 2);
        for replica in replicas {
            let name = replica["metadata"]["name"].as_str().unwrap();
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
                let data = self.data().await;
                let seen = data["replicas"][name]["reading"]["activity"]["decisions"].as_array()?;
                let denied = seen.iter().filter(|one| one["verdict"] == "denied");
                let mut names = denied.filter_map(|one| one["name"].as_str());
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
        refused
    }

    /// Waits until it has left the replaced replicas behind, and kept what they refused.
    pub async fn still_has(&self, node: &Node, refused: &[String]) {
        let pods = node.pods(node.name).await;
        eventually("the dashboard to follow the new replicas", async || {
            let replicas = self.data().await["replicas"].take();
            let mut names = pods
                .iter()
                .map(|pod| pod["metadata"]["name"].as_str().unwrap());
            replicas.as_object().unwrap().len() == pods.len()
                && names.all(|name| replicas[name]["reading"].is_object())
        })
        .await;
        assert_eq!(refused.len(), 2);
        let ended = self.data().await["ended"].to_string();
        assert!(
            refused
                .iter()
                .all(|name| ended.contains(&format!("\"{name}\"")))
        );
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
