//! From install to uninstall, with writes flowing throughout.

use admission_gateway_tests::{Node, binary, cli, eventually, repository, tool};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::flood;
use super::installation::*;
use super::replicas::*;
use super::status::{Dashboard, a_stuck_deployment_is_one_line};
use super::traffic::Outcome::{Checked, Unchecked};
use super::traffic::{self, Traffic, has_failed, is_checked, is_unchecked};

const VALIDATING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/admission-gateway";
const REGISTERED: &str = "registration_current";
const RELOADED: &str = r#"last_reload_successful{source="configuration"}"#;

/// With these values the serving certificate is renewed every minute, whatever else is going on.
async fn renewing(node: &Node) -> Value {
    let mut values = prepare(node).await;
    values["config"]["registration"] = json!({"certificate": {"lifetime": "2m"}});
    values
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cluster-node, kubectl, helm, prometheus, chromium, chromedriver"]
async fn from_install_to_uninstall_only_a_killed_replica_costs_a_write() {
    let node = Node::start(USUAL_NAME).await;
    let mut values = renewing(&node).await;
    let mut traffic = Traffic::start(&node);

    node.install(&values).await.success();
    node.helm("test").run().await.success();
    traffic.end_step("install", &Checked, is_unchecked).await;

    node.restart(BACKEND).await;
    traffic.all_checked("the backend's rolling restart").await;

    change_the_configuration(&node, &mut values).await;
    traffic.all_checked("a change of configuration").await;

    replace_the_ca(&node).await;
    traffic.all_checked("certificate rotation").await;

    kill_a_replica(&node).await;
    traffic
        .end_step("a killed replica", &Checked, has_failed)
        .await;

    let dashboard = Dashboard::start(&node).await;
    a_stuck_deployment_is_one_line(&node).await;
    let refused = dashboard.find_a_refusal_of_each_replica(&node).await;
    node.restart(node.name).await;
    dashboard.still_has(&node, &refused).await;
    drop(dashboard);
    traffic.all_checked("a rolling restart").await;

    as_the_manual_says(&node, "Break glass").await;
    all_report(&node, REGISTERED, 0.0).await;
    eventually("the runbook's commands to show why", async || {
        let shown = as_the_manual_says(&node, "Check the gateway").await;
        shown.contains("the registration was deleted")
    })
    .await;
    traffic
        .end_step("break glass", &Unchecked, is_checked)
        .await;

    node.install(&values).await.success();
    all_report(&node, REGISTERED, 1.0).await;
    traffic
        .end_step("restoring the checks", &Checked, is_unchecked)
        .await;

    as_the_manual_says(&node, "Uninstall").await;
    nothing_is_left(&node).await;
    traffic.end_step("uninstall", &Unchecked, is_checked).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cluster-node, kubectl, helm, prometheus"]
async fn neither_an_invalid_file_nor_a_flood_costs_a_write() {
    let node = Node::start("admission-troubled").await;
    let values = renewing(&node).await;
    let mut traffic = Traffic::start(&node);
    node.install(&values).await.success();
    traffic.end_step("install", &Checked, is_unchecked).await;

    upgrade_with_a_typo(&node, &values).await;
    traffic.all_checked("a refused upgrade").await;

    let values = get_an_invalid_file_in(&node, values).await;
    traffic.all_checked("new Pods on an invalid file").await;

    node.install(&values).await.success();
    all_report(&node, RELOADED, 1.0).await;
    node.helm("test").run().await.success();
    traffic.all_checked("mending it").await;

    flood::of_writes(&node).await;
    traffic.all_checked("a flood of large objects").await;
}

/// A new advisory route needs another entry, and no new Pod. At first the replicas may not write it.
async fn change_the_configuration(node: &Node, values: &mut Value) {
    let before = containers(node).await;
    let read_only = chart_without_the_right_to_register().await;
    let chart = read_only.path().join("chart");
    node.install_chart(&chart, values).await.success();
    let routes = values["config"]["routes"].as_array_mut().unwrap();
    routes.push(route(node, "advice", &["owners"], "Warn"));
    node.install_chart(&chart, values).await.success();
    all_report(node, REGISTERED, 0.0).await;
    all_raise(node, "AdmissionGatewayRegistrationStale").await;
    all_show(node, "can't write the ValidatingWebhookConfiguration").await;

    node.install(values).await.success();
    all_report(node, REGISTERED, 1.0).await;
    node.helm("test").run().await.success();
    let dry_run = format!("{}?dryRun=All", traffic::pods_path(&node.tenant));
    eventually("the new route's warning", async || {
        let response = node.api().post(&dry_run, &traffic::pod("web:1")).await;
        response
            .warnings()
            .concat()
            .contains("the label team is missing")
    })
    .await;
    assert_eq!(containers(node).await, before);
}

async fn chart_without_the_right_to_register() -> TempDir {
    let directory = TempDir::new().unwrap();
    let copy = tool("cp").arg("-R").arg(repository().join("deploy/chart"));
    copy.arg(directory.path()).run().await.success();
    let path = directory.path().join("chart/templates/registration.yaml");
    let template = std::fs::read_to_string(&path).unwrap();
    let read_only = {
        let (before, after) = template.rsplit_once("{{ toJson $verbs }}").unwrap();
        format!("{before}[get, list, watch]{after}")
    };
    std::fs::write(path, read_only).unwrap();
    directory
}

async fn replace_the_ca(node: &Node) {
    let stored = async || node.api().get(&secret_path(node)).await.success()["data"].take();
    let old = stored().await["issuer.crt"].take();
    as_the_manual_says(node, "The gateway's own").await;
    eventually("only a new CA to be trusted", async || {
        let registered = node.api().get(VALIDATING).await.success();
        let bundle = &registered["webhooks"][0]["clientConfig"]["caBundle"];
        *bundle != old && *bundle == stored().await["issuer.crt"]
    })
    .await;
}

async fn kill_a_replica(node: &Node) {
    let before = containers(node).await;
    node.kill(&node.pods(node.name).await[0]).await;
    eventually("a new container to be ready", async || {
        let pods = node.pods(node.name).await;
        let mut statuses = pods
            .iter()
            .map(|pod| &pod["status"]["containerStatuses"][0]);
        statuses.any(|status| status["ready"] == true && !before.contains(&status["containerID"]))
    })
    .await;
    node.rolled_out(node.name).await;
}

async fn upgrade_with_a_typo(node: &Node, values: &Value) {
    let mistyped = values.to_string().replacen("\"timeout\"", "\"timeuot\"", 1);
    let check = cli(["check", "--values", "-", "--output", "json"]).stdin(&mistyped);
    let error = check.run().await.json()["errors"][0].take();
    let [place, message] = ["place", "message"].map(|key| error[key].as_str().unwrap());
    let upgrade = node.install(&mistyped.parse().unwrap()).await;
    assert_ne!(upgrade.status, 0);
    assert!(
        upgrade.stderr.contains(&format!("{place}: {message}")),
        "{}",
        upgrade.stderr
    );
}

/// A new image may know a key that the running one does not, so this is let through. Returns the mended values.
async fn get_an_invalid_file_in(node: &Node, values: Value) -> Value {
    let mended = Node::with_image(&node.load(binary()).await, values);
    let mut invalid = mended.clone();
    invalid["config"]["backends"][0]["teleport"] = true.into();
    node.install(&invalid).await.success();
    node.rolled_out(node.name).await;
    all_report(node, RELOADED, 0.0).await;
    all_raise(node, "AdmissionGatewayReloadFailed").await;
    all_show(node, "teleport").await;
    all_logged(node, "starting on the last good configuration").await;
    all_logged(node, "teleport").await;
    let test = node.helm("test").run().await;
    assert!(
        test.status != 0 && test.stderr.contains("teleport"),
        "{test:?}"
    );
    mended
}
