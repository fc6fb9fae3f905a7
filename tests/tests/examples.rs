//! Every example backend, behind the gateway with its own configuration.

use std::fs;
use std::path::PathBuf;

use admission_gateway_tests::{
    Backend, Gateway, Process, Program, Reply, Verdict, cli, examples, fixture, fixture_names,
    free_port, merged, read, repository, route_all, tool,
};
use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;

const PAGE: &str = "docs/backends.md";

fn directory(example: &str) -> PathBuf {
    repository().join("backends/examples").join(example)
}

struct Example {
    gateway: Gateway,
    /// The example's configuration, on the port that the server really has.
    config: String,
    _server: Process,
}

impl Example {
    async fn start(name: &str, server: impl FnOnce(u16) -> Program) -> Self {
        let port = free_port();
        let mut server = server(port)
            .current_dir(directory(name))
            .env("HOST", "127.0.0.1")
            .env("PORT", port.to_string())
            .spawn();
        server.wait_for_port(port).await;
        let config = fs::read_to_string(directory(name).join("gateway.yaml")).unwrap();
        let address = Regex::new(r"127\.0\.0\.1:\d+").unwrap();
        let config = address
            .replace_all(&config, format!("127.0.0.1:{port}"))
            .into_owned();
        let example = Self {
            gateway: Gateway::start(config.clone()).await,
            config,
            _server: server,
        };
        example
            .gateway
            .cli("check")
            .arg("--strict")
            .run()
            .await
            .success();
        example.answers_every_kind_of_request().await;
        example
    }

    async fn python(name: &str) -> Self {
        Self::start(name, |_| tool("python3").arg("server.py")).await
    }

    /// Whoever copies an example will route other things to it, with or without the view.
    async fn answers_every_kind_of_request(&self) {
        let config: Value = serde_saphyr::from_str(&self.config).unwrap();
        let backend = &config["backends"][0];
        let whole = merged(backend.clone(), json!({"name": "whole", "view": null}));
        let route = route_all(&[backend["name"].as_str().unwrap(), "whole"]);
        let gateway =
            Gateway::start(json!({"backends": [backend, whole], "routes": [route]})).await;
        let path = if backend["mutating"] == true {
            "/mutate"
        } else {
            "/validate"
        };
        for name in fixture_names() {
            let verdict = gateway.review(path, &fixture(&name)).await;
            assert!(
                verdict.allowed() || verdict.code() == 403,
                "{name}: {verdict:?}"
            );
            assert!(!verdict.message().contains("fail"), "{name}: {verdict:?}");
        }
    }

    /// The verdict on a fixture with `changes` merged into its request.
    async fn judge(&self, name: &str, changes: Value) -> Verdict {
        self.gateway.validate(&changed(name, changes)).await
    }

    async fn assert_allows(&self, name: &str, changes: Value) {
        let verdict = self.judge(name, changes).await;
        assert!(verdict.allowed(), "{name}: {verdict:?}");
    }

    async fn assert_denies(&self, name: &str, changes: Value, message: &str) {
        let verdict = self.judge(name, changes).await;
        assert_eq!(
            (verdict.allowed(), verdict.code(), verdict.message()),
            (false, 403, message)
        );
    }
}

fn changed(name: &str, changes: Value) -> Value {
    merged(fixture(name), json!({"request": changes}))
}

fn new_spec(spec: Value) -> Value {
    json!({"object": {"spec": spec}})
}

fn unchanged_spec(spec: Value) -> Value {
    json!({"object": {"spec": spec}, "oldObject": {"spec": spec}})
}

