//! The printed registration, and a real API server using it.

use admission_gateway_tests::{
    Backend, Call, Cluster, Gateway, Reply, Response, eventually, eventually_some, merged,
    route_all,
};
use serde_json::{Value, json};

use super::{config_for, gateway_for, pod};

fn config_map(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": labels}})
}

fn requiring_label(label: &'static str) -> impl Fn(&Call) -> Reply {
    move |call| {
        let reply = match call.object()["metadata"]["labels"].get(label) {
            Some(_) => Reply::allow(),
            None => Reply::deny(format!("the label {label} is missing")),
        };
        reply
            .warn(format!("{label} was checked"))
            .annotate("checked", label)
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn kubectl_is_refused_by_an_http_and_a_grpc_backend_at_once() {
    let cluster = Cluster::start().await;
    let http = Backend::http(requiring_label("team")).await;
    let grpc = Backend::grpc(requiring_label("tier")).await;
    let gateway = gateway_for(&[http.config("teams"), grpc.config("tiers")]).await;
    cluster.register(&gateway).await;
    let registered = cluster
        .api()
        .get("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations");
    let registered = registered.await.success();
    assert_eq!(registered["items"].as_array().unwrap().len(), 1);
    assert_eq!(
        registered["items"][0]["webhooks"].as_array().unwrap().len(),
        1
    );
    let apply = |object: Value| {
        cluster
            .kubectl(["apply", "-f", "-"])
            .stdin(object.to_string())
            .run()
    };

    let refused = apply(config_map("bare", json!({}))).await;
    let created = apply(config_map(
        "labelled",
        json!({"team": "shop", "tier": "web"}),
    ))
    .await;

    assert_eq!(refused.status, 1);
    for (backend, label) in [("teams", "team"), ("tiers", "tier")] {
        let denial = format!("{backend}: the label {label} is missing");
        assert!(refused.stderr.contains(&denial), "{refused:#?}");
        let warning = format!("Warning: {label} was checked");
        assert!(refused.stderr.contains(&warning), "{refused:#?}");
        assert!(created.stderr.contains(&warning), "{created:#?}");
        let annotation = format!(r#"/{backend}.checked":"{label}""#);
        eventually(&annotation, async || {
            cluster.audit_log().contains(&annotation)
        })
        .await;
    }
    let stored = cluster
        .kubectl(["get", "configmaps", "-o", "name"])
        .run()
        .await;
    assert_eq!(stored.success(), "configmap/labelled\n");
}

/// A blocking check on Secrets and Pods beside an advisory one on everything.
fn split_config(blocking: &Backend, advisory: &Backend) -> Value {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets", "pods"]});
    json!({
        "backends": [blocking.config("blocking"), advisory.config("advisory")],
        "routes": [
            {"name": "narrow", "match": {"rules": [rule]}, "backends": ["blocking"]},
            merged(route_all(&["advisory"]), json!({"action": "Warn"})),
        ],
    })
}

/// The path of the gateway's entry with this failure policy.
async fn entry_path(gateway: &Gateway, failure_policy: &str) -> String {
    let printed = gateway
        .cli("registration")
        .args(["--service", "gateways/gateway"])
        .run()
        .await;
    let registration: Value = serde_saphyr::from_str(&printed.success()).unwrap();
    let mut entries = registration["webhooks"].as_array().unwrap().clone();
    entries.retain(|entry| entry["failurePolicy"] == failure_policy);
    assert_eq!(entries.len(), 1, "{registration:#}");
    entries[0]["clientConfig"]["service"]["path"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[tokio::test]
async fn each_call_belongs_to_one_entry_and_a_stale_entry_loses_none() {
    let blocking = Backend::http(|_| Reply::allow()).await;
    let advisory = Backend::http(|_| Reply::allow()).await;
    let calls_through = async |gateway: &Gateway, path: &str| {
        gateway.review(path, &pod()).await;
        [&blocking, &advisory].map(|backend| backend.take_calls().len())
    };
    let mut config = split_config(&blocking, &advisory);
    let gateway = Gateway::start(config.clone()).await;
    let (closed, open) = (
        entry_path(&gateway, "Fail").await,
        entry_path(&gateway, "Ignore").await,
    );

    assert_eq!(calls_through(&gateway, &closed).await, [1, 0]);
    assert_eq!(calls_through(&gateway, &open).await, [0, 1]);
    assert_eq!(calls_through(&gateway, "/validate").await, [1, 1]);

    config["routes"][0]["action"] = "Warn".into();
    config["routes"][1]["action"] = "Deny".into();
    let swapped = Gateway::start(config).await;
    assert_eq!(calls_through(&swapped, &closed).await, [1, 1]);
    assert_eq!(calls_through(&swapped, &open).await, [1, 1]);
}

async fn create(cluster: &Cluster, namespace: &str, resource: &str) -> Response {
    let path = format!("/api/v1/namespaces/{namespace}/{resource}");
    cluster
        .api()
        .post(&path, &json!({"metadata": {"generateName": "test-"}}))
        .await
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn an_outage_blocks_only_what_a_blocking_route_covers() {
    let cluster = Cluster::start().await;
    let blocking = Backend::http(|_| Reply::allow()).await;
    let advisory = Backend::grpc(|_| Reply::deny("unwise")).await;
    let mut gateway = Gateway::start(split_config(&blocking, &advisory)).await;
    cluster.register(&gateway).await;

    let created = create(&cluster, "default", "secrets").await;
    assert_eq!((created.status, created.warnings().len()), (201, 1));
    for backend in [&blocking, &advisory] {
        let mut calls = backend.calls();
        calls.retain(|call| call.request()["kind"]["kind"] == "Secret");
        assert_eq!(calls.len(), 1);
    }

    gateway.kill();
    assert_eq!(create(&cluster, "default", "secrets").await.status, 500);
    assert_eq!(create(&cluster, "default", "configmaps").await.status, 201);
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_wildcard_route_leaves_the_control_plane_alone_until_the_admin_says_otherwise() {
    let cluster = Cluster::start().await;
    let backend = Backend::http(|_| Reply::deny("nothing goes")).await;
    let config = config_for(&[backend.config("policy")]);
    let gateway = Gateway::start(config.clone()).await;
    cluster.register(&gateway).await;
    let named = json!({"metadata": {"generateName": "test-"}});
    let event = merged(
        named.clone(),
        json!({"involvedObject": {"namespace": "default"}}),
    );
    let access = json!({"spec": {"resourceAttributes": {"verb": "get", "resource": "pods"}}});
    let exempt = [
        ("/api/v1/namespaces/kube-system/configmaps", &named),
        ("/api/v1/namespaces/kube-node-lease/configmaps", &named),
        (
            "/apis/coordination.k8s.io/v1/namespaces/default/leases",
            &named,
        ),
        ("/api/v1/namespaces/default/events", &event),
        (
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            &access,
        ),
    ];

    assert_eq!(create(&cluster, "default", "configmaps").await.status, 400);
    for (path, object) in exempt {
        cluster.api().post(path, object).await.success();
    }

    let nothing = json!({"registration": {"exempt": {"namespaces": [], "resources": []}}});
    let gateway = Gateway::start(merged(config, nothing)).await;
    cluster.register(&gateway).await;
    for (path, object) in exempt {
        let response = cluster.api().post(path, object).await;
        assert!(
            response.body.contains("nothing goes"),
            "{path}: {response:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_hung_backend_is_named_even_when_the_client_shortens_the_deadline() {
    let cluster = Cluster::start().await;
    let backend = Backend::grpc(|_| Reply::hang()).await;
    let gateway = gateway_for(&[backend.config("stuck")]).await;
    cluster.register(&gateway).await;
    // The API server rounds the time up, so it gives up first if it was slow to make the call.
    let response = eventually_some("the gateway's reply to be in time", async || {
        let path = "/api/v1/namespaces/default/configmaps?timeout=2s";
        let request = cluster.api().request(http::Method::POST, path);
        let response = Response::of(request.json(&json!({"metadata": {"name": "a"}}))).await;
        response.ok().filter(|response| response.status != 504)
    })
    .await;
    assert_eq!(response.status, 500);
    assert!(
        response.body.contains("denied the request: stuck"),
        "{response:?}"
    );
}
