//! What each example's policy must decide.

use std::fs;

use admission_gateway_tests::{merged, repository, tool};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::example::{Example, FOLDER, Project, changed};

fn new_spec(spec: Value) -> Value {
    json!({"object": {"spec": spec}})
}

fn unchanged_spec(spec: Value) -> Value {
    json!({"object": {"spec": spec}, "oldObject": {"spec": spec}})
}

pub async fn admits_images_from_one_registry(example: &Example) {
    example.assert_allows("pod-create", json!({})).await;
    let denial = "images: nginx:1 must come from registry.example.com/";
    for list in ["containers", "initContainers", "ephemeralContainers"] {
        let spec = json!({list: [{"name": "a", "image": "nginx:1"}]});
        example
            .assert_denies("pod-create", new_spec(spec.clone()), denial)
            .await;
        example
            .assert_allows(
                "pod-ephemeralcontainers",
                merged(
                    unchanged_spec(json!({"ephemeralContainers": null})),
                    unchanged_spec(spec),
                ),
            )
            .await;
    }
    let latest = json!({"containers": [{"image": "registry.example.com/web:latest"}]});
    let verdict = example.judge("pod-create", new_spec(latest)).await;
    assert!(verdict.allowed());
    assert_eq!(
        verdict.warnings(),
        ["registry.example.com/web:latest is not pinned to a version"]
    );
}

#[tokio::test]
#[ignore = "needs opa"]
async fn rego_keeps_pods_apart_from_their_node() {
    let (source, copy) = (
        repository().join("backends/examples/rego"),
        TempDir::new().unwrap(),
    );
    let folder = copy.path().join(FOLDER);
    fs::create_dir(&folder).unwrap();
    fs::copy(source.join("gateway.yaml"), folder.join("gateway.yaml")).unwrap();
    let project = Project::at(copy);
    let mut server = tool("opa")
        .args(["run", "--server", "--skip-version-check", "policy.rego"])
        .arg(format!("--addr=127.0.0.1:{}", project.port()))
        .current_dir(source)
        .spawn();
    server.wait_for_port(project.port()).await;
    let example = Example::of(&project).await;
    example
        .assert_allows("pod-create", new_spec(json!({"hostPID": false})))
        .await;
    let privileged = json!([{"name": "debug", "securityContext": {"privileged": true}}]);
    let cases = [
        (json!({"hostNetwork": true}), "hostNetwork is set"),
        (
            json!({"volumes": [{"name": "root", "hostPath": {"path": "/"}}]}),
            "volume root is a host path",
        ),
        (
            json!({"ephemeralContainers": privileged}),
            "container debug is privileged",
        ),
    ];
    for (spec, problem) in cases {
        for name in ["pod-create", "pod-ephemeralcontainers"] {
            example
                .assert_denies(
                    name,
                    new_spec(spec.clone()),
                    &format!("isolation: {problem}"),
                )
                .await;
        }
        example
            .assert_allows("pod-ephemeralcontainers", unchanged_spec(spec))
            .await;
    }
}

pub async fn adds_a_seccomp_profile_once(example: &Example) {
    let (default, own) = (
        json!({"type": "RuntimeDefault"}),
        json!({"type": "Unconfined"}),
    );
    let cases = [
        (json!(null), json!({"seccompProfile": default})),
        (
            json!({"runAsUser": 1}),
            json!({"runAsUser": 1, "seccompProfile": default}),
        ),
        (
            json!({"seccompProfile": own}),
            json!({"seccompProfile": own}),
        ),
    ];
    for (before, after) in cases {
        let mut review = changed("pod-create", new_spec(json!({"securityContext": before})));
        let verdict = example.gateway.mutate(&review).await;
        let object = verdict.patched(&review["request"]["object"]);
        assert_eq!(object["spec"]["securityContext"], after, "{verdict:?}");
        review["request"]["object"] = object;
        let again = example.gateway.mutate(&review).await;
        assert_eq!((again.allowed(), again.patch()), (true, None));
    }
}
