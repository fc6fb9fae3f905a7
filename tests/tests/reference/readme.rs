//! The examples and links of the README and the reference pages.

use admission_gateway_tests::{
    Backend, Cluster, Gateway, Reply, after_hash, cli, examples, read, repository,
};
use regex::Regex;

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn kubectl_prints_what_the_readme_shows() {
    let images = Backend::http(|_| {
        Reply::deny("nginx is not from registry.example.com")
            .warn("nginx is not pinned to a version")
    });
    let (images, limits) = (
        images.await,
        Backend::grpc(|_| Reply::deny("web has no memory limit")).await,
    );
    let config = examples("README.md", "yaml")[0]
        .replace("http://images.policy.svc", &images.url())
        .replace("http://limits.policy.svc:9000", &limits.url());
    let (cluster, gateway) = (Cluster::start().await, Gateway::start(config).await);
    cluster.register(&gateway).await;

    let session = &examples("README.md", "console")[0];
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
async fn the_configuration_pages_examples_check_as_it_says() {
    let directory = tempfile::tempdir().unwrap();
    let check = async |config: &str| {
        std::fs::write(directory.path().join("gateway.yaml"), config).unwrap();
        let command = cli(["check", "--strict", "--config", "gateway.yaml"]);
        command.current_dir(directory.path()).run().await
    };
    let example = &examples("docs/configuration.md", "yaml")[0];
    check(example).await.success();
    let mistyped = example
        .replace("timeout:", "timeuot:")
        .replace("[pods,", "[Pod,");
    let session = &examples("docs/configuration.md", "console")[0];
    assert_eq!(
        check(&mistyped).await.stdout,
        session.split_once('\n').unwrap().1
    );
}

#[tokio::test]
async fn the_configurations_that_readers_copy_have_no_hazard_once_enforced() {
    let pages = [
        "backends",
        "cel",
        "exceptions",
        "pod-security",
        "rollout",
        "writing-policies",
    ];
    let pages = pages.map(|name| format!("docs/{name}.md"));
    for page in pages.iter().map(String::as_str).chain(["README.md"]) {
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
    let names = repository().join("docs").read_dir().unwrap();
    let names = names.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    for page in names
        .filter(|name| name.ends_with(".md"))
        .chain(["README.md".into()])
    {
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
            let Some(anchor) = found.get(2) else { continue };
            let text = std::fs::read_to_string(target).unwrap().to_lowercase();
            let headings = text.lines().filter(|line| line.starts_with('#'));
            let mut anchors = headings.map(|line| {
                let title = line.trim_start_matches(['#', ' ']).replace(' ', "-");
                title.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
            });
            assert!(
                anchors.any(|a| a == anchor.as_str()),
                "{page}: {}",
                &found[0]
            );
        }
    }
}
