//! `namespaceSelector` against a real API server.

use admission_gateway_tests::{
    Backend, Cluster, Gateway, GatewayBuilder, Reply, Verdict, eventually, fixture, merged,
    route_all,
};
use serde_json::{Value, json};

const NAMESPACES: &str = "/api/v1/namespaces";
const DENIED: &str = "policy: in prod";

/// The backend fails open, which must not extend to labels that could not be read.
fn denying_in_prod(backend: &Backend, cluster: &Cluster, user: &str) -> GatewayBuilder {
    let in_prod = json!({"match": {"namespaceSelector": {"matchLabels": {"env": "prod"}}}});
    let config = json!({
        "backends": [backend.config_with("policy", json!({"failurePolicy": "Ignore"}))],
        "routes": [merged(route_all(&["policy"]), in_prod)],
    });
    Gateway::builder(config).env("KUBECONFIG", cluster.kubeconfig_for(&cluster.token(user)))
}

fn namespace(name: &str, env: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {"env": env}}})
}

async fn review_in(gateway: &Gateway, namespace: &str) -> Verdict {
    let review = merged(
        fixture("pod-create"),
        json!({"request": {"namespace": namespace}}),
    );
    gateway.validate(&review).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_namespace_that_the_watch_has_not_seen_is_read_live() {
    let cluster = Cluster::start().await;
    let backend = Backend::http(
        |call| match call.request()["resource"]["resource"].as_str() {
            Some("namespaces") => Reply::allow(),
            _ => Reply::deny("in prod"),
        },
    )
    .await;
    let mut gateway = denying_in_prod(&backend, &cluster, "gateway").spawn();
    gateway.wait_for("/healthz").await;
    eventually("a refused list", async || {
        gateway.logs().contains("can't watch namespaces")
    })
    .await;
    assert_eq!(gateway.admin("/readyz").await.status, 503);

    // Without `watch`, the gateway hears of no namespace after its first list.
    for command in [
        "create clusterrole reader --verb=get,list --resource=namespaces",
        "create clusterrolebinding reader --clusterrole=reader --user=gateway",
    ] {
        cluster.kubectl(command.split(' ')).run().await.success();
    }
    gateway.wait_for("/readyz").await;
    cluster.register(&gateway).await;
    for (number, (env, code)) in [("prod", 400), ("dev", 201)]
        .repeat(5)
        .into_iter()
        .enumerate()
    {
        let (api, name) = (cluster.api(), format!("team-{number}"));
        api.post(NAMESPACES, &namespace(&name, env)).await.success();
        let object = json!({"metadata": {"name": "first"}});
        let response = api
            .post(&format!("{NAMESPACES}/{name}/configmaps"), &object)
            .await;
        assert_eq!(response.status, code, "{response:?}");
    }
    let verdict = review_in(&gateway, "missing").await;
    assert!(
        verdict.code() == 500 && verdict.message().contains("does not exist"),
        "{verdict:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn the_watch_outlives_a_restart_of_the_api_server() {
    let mut cluster = Cluster::own().start().await;
    cluster
        .api()
        .post(NAMESPACES, &namespace("shop", "prod"))
        .await
        .success();
    let backend = Backend::http(|_| Reply::deny("in prod")).await;
    let gateway = denying_in_prod(&backend, &cluster, "admin").start().await;

    cluster.stop_api_server();
    assert_eq!(review_in(&gateway, "shop").await.message(), DENIED);
    assert!(review_in(&gateway, "default").await.allowed());
    assert_eq!(review_in(&gateway, "unheard-of").await.code(), 500);
    assert_eq!(gateway.admin("/readyz").await.status, 200);

    cluster.restart_api_server().await;
    for (name, env) in [("shop", "dev"), ("default", "prod")] {
        cluster
            .api()
            .patch(&format!("{NAMESPACES}/{name}"), &namespace(name, env))
            .await
            .success();
    }
    eventually("the new labels", async || {
        review_in(&gateway, "default").await.message() == DENIED
    })
    .await;
    assert!(review_in(&gateway, "shop").await.allowed());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_reload_that_needs_no_labels_stops_waiting_for_them() {
    let cluster = Cluster::start().await;
    let backend = Backend::http(|_| Reply::deny("in prod")).await;
    let mut gateway = denying_in_prod(&backend, &cluster, "gateway").spawn();
    gateway.wait_for("/healthz").await;
    assert_eq!(gateway.admin("/readyz").await.status, 503);

    let routes = [route_all(&["policy"])];
    gateway.write_config(json!({"backends": [backend.config("policy")], "routes": routes}));
    gateway.wait_for("/readyz").await;
    assert_eq!(review_in(&gateway, "any").await.message(), DENIED);
}
