use std::fs;
use std::os::unix::fs::PermissionsExt;

use admission_gateway_tests::{
    Backend, Call, Gateway, Program, Relay, Reply, Scrape, Signal, eventually, fixture, merged,
    route_all, showing_secrets,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::support::{LOG, Workdir, assert_has, log_of, recording, records};

fn config(backend: &Backend, log: Value) -> Value {
    let routes = [route_all(&["policy"])];
    recording(json!({"backends": [backend.config("policy")], "routes": routes, "decisionLog": log}))
}

fn numbered(number: usize) -> Value {
    merged(
        fixture("pod-create"),
        json!({"request": {"uid": number.to_string()}}),
    )
}

fn quotes_everything(call: &Call) -> String {
    let data = call.object()["data"]["password"].as_str().unwrap();
    let decoded = String::from_utf8(BASE64_STANDARD.decode(data).unwrap()).unwrap();
    format!("saw {decoded} in {}", call.request())
}

#[tokio::test]
async fn no_secret_value_or_user_extra_is_recorded_even_when_backends_quote_them() {
    let validator = Backend::http(|call| {
        let text = quotes_everything(call);
        Reply::deny(&text).warn(&text).annotate("seen", &text)
    })
    .await;
    let added = BASE64_STANDARD.encode("MARKER-added");
    let patch = json!([{"op": "add", "path": "/data/added", "value": added}]);
    let mutator =
        Backend::grpc(move |_| Reply::allow().patch(patch.clone()).warn("MARKER-added")).await;
    let config = recording(json!({
        "backends": [validator.config("policy"), mutator.config_with("adder", json!({"mutating": true}))],
        "routes": [route_all(&["policy", "adder"])],
    }));
    let config = showing_secrets(config);
    let gateway = Gateway::start(config.clone()).await;
    let secret = |value: &str| {
        let applied = json!({"stringData": {"password": "MARKER-applied"}}).to_string();
        let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": applied});
        json!({"metadata": {"annotations": annotations}, "data": {"password": BASE64_STANDARD.encode(value)}})
    };
    let request = json!({
        "operation": "UPDATE",
        "object": secret("MARKER-new"),
        "oldObject": secret("MARKER-old"),
        "userInfo": {"extra": {"token": ["MARKER-extra"]}},
    });
    let review = merged(fixture("secret-create"), json!({"request": request}));
    assert!(gateway.mutate(&review).await.patch().is_some());
    assert_has(gateway.validate(&review).await.message(), &["MARKER-new"]);

    let log = log_of(&gateway, 2).await;
    let workdir = Workdir::new(config);
    let mut texts = vec![log.clone()];
    for command in ["review --explain", "review -o json"] {
        texts.push(
            workdir
                .command(command)
                .stdin(review.to_string())
                .run()
                .await
                .stdout,
        );
    }
    for text in texts {
        assert_has(&text, &["[withheld: it may quote a Secret]"]);
        assert!(!text.contains("MARKER"), "{text}");
        assert!(!text.contains(&BASE64_STANDARD.encode("MARKER")), "{text}");
    }
    let replayed = workdir.command("replay -").stdin(log).run().await.success();
    assert_has(&replayed, &["2 records not replayable (redacted)"]);
}

#[tokio::test]
async fn a_value_that_one_mutator_adds_is_not_recorded_when_the_next_denies_it() {
    let added = BASE64_STANDARD.encode("MARKER-added");
    let patch = json!([{"op": "add", "path": "/data/password", "value": added}]);
    let adder = Backend::http(move |_| Reply::allow().patch(patch.clone())).await;
    let denier = Backend::http(|call| Reply::deny(quotes_everything(call))).await;
    let mutating = json!({"mutating": true});
    let gateway = Gateway::start(showing_secrets(recording(json!({
        "backends": [adder.config_with("adder", mutating.clone()), denier.config_with("denier", mutating)],
        "routes": [route_all(&["adder", "denier"])],
    }))))
    .await;
    let verdict = gateway.mutate(&fixture("secret-create")).await;
    assert_has(verdict.message(), &["saw MARKER-added"]);
    let log = log_of(&gateway, 1).await;
    for text in [log, gateway.admin("/status/activity.json").await.body] {
        assert_has(&text, &["[withheld: it may quote a Secret]"]);
        assert!(!text.contains("MARKER"), "{text}");
        assert!(!text.contains(&BASE64_STANDARD.encode("MARKER")), "{text}");
    }
}

#[tokio::test]
async fn an_audited_patch_to_a_large_object_is_recorded_and_not_applied() {
    let patch = json!([{"op": "add", "path": "/spec/hostname", "value": "web"}]);
    let backend = Backend::http(move |_| Reply::allow().patch(patch.clone())).await;
    let gateway = Gateway::start(recording(json!({
        "backends": [backend.config_with("policy", json!({"mutating": true}))],
        "routes": [merged(route_all(&["policy"]), json!({"action": "Audit"}))],
    })))
    .await;
    let padding = json!({"request": {"object": {"padding": "x".repeat(128 << 10)}}});
    let review = merged(fixture("pod-create"), padding);
    assert!(gateway.mutate(&review).await.patch().is_none());
    let recorded = records(&gateway.path(LOG), 1).await;
    assert_eq!(recorded[0]["calls"][0]["effect"], "would_patch");
}

#[tokio::test]
async fn the_file_is_private_and_rotates_without_losing_a_line() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let settings = json!({"maxBytes": "4Ki", "requests": false});
    let mut gateway = Gateway::start(config(&backend, settings)).await;
    for number in 0..40 {
        gateway.validate(&numbered(number)).await;
    }
    gateway.signal(Signal::TERM);
    gateway.wait().await.success();
    let [older, newer] =
        ["decisions.jsonl.1", LOG].map(|name| fs::read_to_string(gateway.path(name)).unwrap());
    assert!(
        older.len() + newer.find('\n').unwrap() >= 4096,
        "it rotated early"
    );
    let mut uids = Vec::new();
    for path in [gateway.path("decisions.jsonl.1"), gateway.path(LOG)] {
        let found = fs::metadata(&path).unwrap();
        assert_eq!(found.permissions().mode() & 0o777, 0o600);
        assert!(found.len() <= 4096);
        uids.extend(
            records(&path, 1)
                .await
                .into_iter()
                .map(|r| r["uid"].clone()),
        );
    }
    let last: Vec<_> = (40 - uids.len()..40)
        .map(|n| json!(n.to_string()))
        .collect();
    assert_eq!(uids, last);
}

