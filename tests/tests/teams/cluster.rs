//! Teams behind a real API server.

use admission_gateway_tests::{
    Backend, Cluster, Gateway, Reply, Response, Workdir, eventually, merged, route_all,
};
use serde_json::{Value, json};

use super::support::*;

async fn create(cluster: &Cluster, namespace: &str, resource: &str) -> Response {
    let path = format!("/api/v1/namespaces/{namespace}/{resource}?dryRun=All");
    cluster
        .api()
        .post(&path, &json!({"metadata": {"name": "x"}}))
        .await
}

async fn label(cluster: &Cluster, namespace: &str, team: Value) {
    let (path, labels) = (
        format!("/api/v1/namespaces/{namespace}"),
        json!({"labels": {"team": team}}),
    );
    cluster
        .api()
        .patch(&path, &json!({"metadata": labels}))
        .await
        .success();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn teams_are_confined_through_relabelling_and_an_outage_stays_in_their_namespaces() {
    let cluster = Cluster::start().await;
    for namespace in ["t0", "t1", "labelled", "free"] {
        cluster.create_namespace(namespace).await;
    }
    label(&cluster, "labelled", "shop".into()).await;
    let backend = Backend::http(|_| Reply::allow()).await;
    let five: Vec<_> = (0..5).map(|n| backend.config(&format!("b{n}"))).collect();
    let mut entries: Vec<_> = (0..40).map(|n| team(&format!("t{n}"))).collect();
    let by_label =
        json!({"namespaces": null, "namespaceSelector": {"matchLabels": {"team": "shop"}}});
    entries.push(merged(team("shop"), by_label));
    let mut builder = Gateway::builder(including(&entries)).env("KUBECONFIG", cluster.kubeconfig());
    for n in 0..40 {
        builder = builder.file(&file_of(&format!("t{n}")), policy(&five));
    }
    // Its route's own selector must narrow the team's, and can't replace it.
    let grabbing =
        json!({"name": "grab", "match": {"namespaceSelector": {"matchLabels": {"team": "other"}}}});
    let warning = merged(
        route_all(&["rule"]),
        json!({"action": "Warn", "name": "warn", "workloads": "Warn"}),
    );
    let foreign = json!({"name": "foreign", "http": {"url": "http://policy.free.svc"}});
    let routes = [
        merged(route_all(&["rule"]), grabbing),
        warning,
        route_all(&["foreign"]),
    ];
    let file = json!({"backends": [denying("no"), foreign], "routes": routes});
    let mut gateway = builder
        .file(&file_of("shop"), file.to_string())
        .start()
        .await;
    cluster.register(&gateway).await;

    create(&cluster, "t0", "configmaps").await.success();
    assert_eq!(backend.take_calls().len(), 5);
    for (namespace, resource) in [("t0", "secrets"), ("free", "configmaps")] {
        create(&cluster, namespace, resource).await.success();
    }
    assert_eq!(backend.take_calls().len(), 0);
    let refused = create(&cluster, "labelled", "configmaps").await;
    let why =
        "shop.foreign: call failed: its Service is in free, which is no namespace of team shop";
    assert!(refused.body.contains(why), "{}", refused.body);
    assert_eq!(
        refused.warnings(),
        ["shop.rule would deny this request: no"]
    );

    let stored = json!({"metadata": {"name": "stored", "namespace": "labelled"}, "apiVersion": "v1", "kind": "ConfigMap"});
    let registration =
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/admission-gateway";
    cluster.api().delete(registration).await.success();
    cluster.settle_webhooks().await;
    cluster.apply(stored).await;
    let scanned = gateway
        .cli("scan")
        .args(["-n", "labelled", "--port-forward"])
        .run()
        .await;
    assert!(
        scanned.stderr.contains("is no namespace of team shop"),
        "{scanned:?}"
    );
    cluster.register(&gateway).await;

    label(&cluster, "labelled", "other".into()).await;
    eventually("the API server to see the new label", async || {
        create(&cluster, "labelled", "configmaps").await.status == 201
    })
    .await;
    // The engine holds the line too, for a registration that sends it everything.
    says(&gateway, "labelled", "").await;

    gateway.kill();
    assert_eq!(create(&cluster, "t1", "configmaps").await.status, 500);
    for (namespace, resource) in [
        ("free", "configmaps"),
        ("labelled", "configmaps"),
        ("t1", "secrets"),
    ] {
        create(&cluster, namespace, resource).await.success();
    }
    cluster.service_account_token("kube-system", "any").await;
    cluster.create_namespace("t2").await;
    let role = "create role reader --verb=get --resource=pods --namespace=t1";
    cluster.kubectl(role.split(' ')).run().await.success();
}

#[tokio::test]
async fn a_teams_change_moves_no_other_entry() {
    let admins = json!({"backends": [denying("no")], "routes": [route_all(&["rule"])]});
    let workdir = Workdir::new(merged(including(&[team("a"), team("b")]), admins))
        .with(&file_of("a"), policy(&[denying("no")]))
        .with(&file_of("b"), policy(&[denying("no")]));
    let others = async |workdir: &Workdir| {
        let printed = workdir
            .run("registration -c gateway.yaml --url https://gateway.test -o json")
            .await;
        let mut webhooks = printed.json()["items"][0]["webhooks"]
            .as_array()
            .unwrap()
            .clone();
        webhooks.retain(|webhook| !webhook["name"].as_str().unwrap().contains("team-b"));
        webhooks
    };
    let before = others(&workdir).await;
    let slow = merged(denying("no"), json!({"timeout": "30s"}));
    let selecting =
        json!({"workloads": "Deny", "match": {"objectSelector": {"matchLabels": {"a": "b"}}}});
    let routes = [
        merged(route_all(&["rule"]), selecting),
        merged(route_all(&["rule"]), json!({"name": "w", "action": "Warn"})),
    ];
    let workdir = workdir.with(
        &file_of("b"),
        json!({"backends": [slow], "routes": routes}).to_string(),
    );
    assert_eq!((before.len(), others(&workdir).await), (2, before));
}
