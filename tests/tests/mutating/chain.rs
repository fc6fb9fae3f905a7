//! Mutators over HTTP and gRPC.

use admission_gateway_tests::{Backend, Call, Gateway, Reply, fixture, merged, route_all};
use serde_json::{Value, json};

fn add(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

fn mutator(backend: &Backend, name: &str, settings: Value) -> Value {
    backend.config_with(name, merged(json!({"mutating": true}), settings))
}

async fn chain(backends: &[Value]) -> Gateway {
    let names: Vec<_> = backends
        .iter()
        .map(|backend| backend["name"].as_str().unwrap())
        .collect();
    Gateway::start(json!({"backends": backends, "routes": [route_all(&names)]})).await
}

fn review() -> Value {
    let mut review = fixture("pod-create");
    review["request"]["object"] =
        json!({"metadata": {"name": "web"}, "spec": {"containers": [{"name": "app"}]}});
    review
}

fn inject_proxy(call: &Call) -> Reply {
    let containers = call.object()["spec"]["containers"]
        .as_array()
        .unwrap()
        .iter()
        .enumerate();
    let lacking = containers.filter(|(_, container)| container.get("env").is_none());
    let patch = lacking.map(|(index, _)| {
        add(
            &format!("/spec/containers/{index}/env"),
            json!([{"name": "PROXY"}]),
        )
    });
    Reply::allow().patch(patch.collect())
}

fn add_sidecar(_: &Call) -> Reply {
    Reply::allow().patch(json!([add(
        "/spec/containers/-",
        json!({"name": "sidecar"})
    )]))
}

#[tokio::test]
async fn a_sidecar_added_later_gets_an_earlier_injection_in_one_patch() {
    let pairs = [
        (
            Backend::grpc(inject_proxy).await,
            Backend::http(add_sidecar).await,
        ),
        (
            Backend::http(inject_proxy).await,
            Backend::grpc(add_sidecar).await,
        ),
    ];
    for (proxy, sidecar) in pairs {
        let again = json!({"reinvocationPolicy": "IfNeeded"});
        let gateway = chain(&[
            mutator(&proxy, "proxy", again),
            mutator(&sidecar, "sidecar", json!({})),
        ])
        .await;
        let verdict = gateway.mutate(&review()).await;
        let env = json!([{"name": "PROXY"}]);
        assert_eq!(
            verdict.patched(&review()["request"]["object"])["spec"]["containers"],
            json!([{"name": "app", "env": env}, {"name": "sidecar", "env": env}])
        );
        assert_eq!((proxy.count(), sidecar.count()), (2, 1));
        assert_eq!(
            sidecar.calls()[0].object()["spec"]["containers"][0]["env"],
            env
        );
        assert_eq!(
            ["proxy.mutated", "sidecar.mutated"].map(|key| verdict.annotation(key)),
            [Some("true"); 2]
        );
    }
}

/// Under `Ignore` the whole patch is dropped and the others stand, and under `Fail` it is named.
async fn assert_is_a_call_failure(patch: Value, settings: Value, cause: &str) {
    let faulty = Backend::grpc(move |_| Reply::allow().patch(patch.clone())).await;
    let (before, after) = (
        Backend::http(add_sidecar).await,
        Backend::http(inject_proxy).await,
    );
    let with_policy = async |policy| {
        let faulty = mutator(
            &faulty,
            "faulty",
            merged(settings.clone(), json!({"failurePolicy": policy})),
        );
        let gateway = chain(&[
            mutator(&before, "before", json!({})),
            faulty,
            mutator(&after, "after", json!({})),
        ])
        .await;
        gateway.mutate(&review()).await
    };

    let verdict = with_policy("Fail").await;
    assert_eq!(
        (verdict.code(), verdict.patch(), after.count()),
        (500, None, 0)
    );
    assert!(
        verdict.message().starts_with("faulty: ") && verdict.message().contains(cause),
        "{verdict:?}"
    );

    let verdict = with_policy("Ignore").await;
    let env = json!([{"name": "PROXY"}]);
    let containers = json!([{"name": "app", "env": env}, {"name": "sidecar", "env": env}]);
    assert_eq!(
        verdict.patched(&review()["request"]["object"]),
        json!({"metadata": {"name": "web"}, "spec": {"containers": containers}})
    );
    assert!(
        verdict
            .annotation("faulty.failed-open")
            .unwrap()
            .contains(cause)
    );
}

#[tokio::test]
async fn a_patch_into_a_missing_map_is_a_failure_of_its_backend() {
    let patch = json!([
        add("/spec/hostname", json!("h")),
        add("/metadata/labels/a", json!("b"))
    ]);
    assert_is_a_call_failure(patch, json!({}), "/metadata/labels/a").await;
}

#[tokio::test]
async fn a_patch_outside_the_allowed_paths_is_a_failure_of_its_backend() {
    let paths = json!({"patchPaths": ["/metadata/labels", "/spec/containers/*/image"]});
    let stripping = json!([add("/metadata/labels", json!({"a": "b"})), {"op": "remove", "path": "/spec/containers/0/name"}]);
    assert_is_a_call_failure(stripping, paths.clone(), "/spec/containers/0/name").await;

    let within = json!([add("/spec/containers/0/image", json!("mirror/app"))]);
    let patch = within.clone();
    let backend = Backend::http(move |_| Reply::allow().patch(patch.clone())).await;
    let gateway = chain(&[mutator(&backend, "mirror", paths)]).await;
    assert_eq!(gateway.mutate(&review()).await.patch(), Some(within));
}

#[tokio::test]
async fn a_patch_under_warn_reaches_neither_the_object_nor_later_mutators() {
    let (trial, later) = (
        Backend::http(add_sidecar).await,
        Backend::http(|_| Reply::allow()).await,
    );
    let gateway = Gateway::start(json!({
        "backends": [mutator(&trial, "trial", json!({})), mutator(&later, "later", json!({}))],
        "routes": [merged(route_all(&["trial"]), json!({"action": "Warn"})), route_all(&["later"])],
    }))
    .await;
    let verdict = gateway.mutate(&review()).await;
    assert_eq!(
        (verdict.patch(), verdict.annotation("trial.would-mutate")),
        (None, Some("true"))
    );
    assert_eq!(*later.calls()[0].object(), review()["request"]["object"]);
}

#[tokio::test]
async fn a_test_without_a_value_fails_the_patch_even_on_null() {
    let patch = json!([add("/list", json!([null])), {"op": "test", "path": "/list/0"}]);
    assert_is_a_call_failure(patch, json!({}), "value").await;
}
