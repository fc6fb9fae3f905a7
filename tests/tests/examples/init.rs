//! From an empty folder to a tested backend, for every language and transport.

use std::fs;

use admission_gateway_tests::{Cluster, Program, cli, repository};

use super::example::{Example, Project};
use super::policies;

/// A file with a policy, and an edit that breaks the validator in it.
type Break = (&'static str, &'static str, &'static str);

const PYTHON: Break = ("policy.py", r#""registry.example.com/""#, r#""""#);
const TYPESCRIPT: Break = ("policy.ts", r#"=== "DELETE""#, r#"=== "CREATE""#);
const GO: Break = ("policy.go", "case !slices", "case slices");
const RUST: Break = ("src/policy.rs", "= 20;", "= 200;");

async fn validator_and_mutator(arguments: &str, edit: Break, policy: impl AsyncFn(&Example)) {
    write_test_and_break(arguments, edit, policy).await;
    let (mutating, edit) = (
        format!("{arguments} --mutating"),
        (edit.0, "RuntimeDefault", "Unconfined"),
    );
    write_test_and_break(&mutating, edit, policies::adds_a_seccomp_profile_once).await;
}

async fn write_test_and_break(arguments: &str, edit: Break, policy: impl AsyncFn(&Example)) {
    let project = Project::init(arguments).await;
    let [test, test_backend] = &project.commands(1)[..] else {
        panic!("the README has other commands");
    };
    let server = project.serve().await;
    project.run(test).await.success();
    project.run(test_backend).await.success();
    policy(&Example::of(&project).await).await;

    drop(server);
    let stopped = project.run(test).await;
    assert_eq!(stopped.status, 2, "{stopped:#?}");
    assert!(stopped.stdout.contains("the connection failed"));

    project.replace(edit.0, edit.1, edit.2);
    let _server = project.serve_again().await;
    let broken = project.run(test).await;
    assert_eq!(broken.status, 1, "{broken:#?}");
}

#[tokio::test]
#[ignore = "needs python3"]
async fn python_over_http() {
    validator_and_mutator("python", PYTHON, policies::admits_images_from_one_registry).await;
}

#[tokio::test]
#[ignore = "needs python3"]
async fn python_over_grpc() {
    let policy = policies::admits_images_from_one_registry;
    validator_and_mutator("python --grpc", PYTHON, policy).await;
}

#[tokio::test]
#[ignore = "needs node"]
async fn typescript_over_http() {
    let policy = policies::protects_labelled_objects_from_deletion;
    validator_and_mutator("typescript", TYPESCRIPT, policy).await;
}

#[tokio::test]
#[ignore = "needs node, npm"]
async fn typescript_over_grpc() {
    let policy = policies::protects_labelled_objects_from_deletion;
    validator_and_mutator("typescript --grpc", TYPESCRIPT, policy).await;
}

#[tokio::test]
#[ignore = "needs go"]
async fn go_over_http() {
    validator_and_mutator("go", GO, policies::lets_only_the_on_call_group_into_pods).await;
}

#[tokio::test]
#[ignore = "needs cargo"]
async fn rust_over_http() {
    validator_and_mutator("rust", RUST, policies::caps_replicas).await;
}

#[tokio::test]
#[ignore = "needs cargo"]
async fn rust_over_grpc() {
    validator_and_mutator("rust --grpc", RUST, policies::caps_replicas).await;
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
