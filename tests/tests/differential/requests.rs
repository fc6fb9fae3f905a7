//! The objects in the cluster, and requests that leave them as they are.

use std::time::Duration;

use admission_gateway_config::Span;
use admission_gateway_tests::{Cluster, eventually};
use http::Method;
use serde_json::{Value, json};

#[derive(Debug, Clone)]
pub struct Request {
    pub method: Method,
    pub path: String,
    pub body: Value,
}

impl Request {
    /// The client's own timeout, if the path ends in one.
    pub fn timeout(&self) -> Option<Duration> {
        let (_, written) = self.path.split_once("&timeout=")?;
        Some(written.parse::<Span>().unwrap().0)
    }
}

fn dry(method: Method, path: &str, body: Value) -> Request {
    Request {
        method,
        path: format!("{path}?dryRun=All"),
        body,
    }
}

pub fn create(collection: &str, object: Value) -> Request {
    dry(Method::POST, collection, object)
}

pub fn update(path: &str, merge_patch: Value) -> Request {
    dry(Method::PATCH, path, merge_patch)
}

pub fn delete(path: &str) -> Request {
    dry(Method::DELETE, path, Value::Null)
}

/// It passes admission, and then fails for want of a node.
pub fn connect(path: &str) -> Request {
    Request {
        method: Method::POST,
        path: path.into(),
        body: Value::Null,
    }
}

pub const CONFIG_MAPS: &str = "/api/v1/namespaces/prod/configmaps";
pub const PODS: &str = "/api/v1/namespaces/prod/pods";
pub const STORED_CONFIG_MAP: &str = "/api/v1/namespaces/prod/configmaps/stored";
pub const EXEC: &str = "/api/v1/namespaces/prod/pods/stored/exec?command=true&stdout=true";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/prod/deployments";

fn metadata(name: &str) -> Value {
    json!({"name": name, "labels": {"app": "web"}})
}

pub fn config_map(name: &str) -> Value {
    let mut metadata = metadata(name);
    metadata["finalizers"] = json!(["example.com/a", "example.com/b"]);
    json!({"metadata": metadata, "data": {"a": "1", "markup": "<é & \u{2028}>"}})
}

fn pod(name: &str) -> Value {
    json!({"metadata": metadata(name), "spec": {"containers": [{"name": "app", "image": "app:1"}]}})
}

fn deployment(name: &str) -> Value {
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": pod("template")});
    json!({"metadata": metadata(name), "spec": spec})
}

fn custom(kind: &str, version: &str, name: &str) -> Value {
    let spec = json!({"replicas": 1, "ratio": 0.5, "large": 9007199254740993_u64, "list": [1, 2]});
    json!({"apiVersion": format!("example.com/{version}"), "kind": kind, "metadata": metadata(name), "spec": spec})
}

pub fn create_config_map() -> Request {
    create(CONFIG_MAPS, config_map("new"))
}

pub fn create_pod() -> Request {
    create(PODS, pod("new"))
}

fn widgets(version: &str) -> String {
    format!("/apis/example.com/{version}/namespaces/prod/widgets")
}

pub fn create_widget(version: &str) -> Request {
    create(&widgets(version), custom("Widget", version, "new"))
}

/// Requests for resources that are served in several versions.
pub fn versioned() -> Vec<Request> {
    let mut requests = Vec::new();
    for version in ["v1", "v2", "v1beta1"] {
        let stored = format!("{}/stored", widgets(version));
        requests.extend([
            create_widget(version),
            update(
                &format!("{stored}/status"),
                json!({"status": {"replicas": 2}}),
            ),
            update(&format!("{stored}/scale"), json!({"spec": {"replicas": 2}})),
            delete(&stored),
        ]);
    }
    for version in ["v1", "v2"] {
        let spec = json!({"maxReplicas": 3, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "stored"}});
        let autoscalers =
            format!("/apis/autoscaling/{version}/namespaces/prod/horizontalpodautoscalers");
        requests.push(create(
            &autoscalers,
            json!({"metadata": metadata("new"), "spec": spec}),
        ));
    }
    requests
}

