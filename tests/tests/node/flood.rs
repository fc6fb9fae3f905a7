//! Large objects, against replicas that have the chart's memory limit.

use std::net::SocketAddr;

use admission_gateway_tests::{Node, eventually, find_tool};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::installation::prepare;
use super::replicas::containers;
use super::traffic::Outcome::Checked;
use super::traffic::{self, Traffic, is_checked, is_unchecked};

/// Pods of a megabyte through the API server, each of which must get its verdict.
pub async fn of_writes(node: &Node) {
    let before = containers(node).await;
    let env = json!([{"name": "LARGE", "value": "x".repeat(1_000_000)}]);
    let writes =
        stream::iter(0..48).map(|turn| traffic::write(node.api(), &node.tenant, turn, &env));
    let mut outcomes: Vec<_> = writes.buffer_unordered(8).collect().await;
    outcomes.retain(|outcome| !is_checked(outcome));
    assert_eq!(outcomes, []);
    assert_eq!(containers(node).await, before);
}

/// One API server can't send enough to reach the limit, so a Pod sends one replica 800 MB at once.
/// The replica must refuse what does not fit, and not be killed.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cluster-node, curl, kubectl, helm"]
async fn a_replica_refuses_the_reviews_that_its_memory_cannot_hold() {
    let node = &Node::start("admission-flooded").await;
    let values = prepare(node).await;
    let mut traffic = Traffic::start(node);
    node.install(&values).await.success();
    traffic.end_step("install", &Checked, is_unchecked).await;

    let (before, replica) = (containers(node).await, node.pods(node.name).await.remove(0));
    let limits = &replica["spec"]["containers"][0]["resources"]["limits"];
    assert_eq!(limits["memory"], "512Mi");
    let address = replica["status"]["podIP"].as_str().unwrap();
    start_curl(node, SocketAddr::new(address.parse().unwrap(), 8443)).await;
    eventually("the flood to end", async || {
        let path = format!("/api/v1/namespaces/{}/pods/flood", node.name);
        let phase = node.api().get(&path).await.success()["status"]["phase"].take();
        phase == "Succeeded" || phase == "Failed"
    })
    .await;

    assert_eq!(containers(node).await, before);
    let statuses = node.kubectl(["logs", "flood"]).run().await.success();
    let [answered, late, refused] =
        ["200", "408", "503"].map(|code| statuses.matches(code).count());
    println!("of the large reviews, {answered} were answered and {refused} refused");
    // Seven fit. A busy machine may upload one of them too slowly.
    assert!(answered + late >= 7, "too few were let in: {statuses}");
    assert!(refused > 0, "the replica was never full: {statuses}");
    traffic.all_checked("a flood of large reviews").await;
}

/// Sends 80 reviews of 10 MB. A ConfigMap holds only a megabyte, so curl joins each from parts.
async fn start_curl(node: &Node, target: SocketAddr) {
    let mut object = traffic::pod("web:1");
    object["metadata"]["annotations"] = json!({"large": "FILLER"});
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "flood",
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "operation": "CREATE",
        "namespace": node.tenant,
        "userInfo": {"username": "flood"},
        "object": object,
    }});
    let review = review.to_string();
    let (head, tail) = review.split_once("FILLER").unwrap();
    let parts = json!({"head": head, "filler": "x".repeat(1_000_000), "tail": tail});
    let args = format!(
        "--silent --no-progress-meter --insecure --http1.1 --parallel --parallel-immediate \
         --parallel-max 80 --header Content-Type:application/json --output /dev/null \
         --write-out %{{http_code}}\\n --data @/parts/head {} --data @/parts/tail \
         https://{target}/validate?n=[1-80]",
        "--data @/parts/filler ".repeat(10)
    );
    let curl = json!({
        "name": "curl",
        "image": node.load(&find_tool("curl").unwrap()).await,
        "args": Value::from_iter(args.split_whitespace()),
        "volumeMounts": [{"name": "parts", "mountPath": "/parts"}],
    });
    let metadata = json!({"name": "flood", "namespace": node.name});
    let volume = json!({"name": "parts", "configMap": {"name": "flood"}});
    let pod = json!({"restartPolicy": "Never", "containers": [curl], "volumes": [volume]});
    node.apply(json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": parts},
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod},
    ]}))
    .await;
}
