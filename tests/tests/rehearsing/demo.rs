use std::path::Path;

use admission_gateway_tests::{Client, Program, Signal, cli, eventually};

use super::support::{LOG, assert_has, records};

#[tokio::test]
async fn once_shows_each_kind_of_verdict_and_leaves_nothing_behind() {
    let empty = tempfile::tempdir().unwrap();
    let demo = cli(["demo", "--once"]).current_dir(&empty);
    let output = demo.env("TMPDIR", empty.path()).run().await;
    assert_eq!(output.stderr, "");
    let shown = output.success();
    let verdicts = [
        "pod/web created\n# patched: /spec/automountServiceAccountToken = false",
        "Warning: limits would deny this request",
        "images: busybox:latest is not pinned to a version (owner: platform); security: container shell is privileged",
        "images: Pod template: redis is not pinned to a version",
    ];
    assert_has(&shown, &verdicts);
    assert!(!shown.contains('\x1b'), "colour in a pipe");
    assert_eq!(empty.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
#[ignore = "needs curl"]
async fn the_commands_that_it_suggests_work() {
    let mut demo = cli(["demo"]).spawn();
    eventually("the demo", async || demo.stdout().contains("Ctrl-C")).await;
    let shown = demo.stdout();
    let after = |start| shown.lines().find_map(|l| l.strip_prefix(start)).unwrap();
    let directory = Path::new(after("  cd "));
    let recorded = format!("{:?}", records(&directory.join(LOG), 32).await);
    assert_has(
        &recorded,
        &["hit", "patched", "denied", "would_deny", "Audit"],
    );

    let commands = shown.lines().skip_while(|line| !line.starts_with("  cd "));
    let commands: Vec<_> = commands.skip(1).take_while(|l| !l.is_empty()).collect();
    let expected = [
        (1, "4 requests: 2 denied"),
        (1, "Newly denied by limits"),
        (0, "shop Deployment/search (Pod)"),
        (0, "images passed"),
        (0, r#""allowed":false"#),
    ];
    assert_eq!(commands.len(), expected.len());
    for (command, (status, text)) in commands.into_iter().zip(expected) {
        let shell = Program::new("sh").args(["-c", command]);
        let output = shell.current_dir(directory).run().await;
        assert_eq!(output.status, status, "{output:#?}");
        assert_has(&output.stdout, &[text]);
    }
    let page = Client::plain(after("Status page: ").trim_end_matches('/'));
    assert_eq!(page.get("/").await.unwrap().status, 200);
    let data = async |name| {
        page.get(&format!("/status/{name}.json"))
            .await
            .unwrap()
            .body
    };
    assert_has(&data("configuration").await, &[r#""owner":"platform""#]);
    let parts = [
        r#""exception":"legacy-ledger""#,
        r#""result":"verdict""#,
        r#""workload":"Deployment/search""#,
        "It refused a valid name",
        r#""template":true"#,
        r#""dryRun":true"#,
        r#""objections":{"kept":[{"#,
    ];
    assert_has(&data("activity").await, &parts);

    demo.signal(Signal::INT);
    demo.wait().await.success();
    assert!(!directory.exists());
}