/// Every operation, scope and kind of subresource, with and without labels.
pub fn assorted() -> Vec<Request> {
    let relabel = |labels| json!({"metadata": {"labels": labels}});
    let debugger =
        json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "debug:1"}]}});
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "stored"}});
    let binding =
        json!({"metadata": {"name": "stored"}, "target": {"kind": "Node", "name": "stored"}});
    let mut requests = vec![
        create_config_map(),
        create("/api/v1/namespaces/dev/configmaps", config_map("new")),
        create(
            "/api/v1/namespaces/bare/configmaps",
            json!({"metadata": {"name": "new"}}),
        ),
        create(
            "/api/v1/namespaces/dev/secrets",
            json!({"metadata": metadata("new"), "stringData": {"a": "b"}}),
        ),
        update(
            STORED_CONFIG_MAP,
            relabel(json!({"app": "db", "tier": "gold"})),
        ),
        update(STORED_CONFIG_MAP, relabel(Value::Null)),
        delete(STORED_CONFIG_MAP),
        delete(CONFIG_MAPS),
        create_pod(),
        update(
            &format!("{PODS}/stored/status"),
            json!({"status": {"message": "m"}}),
        ),
        update(&format!("{PODS}/stored/ephemeralcontainers"), debugger),
        create(&format!("{PODS}/stored/eviction"), eviction),
        create(&format!("{PODS}/stored/binding"), binding),
        connect(EXEC),
        connect(&format!("{PODS}/stored/portforward?ports=80")),
        create(DEPLOYMENTS, deployment("new")),
        update(
            &format!("{DEPLOYMENTS}/stored/scale"),
            json!({"spec": {"replicas": 3}}),
        ),
        create(
            "/api/v1/namespaces",
            json!({"metadata": {"name": "new", "labels": {"env": "prod"}}}),
        ),
        update("/api/v1/namespaces/dev", relabel(json!({"env": "prod"}))),
        update(
            "/api/v1/namespaces/prod/status",
            relabel(json!({"env": "dev"})),
        ),
        delete("/api/v1/namespaces/dev"),
        create("/api/v1/nodes", json!({"metadata": metadata("new")})),
        update(
            "/api/v1/nodes/stored/status",
            json!({"status": {"phase": "Running"}}),
        ),
        delete("/api/v1/nodes/stored"),
        create(
            "/apis/rbac.authorization.k8s.io/v1/clusterroles",
            json!({"metadata": {"name": "new"}}),
        ),
        create(
            "/apis/example.com/v1/gadgets",
            custom("Gadget", "v1", "new"),
        ),
    ];
    requests.extend(versioned());
    requests
}

fn definition(kind: &str, scope: &str, versions: &[&str]) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let version = |name: &&str| {
        json!({
            "name": name, "served": true, "storage": *name == "v1",
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            "subresources": {
                "status": {},
                "scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"},
            },
        })
    };
    json!({
        "metadata": {"name": format!("{plural}.example.com")},
        "spec": {
            "group": "example.com", "scope": scope, "names": {"kind": kind, "plural": plural},
            "versions": versions.iter().map(version).collect::<Vec<_>>(),
        },
    })
}

pub async fn populate(cluster: &Cluster) {
    let namespace = |name, labels| {
        (
            "/api/v1/namespaces",
            json!({"metadata": {"name": name, "labels": labels}}),
        )
    };
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let api = cluster.api();
    for (collection, object) in [
        (
            definitions,
            definition("Widget", "Namespaced", &["v1", "v2", "v1beta1"]),
        ),
        (definitions, definition("Gadget", "Cluster", &["v1"])),
        namespace("prod", json!({"env": "prod", "tier": "gold"})),
        namespace("dev", json!({"env": "dev"})),
        namespace("bare", json!({})),
        (CONFIG_MAPS, config_map("stored")),
        (PODS, pod("stored")),
        (DEPLOYMENTS, deployment("stored")),
        ("/api/v1/nodes", json!({"metadata": metadata("stored")})),
    ] {
        api.post(collection, &object).await.success();
    }
    for (collection, kind) in [
        (widgets("v1"), "Widget"),
        ("/apis/example.com/v1/gadgets".into(), "Gadget"),
    ] {
        let object = custom(kind, "v1", "stored");
        eventually("a custom resource", async || {
            api.post(&collection, &object).await.status == 201
        })
        .await;
    }
}
