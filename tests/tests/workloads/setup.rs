//! The cluster, the policies and the workloads.

use admission_gateway_tests::{
    Backend, Call, Cluster, Gateway, Reply, Response, eventually, merged,
};
use serde_json::{Value, json};

pub const NODE: &str = "the-only-node";
pub const PINNED: &str = "example.com/app:1";
pub const UNPINNED: &str = "example.com/app";
pub const OBJECTION: &str = "example.com/app is not pinned";
#[rustfmt::skip]
pub const BUILT_IN: [&str; 7] = [
    "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob",
];

pub struct Setup {
    pub gateway: Gateway,
    /// Allows every Pod.
    pub recorder: Backend,
    /// Has a view of images, and a cache.
    pub cached: Backend,
    _others: [Backend; 4],
    pub cluster: Cluster,
}

fn containers(call: &Call) -> &[Value] {
    call.object()["spec"]["containers"].as_array().unwrap()
}

/// Names every image that has no tag.
fn images(call: &Call) -> Reply {
    let images = containers(call).iter().filter_map(|c| c["image"].as_str());
    let unpinned: Vec<_> = images.filter(|image| !image.contains(':')).collect();
    match unpinned[..] {
        [] => Reply::allow(),
        _ => Reply::deny(format!("{} is not pinned", unpinned.join(" and "))),
    }
}

fn add_sidecar(_: &Call) -> Reply {
    let sidecar = json!({"name": "proxy", "image": PINNED, "resources": {"limits": {"cpu": "1"}}});
    Reply::allow().patch(json!([{"op": "add", "path": "/spec/containers/-", "value": sidecar}]))
}

fn require_sidecar_and_requests(call: &Call) -> Reply {
    let all = containers(call);
    if !all.iter().any(|container| container["name"] == "proxy") {
        Reply::deny("there is no proxy")
    } else if all.iter().any(|c| c["resources"]["requests"].is_null()) {
        Reply::deny("a container has no requests")
    } else {
        Reply::allow()
    }
}

impl Setup {
    pub async fn start() -> Self {
        let setup = Self::unregistered().await;
        setup.cluster.register(&setup.gateway).await;
        setup
    }

