//! The examples and links of the README and the reference pages.

use admission_gateway_tests::{
    Backend, Cluster, Gateway, Reply, after_hash, cli, examples, merged, read, repository,
};
use regex::Regex;
use serde_json::json;

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn kubectl_prints_what_the_page_on_concepts_shows() {
    let images = Backend::http(|_| {
        Reply::deny("nginx is not from registry.example.com")
            .warn("nginx is not pinned to a version")
    });
    let (images, limits) = (
        images.await,
        Backend::grpc(|_| Reply::deny("web has no memory limit")).await,
    );
    let config = examples("docs/concepts.md", "yaml")[0]
        .replace("http://images.policy.svc", &images.url())
        .replace("http://limits.policy.svc:9000", &limits.url());
    let (cluster, gateway) = (Cluster::start().await, Gateway::start(config).await);
    cluster.register(&gateway).await;

    let session = &examples("docs/concepts.md", "console")[0];
    let (command, shown) = session
        .strip_prefix("$ kubectl ")
        .unwrap()
        .split_once('\n')
        .unwrap();
    let printed = cluster.kubectl(command.split(' ')).run().await.stderr;
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(words(&printed), words(shown));
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn scan_prints_what_the_readme_shows() {
    let cluster = Cluster::start().await;
    cluster.create_namespace("logging").await;
    cluster.apply(read("deploy/examples/agent.yaml")).await;
    // This cluster has no controllers to make the Pod.
    let (api, path) = (
        cluster.api(),
        "/apis/apps/v1/namespaces/logging/daemonsets/agent",
    );
    let agent = api.get(path).await.success();
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": agent["metadata"]["uid"], "controller": true});
    let metadata = json!({"metadata": {"generateName": "agent-", "ownerReferences": [owner]}});
    let pod = merged(agent["spec"]["template"].clone(), metadata);
    api.post("/api/v1/namespaces/logging/pods", &pod)
        .await
        .success();
    let session = &examples("README.md", "console")[1];
    let (command, shown) = session.split_once('\n').unwrap();
    let scan = cli(command.split(' ').skip(2)).env("KUBECONFIG", cluster.kubeconfig());
    let output = scan.current_dir(repository()).run().await;
    assert_eq!((&*output.stdout, &*output.stderr), (shown, ""));
}

#[tokio::test]
async fn the_configuration_pages_examples_check_as_it_says() {
    let directory = tempfile::tempdir().unwrap();
    let check = async |config: &str| {
        std::fs::write(directory.path().join("gateway.yaml"), config).unwrap();
        let command = cli(["check", "--strict", "--config", "gateway.yaml"]);
        command.current_dir(directory.path()).run().await
    };
    let example = &examples("docs/concepts.md", "yaml")[0];
    check(example).await.success();
    let mistyped = example
        .replace("exempt:", "exemt:")
        .replace("[pods,", "[Pod,");
    let session = &examples("docs/reference/configuration.md", "console")[0];
    assert_eq!(
        check(&mistyped).await.stdout,
        session.split_once('\n').unwrap().1
    );
}

#[tokio::test]
async fn the_configurations_that_readers_copy_have_no_hazard_once_enforced() {
    for page in [
        "docs/backends.md",
        "docs/concepts.md",
        "docs/policies.md#pod-security",
        "docs/policies.md#your-own-cel",
        "docs/reference/formats.md",
        "docs/rollout.md",
        "docs/rollout.md#exceptions",
    ] {
        let mut blocks = examples(page, "yaml").into_iter();
        let config = blocks.find(|block| block.contains("\nroutes:")).unwrap();
        let check = cli(["check", "--strict", "--config", "-"]);
        let enforced = config.replace("action: Warn", "action: Deny");
        let output = check.stdin(enforced).run().await;
        assert_eq!(after_hash(&output.stdout), "- is valid\n", "{page}");
    }
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let folders = ["docs", "docs/reference", "docs/contributing"];
    let names = folders.into_iter().flat_map(|folder| {
        let entries = repository().join(folder).read_dir().unwrap();
        entries.map(move |entry| format!("{folder}/{}", entry.unwrap().file_name().display()))
    });
    let pages = names.filter(|name| name.ends_with(".md"));
    for page in pages.chain(["SECURITY.md", "CHANGELOG.md", "README.md"].map(String::from)) {
        assert!(
            page == "README.md" || read("README.md").contains(&page),
            "{page} is not listed"
        );
        let path = repository().join(&page);
        for found in link.captures_iter(&read(&page)) {
            let target = if found[1].is_empty() {
                path.clone()
            } else {
                path.with_file_name(&found[1])
            };
            assert!(target.exists(), "{page}: {}", &found[0]);
            if let Some(anchor) = found.get(2) {
                let section = read(&format!("{}#{}", target.display(), anchor.as_str()));
                assert!(!section.trim().is_empty(), "{page}: {}", &found[0]);
            }
        }
    }
}
