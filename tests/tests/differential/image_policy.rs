//! One ImageReview server, asked by the ImagePolicyWebhook plugin and by an `imagePolicy` backend.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use admission_gateway_tests::{Backend, Ca, Call, Cluster, Gateway, Reply, Response, route_all};
use serde_json::{Value, json};

use super::compare::is_in_the_manual;

const PODS: &str = "/api/v1/namespaces/default/pods";

/// The first image says what to answer.
fn answer(call: &Call) -> Reply {
    let body = match call.json()["spec"]["containers"][0]["image"]
        .as_str()
        .unwrap()
    {
        "denied" => r#"{"status":{"allowed":false,"reason":"unsigned"}}"#,
        "silent" => "{}",
        "capitals" => r#"{"status":{"Allowed":true}}"#,
        "labelled" => {
            r#"{"apiVersion":"imagepolicy.k8s.io/v1alpha1","kind":"ImageReview","status":{"allowed":true}}"#
        }
        "broken" => r#"{"status":{"allowed":"yes"}}"#,
        _ => r#"{"status":{"allowed":true}}"#,
    };
    Reply::raw(200, body)
}

fn pod(image: &str) -> Value {
    let annotations = json!({"a.image-policy.k8s.io/ticket": "1", "image-policy.k8s.io/left-out": "2", "other": "3"});
    json!({
        "metadata": {"name": image, "annotations": if image == "denied" { json!({}) } else { annotations }},
        "spec": {
            "initContainers": [{"name": "init", "image": "init:1"}],
            "containers": [{"name": "a", "image": image}, {"name": "b", "image": image}],
        },
    })
}

async fn send_all(cluster: &Cluster) -> Vec<Response> {
    let (api, mut responses) = (cluster.api(), Vec::new());
    for image in ["fine", "labelled", "denied", "silent", "capitals", "broken"] {
        responses.push(api.post(&format!("{PODS}?dryRun=All"), &pod(image)).await);
    }
    for (subresource, patch) in [
        ("", json!({"metadata": {"labels": {"a": "b"}}})),
        (
            "/ephemeralcontainers",
            json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "denied"}]}}),
        ),
        ("/status", json!({"status": {"message": "m"}})),
        ("/resize", json!({})),
    ] {
        responses.push(
            api.patch(&format!("{PODS}/stored{subresource}?dryRun=All"), &patch)
                .await,
        );
    }
    responses.push(api.delete(&format!("{PODS}/stored?dryRun=All")).await);
    responses
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn an_image_policy_backend_is_asked_and_heeded_as_by_the_plugin() {
    let ca = Ca::generate();
    let plugin_is_off = Arc::new(AtomicBool::new(false));
    let is_off = plugin_is_off.clone();
    let script = move |call: &Call| match call.path.as_str() {
        "/plugin" if is_off.load(Ordering::SeqCst) => {
            Reply::raw(200, r#"{"status":{"allowed":true}}"#)
        }
        _ => answer(call),
    };
    let server = Backend::builder().tls(&ca).start(script).await;
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "c",
        "clusters": [{"name": "c", "cluster": {"server": server.url() + "/plugin", "certificate-authority-data": ca.bundle()}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
    });
    let uncached = json!({"kubeConfigFile": "images.kubeconfig", "allowTTL": -1, "denyTTL": -1});
    let admission = json!({
        "apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration",
        "plugins": [{"name": "ImagePolicyWebhook", "configuration": {"imagePolicy": uncached}}],
    });
    let cluster = Cluster::own()
        .file("images.kubeconfig", kubeconfig.to_string())
        .file("admission.json", admission.to_string())
        .flag("--enable-admission-plugins=ImagePolicyWebhook")
        .flag("--admission-control-config-file=admission.json")
        .start()
        .await;
    cluster.api().post(PODS, &pod("stored")).await.success();
    let reviews = |path: &str| -> Vec<Value> {
        let calls = server
            .take_calls()
            .into_iter()
            .filter(|call| call.path == path);
        calls.map(|call| call.json().clone()).collect()
    };
    server.take_calls();
    let direct = send_all(&cluster).await;
    let mut from_plugin = reviews("/plugin");
    // Before 1.34, Kubernetes writes an unset creationTimestamp as null.
    for review in &mut from_plugin {
        let metadata = review["metadata"].as_object_mut().unwrap();
        metadata.retain(|key, value| key != "creationTimestamp" || !value.is_null());
    }

    plugin_is_off.store(true, Ordering::SeqCst);
    let backend = json!({"name": "images", "imagePolicy": {"url": server.url() + "/gateway", "caBundle": ca.bundle()}});
    let gateway =
        Gateway::start(json!({"backends": [backend], "routes": [route_all(&["images"])]})).await;
    cluster.register(&gateway).await;
    let through_gateway = send_all(&cluster).await;
    assert_eq!(reviews("/gateway"), from_plugin);
    assert_eq!(from_plugin.len(), 8);

    // The `resize` subresource is served from 1.33 on.
    let has_resize = super::runner::minor_version(&cluster).await >= 33;
    let resize = if has_resize { 200 } else { 404 };
    let codes =
        |responses: &[Response]| -> Vec<u16> { responses.iter().map(|r| r.status).collect() };
    assert_eq!(
        codes(&direct),
        [201, 201, 403, 403, 403, 403, 200, 403, 200, resize, 200]
    );
    assert_eq!(
        codes(&through_gateway),
        [201, 201, 403, 403, 403, 500, 200, 403, 200, resize, 200]
    );
    assert!(is_in_the_manual("image-policy"));
    for (direct, ours) in direct
        .iter()
        .zip(&through_gateway)
        .filter(|(_, ours)| ours.status == 403)
    {
        let [direct, ours] = [direct, ours].map(|response| response.json()["message"].to_string());
        let (_, explanation) = direct.split_once("is forbidden: ").unwrap();
        assert!(ours.ends_with(explanation), "{ours} lacks {explanation}");
    }
}
