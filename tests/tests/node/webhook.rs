//! An ordinary webhook in a Pod. The only TLS server at hand in an image is `serve`, which here
//! registers nothing and has no rights.

use admission_gateway_tests::{Ca, Node};
use serde_json::{Value, json};

use super::installation::route;

const NAME: &str = "webhook";

/// Starts or replaces it, with a certificate for its Service's name alone. It has the policies of `values`.
pub async fn run(node: &Node, values: &Value, ca: &Ca) {
    let identity = ca.server(&[&format!("{NAME}.{}.svc", node.name)]);
    let mut route = route(node, "pods", &["defaults", "images"], "Deny");
    route["match"]
        .as_object_mut()
        .unwrap()
        .remove("namespaceSelector");
    let config = json!({
        "server": {"listen": ":8443", "tls": {"certFile": "tls.crt", "keyFile": "tls.key"}, "maxConnectionAge": "3s"},
        "admin": {"listen": ":9090"},
        "backends": values["config"]["backends"].as_array().unwrap()[..2],
        "routes": [route],
    });
    let [repository, tag] = ["repository", "tag"].map(|key| values["image"][key].as_str().unwrap());
    let (metadata, labels) = (
        json!({"name": NAME, "namespace": node.name}),
        json!({"app": NAME}),
    );
    let container = json!({
        "name": NAME, "image": format!("{repository}:{tag}"), "args": ["serve", "--config=/files/config"],
        "ports": [{"name": "https", "containerPort": 8443}],
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": 9090}, "periodSeconds": 1, "timeoutSeconds": 5},
        "volumeMounts": [{"name": "files", "mountPath": "/files"}],
    });
    let secret = format!("{NAME}-{:x}", fastrand::u32(..));
    let pod = json!({"containers": [container], "volumes": [{"name": "files", "secret": {"secretName": secret}}]});
    node.apply(json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret, "namespace": node.name},
         "stringData": {"config": config.to_string(), "tls.crt": identity.cert, "tls.key": identity.key}},
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
         "spec": {"minReadySeconds": 5, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata,
         "spec": {"selector": labels, "ports": [{"port": 443, "targetPort": "https"}]}},
    ]}))
    .await;
    node.rolled_out(NAME).await;
}

/// `phase` is `Mutating` or `Validating`. The label has the object removed when the test ends.
pub fn registration(node: &Node, phase: &str, name: &str, bundle: &str) -> Value {
    let (label, path) = if phase == "Mutating" {
        ("defaults", "/mutate")
    } else {
        ("images", "/validate")
    };
    let taken = route(node, "", &[], "")["match"].take();
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{phase}WebhookConfiguration"),
        "metadata": {"name": name, "labels": {"app.kubernetes.io/instance": node.name}, "annotations": {"cert-manager.io/inject-ca-from": "a/b"}},
        "webhooks": [{
            "name": format!("{label}.{name}.example.com"), "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 25,
            "clientConfig": {"service": {"name": NAME, "namespace": node.name, "path": path}, "caBundle": bundle},
            "rules": taken["rules"], "namespaceSelector": taken["namespaceSelector"],
        }],
    })
}