#[tokio::test]
async fn a_torn_line_costs_no_other_and_a_pretty_review_stays_on_one_line() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let gateway = Gateway::builder(config(&backend, json!({})));
    let gateway = gateway.file(LOG, r#"{"version":1,"ti"#).start().await;
    gateway
        .post("/validate", format!("{:#}", numbered(7)))
        .await;
    assert_eq!(
        records(&gateway.path(LOG), 1).await[0]["review"],
        numbered(7)
    );
}

#[tokio::test]
async fn the_log_follows_reloads_and_a_deleted_file() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let gateway = Gateway::start(config(&backend, json!({"path": null}))).await;
    let until = async |what, done: &dyn Fn() -> bool| {
        eventually(what, async || {
            gateway.validate(&numbered(1)).await.allowed() && done()
        })
        .await;
    };
    gateway.write_config(config(&backend, json!({})));
    until("the file", &|| gateway.path(LOG).exists()).await;
    fs::remove_file(gateway.path(LOG)).unwrap();
    until("a new file", &|| gateway.path(LOG).exists()).await;
    gateway.write_config(config(&backend, json!({"path": "-"})));
    let printed = || gateway.process().stdout().starts_with(r#"{"version":1,"#);
    until("standard output", &printed).await;
}

#[tokio::test]
async fn a_pipe_that_nobody_reads_costs_no_request_and_drops_are_counted() {
    let directory = tempfile::tempdir().unwrap();
    let pipe = directory.path().join("pipe");
    Program::new("mkfifo").arg(&pipe).run().await.success();
    let backend = Backend::builder()
        .unrecorded()
        .start(|_| Reply::allow())
        .await;
    let gateway = Gateway::start(config(&backend, json!({"path": pipe}))).await;
    let padding = json!({"request": {"object": {"padding": "x".repeat(2 << 20)}}});
    let review = merged(fixture("pod-create"), padding);
    for _ in 0..20 {
        assert!(gateway.validate(&review).await.allowed());
    }
    let dropped = async || {
        let scrape = Scrape::after(&gateway, 20).await;
        scrape.sum("queue_dropped_total", &["decision_log", "full"])
    };
    eventually("the last drop", async || dropped().await >= 5.0).await;
    assert_eq!(dropped().await, 5.0);
}

/// A configuration that is kept shows by its backend's connection.
#[tokio::test]
async fn a_stuck_log_keeps_no_old_configuration_alive() {
    let directory = tempfile::tempdir().unwrap();
    let pipe = directory.path().join("pipe");
    Program::new("mkfifo").arg(&pipe).run().await.success();
    let backend = Backend::http(|_| Reply::allow()).await;
    let relay = Relay::to(&backend.url()).await;
    let direct = config(&backend, json!({"path": pipe}));
    let mut relayed = direct.clone();
    relayed["backends"][0]["http"]["url"] = format!("http://127.0.0.1:{}/", relay.port()).into();
    let gateway = Gateway::start(relayed).await;
    for number in 0..3 {
        assert!(gateway.validate(&numbered(number)).await.allowed());
    }
    assert!(relay.connections() > 0);
    gateway.write_config(direct);
    eventually("the connection to close", async || relay.connections() == 0).await;
    let scrape = Scrape::of(&gateway).await;
    assert_eq!(scrape.sum("queue_items", &["decision_log"]), 3.0);
}

#[tokio::test]
async fn a_log_that_cannot_be_opened_stops_the_start() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let config = config(&backend, json!({"path": "missing/log"}));
    let output = Gateway::builder(config).spawn().wait().await;
    assert_eq!(output.status, 2);
    assert_has(&output.stderr, &["decisionLog.path", "missing/log"]);
}