#[tokio::test]
#[ignore = "needs python3"]
async fn python_over_http_admits_images_from_one_registry() {
    let example = Example::python("python-http").await;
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
#[ignore = "needs python3, grpcio"]
async fn python_over_grpc_caps_replicas() {
    let stubs = TempDir::new().unwrap();
    let protoc = tool("python3")
        .args(["-m", "grpc_tools.protoc", "-I"])
        .arg(repository().join("backends/proto/admission/gateway/v1"))
        .args([
            "--python_out=.",
            "--pyi_out=.",
            "--grpc_python_out=.",
            "backend.proto",
        ]);
    protoc.current_dir(&stubs).run().await.success();
    let server = |_| {
        tool("python3")
            .arg("server.py")
            .env("PYTHONPATH", stubs.path())
    };
    let example = Example::start("python-grpc", server).await;

    let denial = "replicas: 21 replicas are more than the limit of 20";
    for name in ["deployment-create", "deployment-update", "deployment-scale"] {
        example
            .assert_allows(name, new_spec(json!({"replicas": 20})))
            .await;
        example
            .assert_denies(name, new_spec(json!({"replicas": 21})), denial)
            .await;
    }
    example
        .assert_allows("deployment-scale", new_spec(json!({"replicas": null})))
        .await;
    let verdict = example
        .judge("deployment-update", unchanged_spec(json!({"replicas": 30})))
        .await;
    assert!(
        verdict.allowed() && verdict.warnings().len() == 1,
        "{verdict:?}"
    );
    let large = unchanged_spec(json!({"padding": "x".repeat(3 << 20)}));
    example.assert_allows("deployment-update", large).await;
}

#[tokio::test]
#[ignore = "needs node"]
async fn typescript_protects_labelled_objects_from_deletion() {
    let example = Example::start("typescript", |_| tool("node").arg("server.ts")).await;
    let metadata = json!({"name": "precious", "labels": {"example.com/protected": "true"}});
    let was_protected = json!({"oldObject": {"metadata": metadata}});

    example
        .assert_allows("configmap-deletecollection", json!({}))
        .await;
    let denial =
        "protection: ConfigMap/precious is protected; remove the label example.com/protected first";
    example
        .assert_denies("configmap-deletecollection", was_protected.clone(), denial)
        .await;
    let verdict = example.judge("namespace-taken-over", was_protected).await;
    assert!(verdict.allowed());
    assert_eq!(
        verdict.warnings(),
        ["Namespace/precious is no longer protected from deletion"]
    );
}

#[tokio::test]
#[ignore = "needs go"]
async fn go_lets_only_the_on_call_group_into_pods() {
    let built = TempDir::new().unwrap();
    let server = built.path().join("server");
    let build = tool("go")
        .args(["build", "-buildvcs=false", "-o"])
        .arg(&server);
    build
        .env("CGO_ENABLED", "0")
        .current_dir(directory("go"))
        .run()
        .await
        .success();
    let example = Example::start("go", |_| Program::new(&server)).await;

    let denial = "shell-access: admin must be in the group on-call to enter Pod web";
    for name in ["pod-exec", "pod-ephemeralcontainers"] {
        example.assert_denies(name, json!({}), denial).await;
        let verdict = example
            .judge(name, json!({"userInfo": {"groups": ["on-call"]}}))
            .await;
        assert!(verdict.allowed());
        assert_eq!(
            verdict.annotation("shell-access.granted-to"),
            Some("on-call")
        );
    }
}

#[tokio::test]
#[ignore = "needs opa"]
async fn rego_keeps_pods_apart_from_their_node() {
    let example = Example::start("rego", |port| {
        let address = format!("--addr=127.0.0.1:{port}");
        tool("opa").args([
            "run",
            "--server",
            "--skip-version-check",
            &address,
            "policy.rego",
        ])
    })
    .await;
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

#[tokio::test]
#[ignore = "needs python3"]
async fn the_mutator_adds_a_seccomp_profile_once() {
    let example = Example::python("python-mutating").await;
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

#[tokio::test]
async fn the_manuals_reply_and_configuration_work_together() {
    let backend = Backend::http(|_| Reply::raw(200, examples(PAGE, "json").remove(0))).await;
    let config = examples(PAGE, "yaml")
        .remove(0)
        .replace("http://images.policy.svc", &backend.url());
    let gateway = Gateway::start(config).await;
    for name in ["pod-create", "pod-create-sibling"] {
        let verdict = gateway.validate(&fixture(name)).await;
        assert_eq!(verdict.message(), "images: the label team is missing");
        assert_eq!(verdict.annotation("images.rule"), Some("labels"));
    }
    assert_eq!(backend.count(), 1);
}

/// Runs each `$ admission-gateway` line of the page and finds the lines after it in the output.
#[tokio::test]
#[ignore = "needs python3"]
async fn the_manuals_commands_print_what_it_shows() {
    let example = Example::python("python-http").await;
    let manifest = fs::read(directory("python-http").join("pod.yaml")).unwrap();
    example.gateway.write("pod.yaml", manifest);
    let page = read(PAGE);
    let sessions: Vec<&str> = page.split("\n$ admission-gateway ").skip(1).collect();
    assert!(!sessions.is_empty());
    for session in sessions {
        let mut lines = session.lines().take_while(|line| *line != "```");
        let command = cli(lines.next().unwrap().split(' '));
        let output = command.current_dir(example.gateway.path("")).run().await;
        assert!(output.status < 2, "{output:#?}");
        // A measured time differs from run to run.
        for line in lines.filter_map(|line| line.split("(slowest: ").next()) {
            assert!(
                output.stdout.contains(line),
                "{line:?} is not in {output:#?}"
            );
        }
    }
}
