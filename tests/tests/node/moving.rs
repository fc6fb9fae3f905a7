//! A webhook is moved and parked, gets a new CA, and wakes, with writes flowing throughout.

use admission_gateway_tests::{Ca, Node, binary, cli, examples, merged};
use base64::prelude::*;
use serde_json::{Value, json};

use super::installation::*;
use super::traffic::Outcome::Checked;
use super::traffic::{Traffic, has_failed, is_unchecked};
use super::webhook;

const OLD: &str = "moved";
const PHASES: [&str; 2] = ["Mutating", "Validating"];

/// What `inspect` has under this key for the webhooks.
async fn inspected(node: &Node, key: &str, pointer: &str) -> Vec<Value> {
    let report = cli(["inspect", "-o", "json"])
        .env("KUBECONFIG", node.kubeconfig())
        .run()
        .await
        .json();
    let own = report[key]
        .as_array()
        .unwrap()
        .iter()
        .filter(|one| one["configuration"] == OLD);
    own.map(|one| one.pointer(pointer).unwrap().clone())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cluster-node, kubectl, helm"]
async fn a_webhook_is_moved_parked_rotated_and_woken_without_a_wrong_verdict() {
    let node = &Node::start("admission-moved").await;
    let (policies, [first, second]) = (prepare(node).await, [(); 2].map(|()| Ca::generate()));
    let register = async |cas: &[&Ca]| {
        let bundle = BASE64_STANDARD.encode(String::from_iter(cas.iter().map(|ca| ca.pem())));
        let both = PHASES.map(|phase| webhook::registration(node, phase, OLD, &bundle));
        let both = json!({"apiVersion": "v1", "kind": "List", "items": both});
        node.apply(&both).await;
        both
    };
    webhook::run(node, &policies, &first).await;
    let registered = register(&[&first]).await;
    let mut traffic = Traffic::start(node);
    traffic
        .end_step("the webhook alone", &Checked, |one| {
            is_unchecked(one) || has_failed(one)
        })
        .await;

    let imported = cli(["import"])
        .stdin(registered.to_string())
        .run()
        .await
        .success();
    let mut values = merged(
        policies.clone(),
        json!({"config": serde_saphyr::from_str::<Value>(&imported).unwrap()}),
    );
    // As OpenShift would set them.
    values["podSecurityContext"] =
        json!({"runAsUser": 1_000_680_000, "runAsGroup": 0, "fsGroup": 1_000_680_000});
    node.install(&values).await.success();
    node.helm("test").run().await.success();
    traffic.all_checked("the move").await;

    let directory = tempfile::tempdir().unwrap();
    for phase in PHASES {
        let script = examples("docs/migrating.md#park-it-instead", "sh")[0]
            .replace("validating", &phase.to_lowercase())
            .replace("images", OLD)
            .replace("--park", &format!("--park --gateway {0}/{0}", node.name));
        let shell = node.tool("bash").args([
            "-ec",
            &format!("admission-gateway() {{ \"$0\" \"$@\"; }}\n{script}"),
        ]);
        shell
            .arg(binary())
            .current_dir(&directory)
            .run()
            .await
            .success();
    }
    traffic.all_checked("parking").await;
    let calls = inspected(node, "webhooks", "/calls/count").await;

    register(&[&first, &second]).await;
    webhook::run(node, &policies, &second).await;
    register(&[&second]).await;
    traffic.all_checked("a new CA").await;
    assert_eq!(inspected(node, "webhooks", "/calls/count").await, calls);
    assert!(
        !inspected(node, "findings", "/name")
            .await
            .contains(&json!("Parked"))
    );

    the_test_finds_a_network_plugin(node).await;
    node.helm("uninstall").run().await.success();
    nothing_is_left(node).await;
    traffic.all_checked("uninstall").await;
    assert!(
        inspected(node, "findings", "/name")
            .await
            .contains(&json!("Parked"))
    );
}

async fn the_test_finds_a_network_plugin(node: &Node) {
    let labels = json!({"app": "plugin"});
    let pod = json!({
        "hostNetwork": true, "nodeSelector": {"no": "node"}, "containers": [{"name": "a", "image": "a:1"}],
        "volumes": [{"name": "cni", "hostPath": {"path": "/opt/cni/bin"}}],
    });
    node.apply(json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "plugin", "namespace": node.tenant},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }))
    .await;
    let failed = node.helm("test").run().await;
    let line = format!(
        "config.registration.exempt.namespaces: [kube-system, kube-node-lease, {}]",
        node.tenant
    );
    assert!(
        failed.status == 1 && format!("{failed:?}").contains(&line),
        "{failed:?}"
    );
    node.kubectl(["delete", "pod", &format!("{}-test", node.name)])
        .run()
        .await
        .success();
}
