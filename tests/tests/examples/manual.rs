//! The examples of docs/backends.md.

use std::fs;

use admission_gateway_tests::{Backend, Gateway, Reply, examples, fixture};
use regex::Regex;

use super::example::Project;

const PAGE: &str = "docs/backends.md";

#[tokio::test]
async fn the_manuals_reply_and_configuration_work_together() {
    let backend = Backend::http(|_| Reply::raw(200, examples(PAGE, "json").remove(0))).await;
    let config = examples("docs/backends.md#views-and-caching", "yaml")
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

#[tokio::test]
#[ignore = "needs python3"]
async fn the_policy_authors_page_works_from_top_to_bottom() {
    let (files, sessions) = (examples(PAGE, "yaml"), examples(PAGE, "console"));
    let project = Project::init("python").await;
    let start = project.commands(0).concat();
    let shown = format!("admission-gateway init python images\ncd images\n{start}\n");
    assert_eq!(examples(PAGE, "sh"), [shown]);
    let write = |name, text: &str| fs::write(project.path().join(name), text).unwrap();
    let assert_session = async |number: usize, status| {
        let (command, shown) = sessions[number][2..].split_once('\n').unwrap();
        let output = project.run(command).await;
        let measured = Regex::new(r"slowest: [^)]+").unwrap();
        let [printed, shown] = [&*output.stdout, shown].map(|text| measured.replace(text, ""));
        assert_eq!((printed, output.status), (shown, status));
    };
    let server = project.serve().await;
    assert_session(0, 0).await;
    write("team.test.yaml", &files[0]);
    assert_session(1, 1).await;
    assert_session(2, 0).await;

    drop(server);
    let files = examples("docs/reference/formats.md#test-cases", "yaml");
    write("gateway.yaml", &files[0]);
    write("stubs.yaml", &files[1]);
    let test = "admission-gateway test --config gateway.yaml stubs.yaml";
    assert!(project.run(test).await.success().contains("2 passed"));
}
