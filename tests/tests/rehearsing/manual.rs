//! The examples of `review`, `replay` and the decision log.

use std::path::Path;

use admission_gateway_tests::{
    Backend, Cluster, Gateway, Reply, cli, examples, fixture, repository,
};
use serde_json::{Value, json};

use super::support::{LOG, Workdir, adds_team, log_of, owners, recording, records, route};

const REPLAY: &str = "docs/rollout.md#replay";

fn config(backend: &Backend) -> String {
    examples(REPLAY, "yaml")[0].replace("http://127.0.0.1:8080", &backend.url())
}

async fn assert_session(directory: &Path, place: &str) {
    let session = &examples(place, "console")[0];
    let (command, shown) = session.split_once('\n').unwrap();
    let command = command.strip_prefix("$ admission-gateway ").unwrap();
    let output = cli(command.split(' ')).current_dir(directory).run().await;
    assert_eq!(
        (&*output.stdout, &*output.stderr, output.status),
        (shown, "", 1)
    );
}

#[tokio::test]
async fn review_prints_what_the_manual_shows() {
    assert_session(repository(), "docs/pull-requests.md").await;
}

const TRAFFIC: &str = "\
kubectl create deployment web --image=nginx --namespace=shop
kubectl label deployment web team=storefront --namespace=shop
kubectl create deployment cart --image=nginx --namespace=shop
kubectl create deployment report --image=nginx --namespace=billing";

async fn send_the_manuals_traffic(gateway: &Gateway, starting_with: &str) {
    let cluster = Cluster::start().await;
    cluster.create_namespace("shop").await;
    cluster.create_namespace("billing").await;
    cluster.register(gateway).await;
    for line in TRAFFIC
        .lines()
        .filter(|line| line.trim().starts_with(starting_with))
    {
        let words = line.split_whitespace().skip(1);
        cluster.kubectl(words).run().await.success();
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn the_walk_through_shows_exactly_what_a_tighter_route_would_deny() {
    let backend = Backend::http(owners).await;
    let config = config(&backend);
    let gateway = Gateway::start(&*config).await;
    send_the_manuals_traffic(&gateway, "kubectl").await;
    let workdir = Workdir::new(&config)
        .with(
            "stricter.yaml",
            config.replace("action: Warn", "action: Deny"),
        )
        .with(LOG, log_of(&gateway, 4).await);
    assert_session(&workdir.path(""), REPLAY).await;
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_real_api_servers_three_calls_for_one_write_replay_as_one() {
    let mutator = Backend::http(adds_team("platform")).await;
    let enforced = Backend::grpc(owners).await;
    let advisory = Backend::http(|_| Reply::deny("never content")).await;
    let config = |action: &str| {
        let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["*"], "resources": ["deployments"]});
        let on = |name, action| route(name, json!({"match": {"rules": [rule]}, "action": action}));
        recording(json!({
            "backends": [
                mutator.config_with("defaults", json!({"mutating": true})),
                enforced.config("owners"),
                advisory.config("advice"),
            ],
            "routes": [on("defaults", "Deny"), on("owners", "Deny"), on("advice", action)],
        }))
    };
    let gateway = Gateway::start(config("Warn")).await;
    send_the_manuals_traffic(&gateway, "kubectl create").await;
    let log = log_of(&gateway, 9).await;
    for (action, changed) in [("Warn", 0), ("Deny", 3)] {
        let workdir = Workdir::new(config(action));
        let report = workdir
            .command("replay -o json -")
            .stdin(&log)
            .run()
            .await
            .json();
        let counts = ["records", "replayed", "changed", "partlyCompared"];
        assert_eq!(
            counts.map(|key| &report["summary"][key]),
            [9, 3, changed, 0]
        );
    }
}

#[tokio::test]
async fn a_record_has_the_fields_that_the_manual_shows() {
    let backend = Backend::http(|_| Reply::deny("not pinned")).await;
    let gateway = Gateway::start(json!({
        "backends": [backend.config("images")],
        "routes": [route("images", json!({"name": "pods"}))],
        "decisionLog": {"path": LOG},
    }))
    .await;
    gateway.validate(&fixture("pod-create")).await;
    let shown: Value =
        serde_json::from_str(&examples("docs/reference/formats.md", "json")[0]).unwrap();
    let mut record = records(&gateway.path(LOG), 1).await.remove(0);
    for varying in [
        "/time",
        "/configuration",
        "/uid",
        "/name",
        "/user",
        "/elapsedMs",
        "/calls/0/startedMs",
        "/calls/0/elapsedMs",
    ] {
        *record.pointer_mut(varying).unwrap() = shown.pointer(varying).unwrap().clone();
    }
    assert_eq!(record, shown);
}
