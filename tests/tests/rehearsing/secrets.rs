//! What backends say about Secrets, in the decision log and from the commands.

use admission_gateway_tests::{
    Backend, Call, Gateway, Reply, eventually, fixture, merged, route_all, showing_secrets,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::support::{LOG, Workdir, assert_has, log_of, recording, records};

const WITHHELD: &str = "[withheld: it may quote a Secret]";

fn secret(value: &str) -> Value {
    let data = json!({"password": BASE64_STANDARD.encode(value)});
    let request = json!({"request": {"object": {"data": data}}});
    merged(fixture("secret-create"), request)
}

/// A part of the value, which no search for the whole could find.
fn quote(call: &Call) -> String {
    let data = call.object()["data"]["password"].as_str().unwrap_or("");
    let value = String::from_utf8(BASE64_STANDARD.decode(data).unwrap()).unwrap();
    format!("starts with {value:.6}...")
}

async fn quoting_backends() -> ([Backend; 3], Value) {
    let validator = Backend::http(|call| {
        let text = quote(call);
        Reply::deny(&text).warn(&text).annotate(&text, &text)
    })
    .await;
    let mutator = Backend::http(|call| {
        let labels = json!({quote(call): "x"});
        Reply::allow().patch(json!([{"op": "add", "path": "/metadata/labels", "value": labels}]))
    })
    .await;
    let broken = Backend::http(|call| {
        Reply::allow().patch(json!([{"op": "remove", "path": format!("/{}", quote(call))}]))
    })
    .await;
    let config = recording(json!({
        "backends": [
            validator.config("validator"),
            mutator.config_with("mutator", json!({"mutating": true})),
            broken.config_with("broken", json!({"mutating": true, "failurePolicy": "Ignore"})),
        ],
        "routes": [route_all(&["validator", "mutator", "broken"])],
    }));
    ([validator, mutator, broken], showing_secrets(config))
}

#[tokio::test]
async fn a_part_of_a_value_reaches_the_client_but_no_record_page_or_log() {
    let (_backends, config) = quoting_backends().await;
    let (gateway, review) = (Gateway::start(config).await, secret("MARKER and the rest"));
    let patch = gateway.mutate(&review).await.patch().unwrap();
    assert_has(&patch.to_string(), &["MARKER"]);
    assert_has(gateway.validate(&review).await.message(), &["MARKER"]);
    let log = log_of(&gateway, 2).await;
    let page = gateway.admin("/status/activity.json").await.body;
    let is_logged = |line| gateway.logs().contains(line);
    eventually("both lines", async || {
        is_logged("a backend objected") && is_logged("a call failed")
    })
    .await;
    for text in [log, page, gateway.logs()] {
        assert_has(&text, &[WITHHELD]);
        assert!(!text.contains("MARKER"), "{text}");
    }
}

#[tokio::test]
async fn commands_print_it_only_with_show_secrets() {
    let (_backends, config) = quoting_backends().await;
    let workdir =
        Workdir::new(config).with("secret.json", secret("MARKER and the rest").to_string());
    for command in [
        "review secret.json --explain",
        "review secret.json -o json",
        "test-backend broken secret.json",
    ] {
        let hidden = workdir.command(command).run().await.stdout;
        assert_has(&hidden, &[WITHHELD]);
        assert!(!hidden.contains("MARKER"), "{hidden}");
        let shown = workdir.command(command).arg("--show-secrets").run().await;
        assert_has(&shown.stdout, &["starts with MARKER"]);
        assert!(!shown.stdout.contains("withheld"), "{shown:?}");
    }
}

#[tokio::test]
async fn the_words_of_a_backend_that_was_not_sent_the_values_are_kept() {
    let backend = Backend::http(|_| Reply::deny("it has no owner")).await;
    let views = [
        ("redacted", json!({"redactSecrets": true})),
        (
            "labels",
            json!({"only": ["/object/metadata/labels"], "redactSecrets": false}),
        ),
        (
            "annotations",
            json!({"omit": ["/object/data"], "redactSecrets": false}),
        ),
    ];
    let gateway = Gateway::start(recording(json!({
        "backends": views.map(|(name, view)| backend.config_with(name, json!({"view": view}))),
        "routes": [route_all(&["redacted", "labels", "annotations"])],
    })))
    .await;
    gateway.validate(&secret("value")).await;
    let record = records(&gateway.path(LOG), 1).await.remove(0);
    let calls = record["calls"].as_array().unwrap().iter();
    let messages: Vec<_> = calls.map(|call| &call["message"]).collect();
    assert_eq!(messages, ["it has no owner", "it has no owner", WITHHELD]);
}

#[tokio::test]
async fn only_the_texts_and_patches_that_quote_user_extra_are_withheld() {
    let backend = Backend::http(|call| {
        let token = &call.request()["userInfo"]["extra"]["token"][0];
        let patch = json!([{"op": "add", "path": "/spec/hostname", "value": token}]);
        let reply = Reply::allow().patch(patch).warn("no team");
        reply.warn(format!("by {token}"))
    })
    .await;
    let gateway = Gateway::start(recording(json!({
        "backends": [backend.config_with("policy", json!({"mutating": true}))],
        "routes": [route_all(&["policy"])],
    })))
    .await;
    let extra = json!({"request": {"userInfo": {"extra": {"token": ["MARKER-extra"]}}}});
    gateway.mutate(&merged(fixture("pod-create"), extra)).await;
    let log = log_of(&gateway, 1).await;
    for text in [log, gateway.admin("/status/activity.json").await.body] {
        assert_has(&text, &["no team", "it may quote userInfo.extra"]);
        assert!(!text.contains("MARKER"), "{text}");
    }
}

#[tokio::test]
async fn a_secret_whose_annotation_nests_json_in_strings_costs_little_memory() {
    let backend = Backend::http(|_| Reply::allow().warn("careful")).await;
    let gateway = Gateway::start(recording(json!({
        "backends": [backend.config_with("policy", json!({"mutating": true}))],
        "routes": [route_all(&["policy"])],
    })))
    .await;
    let nested = (0..320).fold(String::new(), |inner, _| {
        let escaped = inner.replace('\\', r"\u005c").replace('"', r"\u0022");
        format!(r#"{{"data":"{escaped}"}}"#)
    });
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": nested});
    let request = json!({"request": {"object": {"metadata": {"annotations": annotations}}}});
    let verdict = gateway.mutate(&merged(secret("value"), request)).await;
    assert_eq!(verdict.warnings(), ["careful"]);
    log_of(&gateway, 1).await;
    let peak = gateway.process().peak_memory() >> 20;
    println!("peak: {peak} MiB");
    assert!(peak < 150, "{peak} MiB");
}
