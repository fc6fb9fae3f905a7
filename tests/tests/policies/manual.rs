//! The manual's examples, and the project that `init cel` writes.

use admission_gateway_tests::{Workdir, cli, code_blocks, examples};
use serde_json::json;

use super::*;

#[tokio::test]
async fn an_included_policy_is_reviewed_as_the_page_shows() {
    let [config, manifests, shadowing] =
        &examples("docs/policies.md#validatingadmissionpolicies", "yaml")[..]
    else {
        panic!("the page has other examples");
    };
    let directory = Workdir::new(config).with("policies/replicas.yaml", manifests);
    directory.run("check --strict").await.success();
    let mut large = deployment(json!({}));
    large["spec"]["replicas"] = 9.into();
    let directory = directory.with("web.yaml", serde_saphyr::to_string(&large).unwrap());
    let session = &examples("docs/policies.md#validatingadmissionpolicies", "console")[0];
    let (command, shown) = session
        .strip_prefix("$ admission-gateway ")
        .unwrap()
        .split_once('\n')
        .unwrap();
    assert_eq!(directory.run(command).await.stdout, shown);

    let old = json!({"name": "old-webhook", "ownership": {}});
    let route = json!({"name": "old", "backends": ["old-webhook"], "match": {"rules": [rule("apps", "deployments")]}});
    let config = format!("backends: [{old}]\nroutes: [{route}]\n{shadowing}");
    let shadowed = directory
        .with("gateway.yaml", config)
        .run(command)
        .await
        .success();
    assert!(
        shadowed.contains("denies what old-webhook allows"),
        "{shadowed}"
    );
}

#[tokio::test]
async fn the_log_agent_is_excused_its_volume_and_nothing_else() {
    let directory = Workdir::new(&examples("docs/policies.md#pod-security", "yaml")[0]);
    let context = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    let agent = |changes| {
        let spec = json!({"volumes": [{"name": "logs", "hostPath": {"path": "/"}}], "containers": [{"name": "agent", "image": "a", "securityContext": context}]});
        merged(
            deployment(merged(spec, changes)),
            json!({"kind": "DaemonSet", "metadata": {"name": "agent", "namespace": "logging"}}),
        )
    };
    assert!(calls(&directory, &[agent(json!({}))]).await[0].starts_with("Warn "));
    let denied = calls(&directory, &[agent(json!({"hostPID": true}))])
        .await
        .concat();
    assert_eq!(
        denied + "\n",
        format!(
            "Deny {}",
            examples("docs/policies.md#pod-security", "text")[0]
        )
    );
}

#[tokio::test]
async fn parameters_go_by_the_namespace_as_the_page_on_cel_says() {
    let mut config: Value =
        serde_saphyr::from_str(&examples("docs/reference/cel.md#variables", "yaml")[0]).unwrap();
    config["routes"] = json!([{"name": "pods", "backends": ["registries"], "match": {"rules": [rule("", "pods")]}}]);
    let directory = Workdir::new(config);
    let object = pod(json!({"containers": [{"name": "web", "image": "docker.io/nginx"}]}));
    for (env, status) in [("dev", 0), ("prod", 1)] {
        let review = directory.command(&format!("review --namespace-labels env={env} -"));
        assert_eq!(review.stdin(object.to_string()).run().await.status, status);
    }
}

#[tokio::test]
async fn init_cel_writes_a_policy_that_passes_its_cases_until_it_is_broken() {
    let directory = tempfile::tempdir().unwrap();
    let run = async |line: &str| cli(line.split(' ')).current_dir(&directory).run().await;
    assert_eq!(run("init cel . --grpc").await.status, 2);
    run("init cel .").await.success();
    let read = |name| std::fs::read_to_string(directory.path().join(name)).unwrap();
    let commands = code_blocks(&read("README.md"), "sh")
        .concat()
        .replace("admission-gateway ", "");
    let config = read("gateway.yaml");
    for (edited, status) in [
        (config.clone(), 0),
        (config.replace("?initContainers", "?initContainer"), 1),
    ] {
        std::fs::write(directory.path().join("gateway.yaml"), edited).unwrap();
        for command in commands.lines() {
            let output = run(command).await;
            assert_eq!(output.status, status, "{output:#?}");
        }
    }
}