    pub async fn unregistered() -> Self {
        let cluster = Cluster::with_controllers().await;
        let recorder = Backend::http(|_| Reply::allow()).await;
        let cached = Backend::http(images).await;
        let others = [
            Backend::http(images).await,
            Backend::grpc(images).await,
            Backend::http(add_sidecar).await,
            Backend::http(require_sidecar_and_requests).await,
        ];
        let mut routes = Vec::new();
        let (create, write) = (&["CREATE"][..], &["CREATE", "UPDATE"][..]);
        for (namespace, backends, operations, settings) in [
            ("denied", &["images"][..], create, json!({})),
            ("warned", &["grpc"], create, json!({"workloads": "Warn"})),
            ("predicted", &["recorder"], create, json!({})),
            (
                "mutated",
                &["sidecar", "strict", "recorder"],
                create,
                json!({}),
            ),
            ("limited", &["recorder"], create, json!({})),
            ("cached", &["cached"], create, json!({})),
            ("excepted", &["images"], write, json!({})),
            (
                "existing",
                &["images"],
                write,
                json!({"existingViolations": "Warn"}),
            ),
        ] {
            cluster.create_namespace(namespace).await;
            let route = json!({"name": namespace, "backends": backends, "workloads": "Deny", "match": {
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": operations, "resources": ["pods"]}],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            }});
            routes.push(merged(route, settings));
        }
        let view =
            json!({"view": {"only": ["/object/spec/containers/*/image"]}, "cache": {"ttl": "10m"}});
        let config = json!({
            "backends": [
                others[0].config("images"),
                others[1].config("grpc"),
                others[2].config_with("sidecar", json!({"mutating": true})),
                others[3].config("strict"),
                recorder.config("recorder"),
                cached.config_with("cached", view),
            ],
            "routes": routes,
            "podTemplates": [{"group": "example.com", "resource": "widgets", "pointer": "/spec/template"}],
            "exceptions": [{
                "name": "old", "backends": ["images"], "namespaces": ["excepted"],
                "workloads": ["Deployment/legacy", "CronJob/nightly"], "reason": "it is being replaced",
            }],
        });
        let gateway = Gateway::builder(config).env("KUBECONFIG", cluster.kubeconfig());
        let gateway = gateway.start().await;
        cluster.add_node(NODE).await;
        add_widgets(&cluster).await;
        Self {
            cluster,
            gateway,
            recorder,
            cached,
            _others: others,
        }
    }

    pub async fn create(&self, namespace: &str, object: &Value) -> Response {
        let path = collection(namespace, object["kind"].as_str().unwrap());
        self.cluster.api().post(&path, object).await
    }

    /// A merge patch of an object such as `Deployment/web`.
    pub async fn patch(&self, namespace: &str, object: &str, patch: Value) -> Response {
        let (kind, name) = object.split_once('/').unwrap();
        let path = format!("{}/{name}", collection(namespace, kind));
        self.cluster.api().patch(&path, &patch).await
    }

    /// The Pods of what [`workload`] gave this name, once there are so many.
    pub async fn pods(&self, namespace: &str, name: &str, count: usize) -> Vec<Value> {
        let selector = format!("app={name}");
        self.cluster.pods(namespace, &selector, count).await
    }
}

async fn add_widgets(cluster: &Cluster) {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    });
    cluster.apply(definition).await;
    let widgets = collection("default", "Widget");
    eventually("Widgets to be served", async || {
        cluster.api().get(&widgets).await.status == 200
    })
    .await;
}

fn api_version(kind: &str) -> &'static str {
    match kind {
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" => "apps/v1",
        "Job" | "CronJob" => "batch/v1",
        "Widget" => "example.com/v1",
        _ => "v1",
    }
}

pub fn collection(namespace: &str, kind: &str) -> String {
    let (version, resource) = (api_version(kind), kind.to_lowercase());
    let root = if version == "v1" { "api" } else { "apis" };
    format!("/{root}/{version}/namespaces/{namespace}/{resource}s")
}

/// A Pod template with one container.
pub fn running(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "app", "image": image}]}})
}

/// A workload of one replica, or a Pod. The Pods have the label `app=NAME`.
pub fn workload(kind: &str, name: &str, template: &Value) -> Value {
    let labels = json!({"app": name});
    let mut template = merged(template.clone(), json!({"metadata": {"labels": labels}}));
    if kind.ends_with("Job") {
        template["spec"]["restartPolicy"] = "Never".into();
    }
    let rest = match kind {
        "Pod" => template,
        "Job" => json!({"spec": {"template": template}}),
        "CronJob" => {
            json!({"spec": {"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}}})
        }
        "ReplicationController" => json!({"spec": {"selector": labels, "template": template}}),
        _ => json!({"spec": {"selector": {"matchLabels": labels}, "template": template}}),
    };
    let object = json!({"apiVersion": api_version(kind), "kind": kind, "metadata": {"name": name}});
    merged(object, rest)
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// What a user would write to pass for this Pod: the same owner and labels, and a like name.
pub fn imitation(pod: &Value) -> Value {
    let metadata = json!({
        "generateName": pod["metadata"]["generateName"],
        "labels": pod["metadata"]["labels"],
        "ownerReferences": pod["metadata"]["ownerReferences"],
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"]})
}

#[track_caller]
pub fn assert_denied(response: &Response, words: &str) {
    let is_denial = response.status >= 400 && response.body.contains("denied the request");
    assert!(
        is_denial && response.body.contains(words),
        "{}",
        response.body
    );
}

#[track_caller]
pub fn assert_warned(response: &Response, expected: &str) {
    response.success();
    assert_eq!(response.warnings(), [expected]);
}
