//! `dashboard` and `decisions` over several replicas, through a real API server.

use std::path::Path;

use admission_gateway_tests::browser::{Browser, ENTER};
use admission_gateway_tests::{
    Client, Cluster, Gateway, Output, Relay, Response, Scrape, Signal, cli, eventually, examples,
    find_tool, free_port,
};
use serde_json::{Value, json};

use super::kubelet;
use super::questions::{denying, picky, pod_in};
use super::setup::{pod, route};

const PODS: &str = "/api/v1/namespaces/admission-gateway/pods";

/// A cluster with the gateway's Service, in which only `on-call` has the rights that the manual lists.
async fn cluster() -> Cluster {
    let cluster = Cluster::start().await;
    kubelet::start(&cluster).await;
    cluster.create_namespace("admission-gateway").await;
    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "admission-gateway", "namespace": "admission-gateway"},
        "spec": {"selector": {"app": "gateway"}, "ports": [{"name": "admin", "port": 9090, "targetPort": "admin"}]},
    });
    let rights = &examples("docs/operating.md", "yaml")[0];
    let without_forwarding = (rights.replace("pods/portforward", "pods/log"))
        .replace("admission-gateway-status", "viewer")
        .replace("Group, name: oncall", "User, name: viewer");
    let all = format!("---\n{service}\n---\n{rights}\n---\n{without_forwarding}");
    cluster.apply(all).await;
    cluster
}

async fn add_pod(cluster: &Cluster, name: &str, admin_port: u16, phase: &str) {
    let ports = json!([{"name": "admin", "containerPort": admin_port}]);
    let pod = json!({
        "metadata": {"name": name, "labels": {"app": "gateway"}},
        "spec": {"nodeName": kubelet::NODE, "containers": [{"name": "gateway", "image": "gateway", "ports": ports}]},
    });
    cluster.api().post(PODS, &pod).await.success();
    let (path, status) = (
        format!("{PODS}/{name}/status"),
        json!({"status": {"phase": phase}}),
    );
    cluster.api().patch(&path, &status).await.success();
}

async fn remove_pod(cluster: &Cluster, name: &str) {
    let path = format!("{PODS}/{name}?gracePeriodSeconds=0");
    cluster.api().delete(&path).await.success();
}

