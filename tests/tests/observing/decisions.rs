//! `decisions` in decision logs.

use admission_gateway_tests::{
    Gateway, Output, cli, eventually, examples, merged, read, repository,
};
use serde_json::{Value, json};

use super::questions::{denying, picky};
use super::setup::{pod, route};

/// A record of a Pod of the Deployment `web` that `images` denies, so many seconds into a minute long ago.
pub fn record(second: u32, changes: Value) -> String {
    let example: Value = examples("docs/reference/formats.md", "json")[0]
        .parse()
        .unwrap();
    let own =
        json!({"time": format!("2020-01-01T10:00:{second:02}Z"), "name": format!("web-{second}")});
    format!("{}\n", merged(merged(example, own), changes))
}

fn allowed(backend: &str, effect: &str, message: &str) -> Value {
    let call = json!({"backend": backend, "routes": ["trial"], "action": "Warn", "effect": effect, "cache": "off", "elapsedMs": 1, "message": message});
    json!({"allowed": true, "calls": [call]})
}

/// Whether `now` has every field that `then` has, with a value of the same type.
fn assert_keeps_fields(now: &Value, then: &Value, place: &str) {
    use std::mem::discriminant;
    assert_eq!(discriminant(now), discriminant(then), "{place}");
    for (key, then) in then.as_object().into_iter().flatten() {
        assert_keeps_fields(&now[key], then, &format!("{place}.{key}"));
    }
    for (index, then) in then.as_array().into_iter().flatten().enumerate() {
        assert_keeps_fields(&now[index], then, &format!("{place}[{index}]"));
    }
}

async fn search(log: &str, args: &str) -> Output {
    let command = cli(["decisions", "--log", "-"]).args(args.split_whitespace());
    command.stdin(log).run().await
}

async fn lines(log: &str, args: &str) -> Value {
    let found = search(log, &format!("{args} -o json")).await.json();
    let lines = found["decisions"].as_array().unwrap().iter();
    Value::from_iter(lines.map(|line| json!([line["namespace"], line["outcome"], line["count"]])))
}

#[tokio::test]
async fn the_manuals_example_is_what_a_stuck_deployment_looks_like() {
    let entry = |number: u8| json!({"entry": format!("/validate/0123456789ab/{number}")});
    let warning = || merged(allowed("limits", "would_deny", "no memory limit"), entry(1));
    let stuck = (0..14).flat_map(|second| [record(second, entry(0)), record(second, warning())]);
    let by_hand = json!({"namespace": "billing", "name": "report", "workload": null, "user": "ci", "dryRun": true});
    let log = String::from_iter(stuck) + &record(30, merged(by_hand, warning()));
    let session = &examples("docs/operating.md", "console")[0];
    let shown = session.split_once('\n').unwrap().1;
    assert_eq!(search(&log, "").await.success(), shown);

    let then = read("tests/fixtures/compat/decisions-output-v1.json");
    assert_keeps_fields(
        &search(&log, "-o json").await.json(),
        &then.parse().unwrap(),
        "",
    );
}

#[tokio::test]
async fn a_write_that_got_through_is_never_folded_into_a_refusal() {
    let log = [
        record(1, json!({})),
        record(1, allowed("limits", "would_deny", "no")),
        record(2, json!({"namespace": "shop2"})),
        record(3, allowed("limits", "allowed", "")),
        record(4, allowed("images", "failed_open", "timed out")),
        record(5, allowed("limits", "would_deny", "no")),
        record(
            6,
            merged(
                allowed("images", "failed_closed", "down"),
                json!({"allowed": false}),
            ),
        ),
    ]
    .concat();
    let (denied, failed) = (
        json!(["shop", "denied", 1]),
        json!(["shop", "failed_closed", 1]),
    );
    let others = [
        json!(["shop", "failed_open", 1]),
        json!(["shop", "would_deny", 2]),
    ];
    assert_eq!(
        lines(&log, "-n shop").await,
        json!([denied, others[0], others[1], failed])
    );
    assert_eq!(
        lines(&log, "-n shop --denied-by images").await,
        json!([denied, failed])
    );
    assert_eq!(lines(&log, "--denied-by trial").await, json!([failed]));
    assert_eq!(lines(&log, "--denied-by limits").await, json!([]));
    assert_eq!(lines(&log, "--all").await[2], json!(["shop", "allowed", 1]));
    assert_eq!(lines(&log, "--since 1h").await, json!([]));
}

#[tokio::test]
async fn damage_is_reported_and_text_stays_text() {
    let hostile = merged(
        allowed("limits", "would_deny", "a\n\u{1b}[2Jb"),
        json!({"user": "=1+1"}),
    );
    let log = record(1, hostile) + "{\"version\": 1, \"ti";
    let text = search(&log, "").await;
    assert!(
        text.status == 2 && text.stderr.contains("-:2: the line is torn"),
        "{text:?}"
    );
    assert!(text.stdout.contains(r"a\n\u{1b}[2Jb") && text.stdout.contains("some may be missing"));
    let csv = search(&log, "-o csv").await.stdout;
    assert!(
        csv.lines().count() == 2 && csv.contains(r#","'=1+1","#),
        "{csv}"
    );
}

#[tokio::test]
async fn a_short_history_is_reported() {
    let backend = picky().await;
    let gateway = Gateway::start(json!({
        "backends": [denying(&backend, "hard")],
        "routes": [route("strict", "hard", "Deny")],
        "decisionLog": {"path": "decisions.jsonl"},
    }))
    .await;
    for name in ["hard-1", "hard-2", "fine"] {
        gateway.validate(&pod(name)).await;
    }
    let recent =
        || cli(["decisions", "--since", "1h", "--log"]).arg(gateway.path("decisions.jsonl"));
    eventually("both retries", async || {
        recent()
            .run()
            .await
            .stdout
            .contains("2 decisions in 1 line")
    })
    .await;
    let short = recent().run().await;
    assert!(short.status == 0 && short.stderr.contains("the logs reach back only to"));
    let older = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&older, record(1, json!({}))).unwrap();
    let both = recent().arg(older.path()).args(["-o", "json"]).run().await;
    assert_eq!(both.json()["complete"], true);
}

#[tokio::test]
async fn a_released_log_can_be_searched() {
    let released = repository().join("tests/fixtures/compat/decisions-v1.jsonl");
    let output = cli(["decisions", "--log"]).arg(released).run().await;
    assert!(output.success().contains("would deny"));
}
