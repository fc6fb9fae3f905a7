//! The chart's `directories`, mounted by a real kubelet.

use admission_gateway_tests::{Node, eventually, examples, merged};
use serde_json::{Value, json};

/// The manual's values, with the tenant's namespace as the team's.
pub fn values(node: &Node) -> Value {
    let values = serde_saphyr::from_str(&examples("docs/tenants.md#teams", "yaml")[2]);
    let mut values: Value = values.unwrap();
    values["config"]["include"][1]["namespaces"] = json!([node.tenant]);
    values
}

/// The team's ConfigMap arrives after the install, and is followed with no upgrade.
pub async fn a_teams_config_map_is_enforced(node: &Node) {
    let file = examples("docs/tenants.md#teams", "yaml").remove(1);
    let metadata = json!({"name": "shop-policies", "namespace": node.name});
    let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    node.apply(merged(config_map, json!({"data": {"services.yaml": file}})))
        .await;
    // A change to a Pod makes the kubelet look at its volumes at once.
    let touch = ["annotate", "pods", "--all", "touched=yes"];
    node.kubectl(touch).run().await.success();
    let path = format!("/api/v1/namespaces/{}/services?dryRun=All", node.tenant);
    let service =
        json!({"metadata": {"name": "web"}, "spec": {"type": "NodePort", "ports": [{"port": 80}]}});
    eventually("the team's denial", async || {
        let denial = "shop.internal: only ClusterIP (owner: #shop-oncall)";
        node.api().post(&path, &service).await.body.contains(denial)
    })
    .await;
    node.helm("test").run().await.success();
}
