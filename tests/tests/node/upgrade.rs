//! From the last release's chart and binary to today's.

use admission_gateway_tests::{Node, find_tool, repository};
use serde_json::json;

use super::installation::*;
use super::traffic::Outcome::{Checked, Unchecked};
use super::traffic::{Traffic, is_checked, is_unchecked};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cluster-node, kubectl, helm, released-gateway"]
async fn the_last_release_upgrades_in_place_and_can_be_rolled_back() {
    let released = find_tool("released-gateway").expect("scripts/test builds it");
    let chart = released.parent().unwrap().with_file_name("deploy/chart");
    let node = Node::start("admission-upgraded").await;
    let values = prepare(&node).await;
    let old = Node::with_image(&node.load(&released).await, values.clone());
    let mut traffic = Traffic::start(&node);
    node.install_chart(&chart, &old).await.success();
    traffic
        .end_step("the last release", &Checked, is_unchecked)
        .await;

    let kept = async || {
        let lease = format!(
            "/apis/coordination.k8s.io/v1/namespaces/{0}/leases/{0}",
            node.name
        );
        let lease = node.api().get(&lease).await.success();
        let secret = node.api().get(&secret_path(&node)).await.success();
        json!([
            secret["metadata"]["uid"],
            secret["data"],
            lease["metadata"]["uid"]
        ])
    };
    let before = kept().await;
    node.install(&values).await.success();
    node.rolled_out(node.name).await;
    node.helm("test").run().await.success();
    assert!(
        kept().await == before,
        "the Secret or the Lease was replaced"
    );
    traffic.all_checked("the upgrade").await;

    node.helm("rollback").run().await.success();
    node.rolled_out(node.name).await;
    traffic.all_checked("the rollback").await;

    // The second of these no longer renders what the gateway fills.
    node.install(&values).await.success();
    let forced = node.helm("upgrade").arg(repository().join("deploy/chart"));
    let forced = forced.args(["--reuse-values", "--force-replace", "--server-side=false"]);
    forced.run().await.success();
    node.rolled_out(node.name).await;
    assert!(
        kept().await == before,
        "the Secret or the Lease was replaced"
    );
    traffic.all_checked("a forced upgrade").await;

    node.helm("uninstall").run().await.success();
    nothing_is_left(&node).await;
    traffic.end_step("uninstall", &Unchecked, is_checked).await;
}
