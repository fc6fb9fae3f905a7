//! The workflow and the hooks of docs/pull-requests.md.

use std::{env, fs};

use admission_gateway_tests::{Output, Program, binary, examples, read, repository, tool};
use serde_json::{Value, json};

use super::support::{Workdir, assert_has, assert_valid_sarif};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn parsed(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).unwrap()
}

/// Makes the folder `releases` of a repository, with a stand-in that starts the program under test.
async fn publish(workdir: &Workdir) {
    let script = r#"name=admission-gateway-$1-linux-$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
        mkdir -p "$name" && printf '#!/bin/sh\nexec "%s" "$@"\n' "$0" >"$name/admission-gateway" && chmod +x "$name"/*
        mkdir -p "owner/name/releases/download/v$1" && cd "$_"
        tar -czf "$name.tar.gz" -C "$OLDPWD" "$name" && sha256sum -- *.gz >SHA256SUMS"#;
    let shell = Program::new("bash")
        .args(["-ec", script])
        .arg(binary())
        .arg(VERSION);
    shell.current_dir(workdir.path("")).run().await.success();
}

/// Runs action.yml as GitHub's runner would, at the release's tag.
async fn run_action(workdir: &Workdir, inputs: &Value) -> Output {
    let action = parsed(&read("action.yml"));
    let step = &action["runs"]["steps"][0];
    let mut shell = (Program::new("bash").args(["-ec", step["run"].as_str().unwrap()]))
        .env("GITHUB_ACTION_PATH", repository())
        .env(
            "GITHUB_SERVER_URL",
            format!("file://{}", workdir.path("").display()),
        )
        .env("GITHUB_PATH", workdir.path("path"))
        .env("RUNNER_TEMP", workdir.path("temp"));
    let github = json!({"action_repository": "owner/name", "action_ref": format!("v{VERSION}")});
    let contexts = json!({"inputs": inputs, "github": github});
    for (name, expression) in step["env"].as_object().unwrap() {
        let place = expression
            .as_str()
            .unwrap()
            .trim_matches(['$', '{', '}', ' ']);
        let value = contexts.pointer(&format!("/{}", place.replace('.', "/")));
        shell = shell.env(name, value.and_then(Value::as_str).unwrap_or_default());
    }
    shell.current_dir(workdir.path("")).run().await
}

#[tokio::test]
#[ignore = "needs curl, shasum"]
async fn the_action_refuses_a_download_that_was_changed() {
    let workdir = Workdir::new("");
    publish(&workdir).await;
    let sums = workdir.path(&format!(
        "owner/name/releases/download/v{VERSION}/SHA256SUMS"
    ));
    let changed = "0".repeat(64) + &fs::read_to_string(&sums).unwrap()[64..];
    fs::write(sums, changed).unwrap();
    let output = run_action(&workdir, &json!({})).await;
    assert!(
        output.status != 0 && output.stdout.contains("FAILED"),
        "{output:?}"
    );
    assert!(!workdir.path("path").exists());
}

#[tokio::test]
#[ignore = "needs curl, shasum"]
async fn the_action_leaves_no_report_of_a_review_that_could_not_run() {
    let workdir = Workdir::new("");
    publish(&workdir).await;
    let inputs = json!({"review": "--config missing.yaml .", "sarif": "out.sarif"});
    let output = run_action(&workdir, &inputs).await;
    assert_has(&output.stderr, &["missing.yaml"]);
    assert!(output.status == 2 && !workdir.path("out.sarif").exists());
}

#[tokio::test]
#[ignore = "needs git, pre-commit"]
async fn the_hooks_stop_a_commit_that_the_cluster_would_refuse() {
    let workdir = Workdir::new(read("deploy/examples/pod-security.yaml"))
        .with(
            "hooks/.pre-commit-hooks.yaml",
            read(".pre-commit-hooks.yaml"),
        )
        .with("agent.yaml", read("deploy/examples/agent.yaml"))
        .with(
            "a.test.yaml",
            "cases: [{name: agent, object: agent.yaml, expect: {verdict: denied}}]",
        )
        .with(
            "apps/web.yaml",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}",
        );
    let config = examples("docs/pull-requests.md#before-each-commit", "yaml")[0]
        .replace("URL", workdir.path("hooks").to_str().unwrap());
    let workdir = workdir.with(".pre-commit-config.yaml", config);
    let folder = binary().parent().unwrap().display();
    let run = async |script: &str| {
        let git = r#"git() { command git -c user.name=test -c user.email=test@example.com "$@"; }"#;
        (tool("bash").args(["-ec", &format!("{git}\n{script}")]))
            .env("PATH", format!("{folder}:{}", env::var("PATH").unwrap()))
            .env("PRE_COMMIT_HOME", workdir.path(".cache"))
            .current_dir(workdir.path(""))
            .run()
            .await
    };
    let hooks = "cd hooks && git init && git add . && git commit -m hooks && git tag TAG";
    run(hooks).await.success();
    let first =
        run("git init && pre-commit install && git add *.yaml .*.yaml apps && git commit -m first")
            .await;
    assert_eq!(
        (first.status, first.stderr.matches("Passed").count()),
        (0, 3),
        "{first:?}"
    );
    let second = run("cp agent.yaml apps && git add apps && git commit -m second").await;
    assert!(
        second.status == 1 && second.stderr.contains("hostPath volumes"),
        "{second:?}"
    );
}

#[tokio::test]
#[ignore = "needs curl, kustomize, python3, report-parsers, sarif-schema, shasum"]
async fn the_manuals_job_passes_good_manifests_and_marks_bad_ones() {
    let [workflow, _hooks, release] = &examples("docs/pull-requests.md", "yaml")[..] else {
        panic!("the page has other examples");
    };
    let steps = &parsed(workflow)["jobs"]["review"]["steps"];

    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["services"]});
    let policy = json!({
        "backends": [{"name": "internal", "cel": {"validations": [{"expression": "object.spec.type == 'ClusterIP'"}]}}],
        "routes": [{"name": "services", "match": {"rules": [rule]}, "backends": ["internal"]}],
    });
    let service = |spec| json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "namespace": "shop"}, "spec": spec});
    let cases = json!({"cases": [{"name": "open", "object": service(json!({"type": "NodePort"})), "expect": {"verdict": "denied"}}]});
    for (is_bad, service_type, rules) in [
        (false, None, json!([])),
        (
            true,
            Some("LoadBalancer"),
            json!(["shop.internal", "pod-security"]),
        ),
    ] {
        let pod = json!({"hostNetwork": is_bad, "containers": [{"name": "web", "image": "web:1"}]});
        let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": {"spec": pod}}});
        let workdir = (Workdir::new("").with("clusters/prod/gateway.yaml", release))
            .with("teams/shop/policy.yaml", policy.to_string())
            .with("teams/shop/policy.test.yaml", cases.to_string())
            .with(
                "apps/prod/kustomization.yaml",
                "{namespace: shop, resources: [service.json, deployment.json]}",
            )
            .with(
                "apps/prod/service.json",
                service(json!({"type": service_type})).to_string(),
            )
            .with("apps/prod/deployment.json", deployment.to_string());
        let render = Program::new("bash").args(["-ec", steps[1]["run"].as_str().unwrap()]);
        render.current_dir(workdir.path("")).run().await.success();
        publish(&workdir).await;
        let output = run_action(&workdir, &steps[2]["with"]).await;
        assert_has(&output.stdout, &[" is valid", "1 passed", "2 requests"]);
        assert_eq!(output.status, i32::from(is_bad), "{output:?}");
        let log = fs::read_to_string(workdir.path("admission.sarif")).unwrap();
        assert_valid_sarif(&log).await;
        assert_has(&log, &["signatures was skipped"]);
        let log: Value = log.parse().unwrap();
        let results = log["runs"][0]["results"].as_array().unwrap().iter();
        assert_eq!(
            Value::from_iter(results.map(|one| one["ruleId"].clone())),
            rules
        );
    }
}
