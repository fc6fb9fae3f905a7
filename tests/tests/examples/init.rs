//! From an empty folder to a tested backend, for every language and transport.

use std::fs;

use admission_gateway_tests::{Cluster, Program, cli, repository};

use super::example::{Example, FOLDER, Project};
use super::policies;

/// The file with the policy, and a rule for it that reads what the example's does not: Pods need the label `team`.
type Rule = (&'static str, &'static str);

const PYTHON: Rule = (
    "policy.py",
    r#"def review(request):
    return {"allowed": "team" in request["object"]["metadata"].get("labels", {})}"#,
);
const TYPESCRIPT: Rule = (
    "policy.ts",
    r#"export const review = ({ object }) => ({ allowed: "team" in (object.metadata.labels ?? {}) });"#,
);
const GO: Rule = (
    "policy.go",
    r#"package main
import "encoding/json"
func review(r request) (response, error) {
    var pod struct{ Metadata struct{ Labels map[string]string } }
    err := json.Unmarshal(r.Object, &pod)
    return response{Allowed: pod.Metadata.Labels["team"] != ""}, err
}"#,
);
const RUST: Rule = (
    "src/policy.rs",
    r#"pub fn review(request: &serde_json::Value) -> crate::verdict::Verdict {
    let denial = request["object"]["metadata"]["labels"]["team"].is_null().then(|| "no team".into());
    crate::verdict::Verdict { denial, ..Default::default() }
}"#,
);

async fn validator_and_mutator(arguments: &str, (file, rule): Rule) {
    let project = write_and_test(arguments, policies::admits_images_from_one_registry).await;
    fs::write(project.path().join(file), rule).unwrap();
    let server = project.serve_again().await;
    let test = "admission-gateway test --config gateway.yaml .";
    assert_eq!(project.run(test).await.status, 1);
    // The two Pods have the same image, so a view or a cache that was made for the example would confuse them.
    let labelled = project
        .read("pod.yaml")
        .replace("  name: web\n  ", "  name: own\n  labels: {team: a}\n  ");
    fs::write(project.path().join("labelled.yaml"), labelled).unwrap();
    let review = "admission-gateway review --config gateway.yaml pod.yaml labelled.yaml";
    let shown = project.run(review).await.stdout;
    assert!(
        shown.contains("denied  CREATE Pod shop/web")
            && shown.contains("allowed CREATE Pod shop/own"),
        "{shown}"
    );
    drop(server);

    let project = write_and_test(
        &format!("{arguments} --mutating"),
        policies::adds_a_seccomp_profile_once,
    )
    .await;
    project.replace(file, "RuntimeDefault", "Unconfined");
    let _server = project.serve_again().await;
    assert_eq!(project.run(test).await.status, 1);
}

async fn write_and_test(arguments: &str, policy: impl AsyncFn(&Example)) -> Project {
    let project = Project::init(arguments).await;
    let [test, test_backend] = &project.commands(1)[..] else {
        panic!("the README has other commands");
    };
    let server = project.serve().await;
    passes_under_every_action(&project).await;
    project.run(test_backend).await.success();
    policy(&Example::of(&project).await).await;

    drop(server);
    let stopped = project.run(test).await;
    assert_eq!(stopped.status, 2, "{stopped:#?}");
    assert!(stopped.stdout.contains("the connection failed"));
    project
}

async fn passes_under_every_action(project: &Project) {
    for action in ["Audit", "Warn", "Deny"] {
        let config = project.read("gateway.yaml") + &format!("    action: {action}\n");
        fs::write(project.path().join("staged.yaml"), config).unwrap();
        project
            .run("admission-gateway test --config staged.yaml .")
            .await
            .success();
    }
}

#[tokio::test]
async fn cel_has_the_folders_name_and_passes_under_every_action() {
    let directory = tempfile::tempdir().unwrap();
    cli(["init", "cel", FOLDER])
        .current_dir(&directory)
        .run()
        .await
        .success();
    let project = Project::without_server(directory);
    assert!(project.read("gateway.yaml").contains("backends: [images]"));
    passes_under_every_action(&project).await;
}

#[tokio::test]
#[ignore = "needs python3"]
async fn python_over_http() {
    validator_and_mutator("python", PYTHON).await;
}

#[tokio::test]
#[ignore = "needs python3"]
async fn python_over_grpc() {
    validator_and_mutator("python --grpc", PYTHON).await;
}

#[tokio::test]
#[ignore = "needs node"]
async fn typescript_over_http() {
    validator_and_mutator("typescript", TYPESCRIPT).await;
}

#[tokio::test]
#[ignore = "needs node, npm"]
async fn typescript_over_grpc() {
    validator_and_mutator("typescript --grpc", TYPESCRIPT).await;
}

#[tokio::test]
#[ignore = "needs go"]
async fn go_over_http() {
    validator_and_mutator("go", GO).await;
}

#[tokio::test]
#[ignore = "needs cargo"]
async fn rust_over_http() {
    validator_and_mutator("rust", RUST).await;
}

#[tokio::test]
#[ignore = "needs cargo"]
async fn rust_over_grpc() {
    validator_and_mutator("rust --grpc", RUST).await;
}

#[tokio::test]
async fn nothing_is_written_over_a_file_or_without_a_template() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("README.md"), "mine").unwrap();
    for (arguments, cause) in [
        (&["init", "python", "."][..], "already has README.md"),
        (&["init", "go", "new", "--grpc"], "no gRPC template"),
    ] {
        let output = cli(arguments).current_dir(&directory).run().await;
        assert_eq!(output.status, 2);
        assert!(output.stderr.contains(cause), "{output:#?}");
        assert_eq!(directory.path().read_dir().unwrap().count(), 1);
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_cluster_takes_the_manifests_whatever_the_folder_is_called() {
    let (cluster, directory) = (Cluster::start().await, tempfile::tempdir().unwrap());
    let labels = "{pod-security.kubernetes.io/warn: restricted}";
    let metadata = format!("{{name: admission-gateway, labels: {labels}}}");
    let namespace = format!("{{apiVersion: v1, kind: Namespace, metadata: {metadata}}}");
    cluster.apply(format!("---\n{namespace}")).await;
    for (folder, name) in [("2 My_Policy!", "my-policy"), ("no", "no"), ("é", "policy")] {
        let folder = directory.path().join(folder);
        cli(["init", "go"]).arg(&folder).run().await.success();
        let apply = cluster.kubectl(["apply", "--warnings-as-errors", "--filename"]);
        let applied = apply.arg(folder.join("deploy/backend.yaml")).run().await;
        assert!(
            applied
                .success()
                .contains(&format!("service/{name} created"))
        );
    }
}

#[tokio::test]
#[ignore = "needs cargo"]
async fn the_packaged_crate_holds_every_template() {
    let package = Program::new(env!("CARGO")).current_dir(repository());
    let list = package.args("package --list --allow-dirty -p admission-gateway".split(' '));
    let packaged = list.run().await.success();
    let find = Program::new("git").args(["ls-files"]);
    let examples = find.current_dir(repository().join("backends/examples"));
    let examples = examples.run().await.success();
    assert!(examples.contains("backend.proto"));
    for file in examples.lines() {
        let path = format!("templates/{file}");
        assert!(packaged.lines().any(|line| line == path), "{path}");
    }
}
