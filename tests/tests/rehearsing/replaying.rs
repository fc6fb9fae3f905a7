use admission_gateway_tests::{Backend, Gateway, Output, Reply, fixture, merged, read};
use serde_json::{Value, json};

use super::support::{Workdir, adds_team, assert_has, owners, route};

/// Backends that answer as those did when the frozen log was recorded.
struct Policies {
    defaults: Backend,
    owners: Backend,
    advice: Backend,
}

impl Policies {
    async fn start() -> Self {
        Self {
            defaults: Backend::http(adds_team("platform")).await,
            owners: Backend::grpc(owners).await,
            advice: Backend::http(|call| match call.request()["namespace"].as_str() {
                Some("shop") => Reply::deny("the shop is frozen"),
                _ => Reply::allow(),
            })
            .await,
        }
    }

    /// With routes to `defaults`, `owners` and `advice`, each under this action or left out.
    fn config(&self, actions: [&str; 3]) -> Value {
        let routes = ["defaults", "owners", "advice"].into_iter().zip(actions);
        let routes = routes.filter(|(_, action)| !action.is_empty());
        let routes = routes.map(|(name, action)| route(name, json!({"action": action})));
        json!({
            "backends": [
                self.defaults.config_with("defaults", json!({"mutating": true})),
                self.owners.config("owners"),
                self.advice.config("advice"),
            ],
            "routes": routes.collect::<Vec<_>>(),
        })
    }
}

const AS_RECORDED: [&str; 3] = ["Deny", "Deny", "Warn"];

/// Recorded from a real API server: Deployments web and cart in shop and report in billing, of
/// which cart has a team, and a Secret. Each left three records.
fn frozen_log() -> String {
    read("tests/fixtures/compat/decisions-v1.jsonl")
}

async fn replay(config: &Value, log: impl AsRef<[u8]>) -> Output {
    let workdir = Workdir::new(config);
    workdir.command("replay -o json -").stdin(log).run().await
}

/// Each as `change backend namespace/name`.
fn changes(output: &Output) -> Vec<String> {
    let mut changes = Vec::new();
    for group in output.json()["changes"].as_array().unwrap() {
        for request in group["requests"].as_array().unwrap() {
            let (change, backend) = (&group["change"], &group["backend"]);
            let line = format!(
                "{change} {backend} {}/{}",
                group["namespace"], request["name"]
            );
            changes.push(line.replace('"', ""));
        }
    }
    changes
}

#[tokio::test]
async fn the_frozen_log_replays_unchanged_as_dry_runs() {
    let policies = Policies::start().await;
    let output = replay(&policies.config(AS_RECORDED), frozen_log()).await;
    let counts = [
        "records",
        "redacted",
        "replayed",
        "changed",
        "partlyCompared",
    ];
    assert_eq!(
        counts.map(|key| output.json()["summary"][key].clone()),
        [12, 3, 3, 0, 0]
    );
    assert_eq!(output.status, 0);
    let calls = policies.advice.calls();
    assert_eq!(calls.len(), 3);
    assert!(calls.iter().all(|call| call.request()["dryRun"] == true));
}

#[tokio::test]
async fn each_change_is_reported_once_under_the_backend_that_makes_it() {
    let policies = Policies::start().await;
    let cases: [([&str; 3], &[&str]); 4] = [
        (
            ["Deny", "Deny", "Deny"],
            &[
                "newly_denied advice shop/web",
                "newly_denied advice shop/cart",
            ],
        ),
        (
            ["Deny", "Deny", ""],
            &[
                "no_longer_warned advice shop/web",
                "no_longer_warned advice shop/cart",
            ],
        ),
        // Without the mutator, the validator no longer sees the label that it added.
        (
            ["", "Deny", "Warn"],
            &[
                "newly_denied owners billing/report",
                "newly_denied owners shop/web",
            ],
        ),
        (
            ["", "Audit", "Warn"],
            &[
                "patched_differently defaults billing/report",
                "patched_differently defaults shop/web",
                "newly_flagged owners billing/report",
                "newly_flagged owners shop/web",
            ],
        ),
    ];
    for (actions, expected) in cases {
        let output = replay(&policies.config(actions), frozen_log()).await;
        assert_eq!(changes(&output), expected, "{actions:?}");
        assert_eq!(
            (output.status, &output.json()["summary"]["changed"]),
            (1, &json!(2))
        );
    }
}

#[tokio::test]
async fn logs_of_several_replicas_are_joined_and_one_alone_shows_no_phantom() {
    let policies = Policies::start().await;
    let (log, mut workdir) = (frozen_log(), Workdir::new(policies.config(AS_RECORDED)));
    for replica in 0..3 {
        let lines: String = log.split_inclusive('\n').skip(replica).step_by(3).collect();
        workdir = workdir.with(&replica.to_string(), lines);
    }
    for (logs, partial) in [("2 0 1", 0), ("0", 3), ("1", 3), ("2", 3)] {
        let report = workdir
            .command(&format!("replay -o json {logs}"))
            .run()
            .await
            .json();
        let counts = ["replayed", "changed", "partlyCompared"].map(|key| &report["summary"][key]);
        assert_eq!(counts, [3, 0, partial], "{logs}");
    }
}

