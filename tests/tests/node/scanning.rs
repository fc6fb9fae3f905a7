//! `scan` from outside through a port-forward, and from inside as the chart's CronJob.

use admission_gateway_tests::{
    Ca, Node, binary, eventually, eventually_some, examples, merged, read,
};
use serde_json::{Value, json};

use super::installation::*;
use super::{teams, webhook};

const WEBHOOK: &str = "plain-webhook";
const FINDINGS: [&str; 2] = ["CronJob/nightly", "Deployment/web"];

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cluster-node, kubectl, helm"]
async fn a_webhook_in_a_pod_is_scanned_through_a_port_forward_and_the_cron_job_publishes() {
    let node = Node::start("admission-scanned").await;
    let values = prepare(&node).await;
    add_violators(&node).await;

    let ca = Ca::generate();
    webhook::run(&node, &values, &ca).await;
    node.apply(webhook::registration(
        &node,
        "Validating",
        WEBHOOK,
        &ca.bundle(),
    ))
    .await;
    let pipe = &examples("docs/inspecting.md#what-your-webhooks-would-deny", "sh")[0];
    // Other tests have webhooks on this node too.
    let script = format!(
        r#"admission-gateway() {{ "$0" "$@"; }}
        kubectl() {{ command kubectl "$@" --field-selector metadata.name={WEBHOOK}; }}
        {pipe}"#
    );
    let scanned = node
        .tool("bash")
        .args(["-c", &script])
        .arg(binary())
        .run()
        .await;
    let registration = ["delete", "validatingwebhookconfiguration", WEBHOOK];
    node.kubectl(registration).run().await.success();
    assert_eq!(scanned.status, 1, "{scanned:#?}");
    let lines = scanned
        .stdout
        .lines()
        .filter(|line| line.contains("is not pinned"));
    let found: Vec<_> = lines
        .filter_map(|line| line.split_whitespace().next())
        .collect();
    assert_eq!(found, FINDINGS, "{scanned:#?}");

    node.apply(read("tests/fixtures/reports-crds.yaml")).await;
    let enabled = serde_saphyr::from_str(&examples("docs/rollout.md#reports", "yaml")[0]).unwrap();
    // The scan's Pod has to mount the included files too.
    let values = merged(merged(values, enabled), teams::values(&node));
    node.install(&values).await.success();
    teams::a_teams_config_map_is_enforced(&node).await;
    run_cron_job(&node, "first").await;
    let path = format!(
        "/apis/openreports.io/v1alpha1/namespaces/{}/reports",
        node.tenant
    );
    let reports = node.api().get(&path).await.success()["items"].take();
    let about = |report: &Value| {
        let [kind, name] = ["kind", "name"].map(|key| report["scope"][key].as_str().unwrap());
        format!("{kind}/{name}")
    };
    let mut reported: Vec<_> = reports.as_array().unwrap().iter().map(about).collect();
    reported.sort();
    assert_eq!(reported, FINDINGS);
    let second = run_cron_job(&node, "second").await;
    assert!(
        second.contains("\n0 Reports written, 0 deleted"),
        "{second}"
    );
    assert_eq!(node.api().get(&path).await.success()["items"], reports);
}

async fn add_violators(node: &Node) {
    let container =
        json!({"name": "app", "image": "localhost/unpinned", "imagePullPolicy": "Never"});
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let job = json!({"template": {"spec": {"containers": [container], "restartPolicy": "Never"}}});
    let named = |name| json!({"name": name, "namespace": node.tenant});
    node.apply(json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": named("web"),
         "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}},
        {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": named("nightly"),
         "spec": {"schedule": "@daily", "suspend": true, "jobTemplate": {"spec": job}}},
    ]}))
    .await;
    let pods = format!("/api/v1/namespaces/{}/pods", node.tenant);
    eventually("the Pods", async || {
        node.api().get(&pods).await.success()["items"][1].is_object()
    })
    .await;
}

/// Returns what the Job printed.
async fn run_cron_job(node: &Node, name: &str) -> String {
    let from = format!("--from=cronjob/{}-scan", node.name);
    let create = ["create", "job", name, &from];
    node.kubectl(create).run().await.success();
    let path = format!("/apis/batch/v1/namespaces/{}/jobs/{name}", node.name);
    let succeeded = eventually_some("the Job to end", async || {
        let status = node.api().get(&path).await.success()["status"].take();
        (status["succeeded"] == 1 || status["failed"] == 1).then(|| status["succeeded"] == 1)
    });
    let succeeded = succeeded.await;
    let printed = node
        .kubectl(["logs", &format!("job/{name}")])
        .run()
        .await
        .success();
    assert!(succeeded, "{printed}");
    printed
}
