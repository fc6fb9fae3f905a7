//! The quick start, IPv6, Argo CD's way of applying the chart, and `hostNetwork`.

use admission_gateway_tests::{Node, binary, cli, examples, repository};
use serde_json::{Value, json};

use super::installation::*;
use super::traffic::Outcome::Checked;
use super::traffic::{Traffic, is_unchecked};

pub fn assert_refused_as_shown(printed: &str) {
    let shown = &examples("README.md#quick-start", "text")[0];
    let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    assert!(words(printed).ends_with(&words(shown)), "{printed}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cluster-node, kubectl, helm"]
async fn the_quick_start_ends_in_a_refused_pod_on_ipv6_too() {
    let node = Node::start_ipv6(USUAL_NAME).await;
    let mut blocks = examples("README.md#quick-start", "sh");
    // A checkout's steps are shown last, and come first.
    blocks.reverse();
    let commands = blocks.concat();
    assert_eq!(commands.replace("\\\n", "").lines().count(), 5);
    // The image is packed from the binary under test, and loaded in this cluster's way.
    let stand_ins = format!(
        r#"scripts/image() {{ "$REPOSITORY/scripts/image" --binary "$GATEWAY" --output target/image.tar; }}
        kind() {{ [[ "$1 $2" == "load image-archive" ]] && {} "$3"; }}"#,
        node.load_command()
    );
    let directory = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(repository().join("deploy"), directory.path().join("deploy"))
        .unwrap();
    let shell = node
        .tool("bash")
        .args(["-ec", &format!("{stand_ins}\n{commands}")]);
    let shell = shell
        .env("REPOSITORY", repository())
        .env("GATEWAY", binary());
    assert_refused_as_shown(&shell.current_dir(&directory).run().await.stderr);

    let inspect = cli(["inspect", "-o", "json"]).env("KUBECONFIG", node.kubeconfig());
    let findings = inspect.run().await.json()["findings"].take();
    let is_own = |one: &Value| one["configuration"] == USUAL_NAME;
    assert!(
        !findings.as_array().unwrap().iter().any(is_own),
        "{findings}"
    );

    // The chart's example backend becomes ready too.
    let upgrade = "upgrade admission-gateway deploy/chart -n admission-gateway --reuse-values --set exampleBackend=true --wait";
    let helm = node.tool("helm").args(upgrade.split(' '));
    helm.current_dir(&directory).run().await.success();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cluster-node, kubectl, helm"]
async fn applied_as_by_argo_cd_it_enforces_and_rolls_on_the_hosts_network() {
    let node = Node::start("admission-synced").await;
    let mut values = prepare(&node).await;
    let nodes = node.api().get("/api/v1/nodes").await.success();
    let nodes = nodes["items"].as_array().unwrap().iter();
    values["replicas"] = nodes
        .filter(|node| node["spec"]["taints"].is_null())
        .count()
        .into();
    values["hostNetwork"] = true.into();

    let mut traffic = Traffic::start(&node);
    node.apply(rendered(&node, &values).await).await;
    traffic
        .end_step("the first sync", &Checked, is_unchecked)
        .await;
    // With one node there is one replica, so no write can pass while it is replaced.
    drop(traffic);

    values["config"]["server"]["shutdownDelay"] = json!("1s");
    let manifests = rendered(&node, &values).await;
    let before = node.pods(node.name).await.remove(0)["metadata"]["uid"].take();
    node.apply(&manifests).await;
    node.rolled_out(node.name).await;
    assert!(
        node.pods(node.name)
            .await
            .iter()
            .all(|pod| pod["metadata"]["uid"] != before)
    );
    let failed = super::traffic::has_failed;
    Traffic::start(&node)
        .end_step("the second sync", &Checked, failed)
        .await;

    as_the_manual_says(&node, "Break glass").await;
    let delete = node
        .tool("kubectl")
        .args(["delete", "--ignore-not-found", "--filename=-"]);
    delete.stdin(manifests).run().await.success();
    nothing_is_left(&node).await;
}

async fn rendered(node: &Node, values: &Value) -> String {
    let template = node.helm("template").arg(repository().join("deploy/chart"));
    let template = template.args(["--skip-tests", "--values", "-"]);
    template.stdin(values.to_string()).run().await.success()
}