async fn record(config: Value, reviews: &[Value]) -> String {
    let gateway = Gateway::start(super::support::recording(config)).await;
    for review in reviews {
        gateway.validate(review).await;
    }
    super::support::log_of(&gateway, reviews.len()).await
}

#[tokio::test]
async fn a_new_mutator_runs_before_the_validators_and_repeated_requests_each_count() {
    let policies = Policies::start().await;
    let extra = json!({"request": {"userInfo": {"extra": {"credential": ["JTI=4711"]}}}});
    let review = merged(fixture("deployment-create"), extra);
    let log = record(policies.config(["", "Deny", ""]), &[review.clone(), review]).await;
    let output = replay(&policies.config(["Deny", "Deny", ""]), &log).await;
    assert_eq!(changes(&output), ["newly_allowed owners shop/web"; 2]);
    let output = replay(&policies.config(["", "Warn", ""]), &log).await;
    assert_eq!(changes(&output)[2..], ["newly_warned owners shop/web"; 2]);
}

#[tokio::test]
async fn an_outage_then_or_now_is_not_a_change() {
    let mut policies = Policies::start().await;
    let config = policies.config(["", "", "Deny"]);
    let review = merged(
        fixture("pod-create"),
        json!({"request": {"namespace": "billing"}}),
    );
    let healthy = record(config.clone(), std::slice::from_ref(&review)).await;
    policies.advice.stop().await;
    let output = replay(&config, healthy).await;
    assert_eq!((output.status, changes(&output).len()), (2, 1));
    assert_has(&changes(&output)[0], &["undecided advice"]);

    let failing = record(config.clone(), &[review]).await;
    policies.advice.restart().await;
    assert_eq!(replay(&config, failing).await.status, 0);
}

#[tokio::test]
async fn a_new_namespace_selector_needs_labels_from_the_log_or_a_file() {
    let policies = Policies::start().await;
    let mut config = policies.config(["Deny", "Deny", "Deny"]);
    config["routes"][2]["match"]["namespaceSelector"] = json!({"matchLabels": {"env": "prod"}});
    let unknown = replay(&config, frozen_log()).await;
    assert_eq!(
        (unknown.status, &unknown.json()["summary"]["undecided"]),
        (2, &json!(3))
    );

    let denied = [
        "newly_denied advice shop/web",
        "newly_denied advice shop/cart",
    ];
    let labelled = frozen_log().replace(
        r#","review":"#,
        r#","namespaceLabels":{"env":"prod"},"review":"#,
    );
    assert_eq!(changes(&replay(&config, labelled).await), denied);

    let namespaces = ["shop", "billing"].map(|name| {
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"env": "prod"}}})
    });
    let workdir = Workdir::new(config).with("all.json", json!(namespaces).to_string());
    let command = workdir.command("replay -o json --namespaces all.json -");
    assert_eq!(changes(&command.stdin(frozen_log()).run().await), denied);
}

#[tokio::test]
async fn damage_and_the_way_a_log_was_saved_lose_no_whole_record() {
    let policies = Policies::start().await;
    let config = policies.config(AS_RECORDED);
    let log = frozen_log();
    let untidy =
        format!("\u{FEFF}{log}\n{{\"level\":\"INFO\"}}\n{}", &log[..200]).replace('\n', "\r\n");
    let utf16: Vec<u8> = untidy.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [untidy.as_bytes(), &utf16] {
        let output = replay(&config, bytes).await;
        assert_eq!(
            (output.status, &output.json()["summary"]["replayed"]),
            (0, &json!(3))
        );
        assert_eq!(
            output.stderr,
            "note: skipped -:15: the line is torn: it ends in the middle\n"
        );
    }
}

#[tokio::test]
async fn a_log_that_can_tell_nothing_is_an_error() {
    let policies = Policies::start().await;
    let config = policies.config(AS_RECORDED);
    for (log, cause) in [
        (String::new(), "holds no decisions"),
        (
            frozen_log().replace(r#""review":"#, r#""other":"#),
            "requests: true",
        ),
        (
            frozen_log().replace(r#""version":1,"#, r#""version":2,"#),
            "-:1: the record is of version 2",
        ),
    ] {
        let output = replay(&config, log).await;
        assert_eq!(output.status, 2);
        assert_has(&output.stderr, &[cause]);
    }
}

#[tokio::test]
async fn randomly_damaged_records_are_each_replayed_or_counted() {
    let policies = Policies::start().await;
    let config = policies.config(["", "Deny", ""]);
    let (log, mut random) = (frozen_log(), fastrand::Rng::with_seed(6));
    let mut damaged = Vec::new();
    for line in log.lines().cycle().take(300) {
        let mut line = line.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            // Past the version, since another one ends the replay.
            let at = random.usize(13..line.len());
            line[at] = random.choice(*b"{}[]\",:0-\\ x\xff").unwrap();
        }
        damaged.extend(line.into_iter().chain(*b"\n"));
    }
    let report = replay(&config, damaged).await.json();
    let counts = [
        &report["summary"]["records"],
        &report["damage"]["unreadableLines"],
    ];
    let [read, unreadable] = counts.map(|count| count.as_u64().unwrap());
    assert!(
        read > 0 && unreadable > 0 && policies.owners.count() > 0,
        "{report:#}"
    );
    assert_eq!(read + unreadable, 300);
}