async fn decisions(kubeconfig: &Path, args: &str) -> Output {
    let command = cli(["decisions"]).args(args.split_whitespace());
    command.env("KUBECONFIG", kubeconfig).run().await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl, chromium, chromedriver"]
async fn all_replicas_are_seen_together_and_whatever_is_missing_is_named() {
    let (cluster, backend) = tokio::join!(cluster(), picky());
    let mut config = json!({
        "backends": [denying(&backend, "hard"), denying(&backend, "soft")],
        "routes": [route("strict", "hard", "Deny"), route("trial", "soft", "Warn")],
    });
    let (mut a, mut b) = tokio::join!(
        Gateway::start(config.clone()),
        Gateway::start(config.clone())
    );
    for (name, replica) in [("replica-a", &a), ("replica-b", &b)] {
        add_pod(&cluster, name, replica.admin_port(), "Running").await;
        for pod in [
            format!("hard-on-{name}"),
            format!("soft-on-{name}"),
            "soft-twice".into(),
        ] {
            replica.validate(&pod_in("team1", &pod)).await;
        }
        // More than a replica keeps.
        for number in 0..205 {
            replica.validate(&pod(&format!("hard-{number}"))).await;
        }
        Scrape::after(replica, 208).await;
    }
    add_pod(&cluster, "evicted", free_port(), "Failed").await;

    let as_user = |name| cluster.kubeconfig_for(&cluster.token(name));
    for (user, lacking) in [("nobody", "services"), ("viewer", "pods/portforward")] {
        for command in ["dashboard", "decisions"] {
            let output = cli([command]).env("KUBECONFIG", as_user(user)).run().await;
            let cause = format!(r#"User "{user}" cannot get resource "{lacking}""#);
            assert!(
                output.stderr.contains(&cause) && output.stderr.contains("forwarding needs"),
                "{output:?}"
            );
            assert_eq!((output.status, &*output.stdout), (2, ""));
        }
    }
    let oncall = as_user("on-call");
    let found = decisions(&oncall, "--denied-by hard -o json").await.json();
    let lines = found["decisions"].as_array().unwrap().iter();
    let lines = Value::from_iter(lines.map(|line| json!([line["object"], line["count"]])));
    let expected = json!([
        ["Pod/hard-on-replica-a", 1],
        ["Pod/hard-on-replica-b", 1],
        ["Deployment/web", 410]
    ]);
    assert_eq!((lines, &found["complete"]), (expected, &json!(true)));
    let recent = decisions(&oncall, "--since 1h -n team1").await;
    assert!(
        recent.stderr.contains("replica-b started only at"),
        "{recent:?}"
    );
    assert!(
        recent
            .success()
            .contains("6 decisions in 5 lines, from 2 replicas")
    );
    let mistyped = decisions(&oncall, "--denied-by hrad").await;
    assert!(mistyped.status == 2 && mistyped.stderr.contains("no backend or route named"));

    let (relay, port) = (Relay::to(&cluster.url()).await, free_port());
    let dashboard = cli(["dashboard", "--port", &port.to_string()]);
    let mut dashboard = dashboard
        .env("KUBECONFIG", relay.kubeconfig(&cluster))
        .spawn();
    let url = format!("http://127.0.0.1:{port}");
    eventually("its address", async || dashboard.stdout().contains(&url)).await;
    for path in ["/", "/status/activity.json"] {
        let request = Client::plain(&url).request(http::Method::GET, path);
        let rebound = Response::of(request.header("host", "rebound.example")).await;
        assert_eq!(rebound.unwrap().status, 403);
    }
    let browser = Browser::open(&url).await;
    for (selector, text) in [
        ("#about", "2 of 2 replicas answering"),
        ("#totals", "Reviews 416 Patched 0 Denied 412"),
        ("#would-deny tr", "trial Warn 3 objects"),
        ("summary", "of Deployment/web 410 times"),
        ("summary", "hard-on-replica-a"),
        ("summary", "hard-on-replica-b"),
    ] {
        browser.wait_for(selector, text).await;
    }
    browser
        .press("#replicas [data-name=replica-b]", ENTER)
        .await;
    browser.wait_for("#totals", "Reviews 208").await;
    browser.press("", ENTER).await;

    // A hung replica holds up no other.
    a.signal(Signal::STOP);
    add_pod(&cluster, "replica-c", free_port(), "Pending").await;
    config["routes"][1]["action"] = "Audit".into();
    b.write_config(config);
    b.validate(&pod_in("shop", "hard-later")).await;
    let hung = "replica-a is missing: it did not answer within 10s";
    let (partial, ()) = tokio::join!(decisions(&oncall, ""), async {
        browser.wait_for("summary", "hard-later").await;
        browser
            .wait_for(
                "#problems",
                "replica-c is missing, so its decisions are not shown: its Pod is Pending",
            )
            .await;
        browser.wait_for("#problems", "replica-a is missing").await;
        browser.wait_for("#age", "2 of 3 replicas missing").await;
    });
    assert!(
        partial.status == 2 && partial.stderr.contains(hung),
        "{partial:?}"
    );
    assert!(
        partial.stdout.contains("hard-later") && partial.stdout.contains("some may be missing")
    );
    a.signal(Signal::CONT);
    browser
        .wait_for("#problems", "runs the configuration")
        .await;
    browser.wait_for("#replicas", "other configuration").await;

    // What a replica decided outlasts its process and its Pod.
    b.kill();
    let refused = decisions(&oncall, "").await.stderr;
    assert!(
        refused.contains("replica-b is missing: Connection refused"),
        "{refused}"
    );
    remove_pod(&cluster, "replica-b").await;
    remove_pod(&cluster, "replica-c").await;
    a.restart().await;
    browser.wait_for("#about", "1 of 1 replica answering").await;
    for name in ["replica-a", "replica-b"] {
        browser
            .wait_for("#replicas tr", &format!("{name} ended"))
            .await;
        browser
            .wait_for("summary", &format!("hard-on-{name}"))
            .await;
    }
    browser.wait_for("#totals", "Reviews 417").await;

    relay.cut();
    browser
        .wait_for("#problems", "can't list the replicas")
        .await;
    browser.wait_for("#age", "No answer: data is").await;
    relay.restore();
    browser.wait_for("#age", "Live").await;
    assert_eq!(browser.complaints().await, json!([]));

    for number in 0..205 {
        a.validate(&pod_in("shop", &format!("soft-{number}"))).await;
    }
    Scrape::after(&a, 205).await;
    let flooded = decisions(&oncall, "-o json").await;
    assert!(
        flooded.stderr.contains("replica-a has forgotten some"),
        "{flooded:?}"
    );
    assert_eq!(flooded.json()["complete"], false);
    assert_eq!(decisions(&oncall, "--denied-by hard").await.stderr, "");
    dashboard.signal(Signal::INT);
    dashboard.wait().await.success();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl, released-gateway"]
async fn a_replica_of_the_last_release_is_named_and_hides_no_other() {
    let (cluster, backend) = tokio::join!(cluster(), picky());
    let config = json!({
        "backends": [denying(&backend, "hard"), denying(&backend, "soft")],
        "routes": [route("strict", "hard", "Deny"), route("trial", "soft", "Warn")],
    });
    let released = find_tool("released-gateway").unwrap();
    let switch = format!("exec '{}' \"$@\"", released.display());
    let old = Gateway::builder(config.clone())
        .after_shell(&switch)
        .start();
    let (old, new) = tokio::join!(old, Gateway::start(config));
    for (name, replica) in [("old", &old), ("new", &new)] {
        add_pod(&cluster, name, replica.admin_port(), "Running").await;
        let review = pod_in("shop", &format!("soft-hard-on-{name}"));
        replica.validate(&review).await;
        Scrape::after(replica, 1).await;
    }
    let found = decisions(&cluster.kubeconfig(), "--denied-by strict").await;
    let cause = "old is missing: its answer is not a gateway's status, or is another release's";
    assert!(
        found.status == 2 && found.stderr.contains(cause),
        "{found:?}"
    );
    assert!(found.stdout.contains("soft-hard-on-new"), "{found:?}");
}
