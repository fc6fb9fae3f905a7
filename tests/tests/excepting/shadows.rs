//! What a shadow is asked, what is made of its answer, and that it costs a write nothing.

use admission_gateway_tests::{
    Backend, Call, Gateway, Reply, Scrape, eventually, examples, fixture, merged, read, route_all,
    showing_secrets,
};
use serde_json::{Value, json};

use super::support::*;

const COMPARISONS: &str = "shadow_comparisons_total";

fn name(call: &Call) -> &str {
    call.request()["name"].as_str().unwrap()
}

/// `first` comes before `primary`, whose shadow is `next`.
fn config([first, primary, next]: [&Backend; 3], settings: Value) -> Value {
    json!({
        "backends": [
            first.config_with("first", settings.clone()),
            primary.config_with("primary", settings.clone()),
            next.config_with("next", merged(settings, json!({"shadowOf": "primary"}))),
        ],
        "routes": [route_all(&["first", "primary"])],
        "decisionLog": {"path": LOG},
    })
}

fn add(field: &str, value: &str) -> Value {
    json!({"op": "add", "path": format!("/spec/{field}"), "value": value})
}

#[tokio::test]
async fn every_disagreement_is_found_where_another_backend_denies_too() {
    let first = Backend::http(|_| Reply::deny("always")).await;
    let primary = Backend::http(|call| match name(call) {
        "laxer" | "both" => Reply::deny("old words"),
        _ => Reply::allow().warn("a").warn("b"),
    })
    .await;
    let next = Backend::grpc(|call| match name(call) {
        "stricter" | "both" => Reply::deny("new words"),
        "louder" => Reply::allow().warn("c"),
        "crashes" => Reply::grpc_error(tonic::Code::Internal, "oops"),
        _ => Reply::allow().warn("b").warn("a"),
    })
    .await;
    let gateway = Gateway::start(config([&first, &primary, &next], json!({}))).await;
    for (name, result) in [
        ("plain", "same"),
        ("both", "same"),
        ("stricter", "verdict"),
        ("laxer", "verdict"),
        ("louder", "warnings"),
        ("crashes", "failed"),
    ] {
        let verdict = gateway.validate(&pod("shop", name)).await;
        assert!(!verdict.0.to_string().contains("new words") && !verdict.warnings().contains(&"c"));
        assert_eq!(
            compared(&gateway, name).await["shadows"][0]["result"],
            result,
            "{name}"
        );
    }
    assert_eq!(
        compared(&gateway, "louder").await["shadows"][0]["call"]["warnings"],
        json!(["c"])
    );
    for (result, count) in [
        ("same", 2),
        ("verdict", 2),
        ("warnings", 1),
        ("failed", 1),
        ("patch", 0),
    ] {
        counts(&gateway, COMPARISONS, &["next", "primary", result], count).await;
    }
    counts(&gateway, "backend_calls_total", &["next"], 6).await;
    counts(&gateway, "backend_duration_seconds_count", &["next"], 6).await;
    counts(&gateway, "route_calls_total", &["next"], 0).await;
    eventually("the log line", async || {
        gateway.logs().contains("a shadow disagrees")
    })
    .await;
}

#[tokio::test]
async fn a_mutators_shadow_gets_its_primarys_object_as_a_dry_run_and_changes_nothing() {
    let first = Backend::http(|_| Reply::allow().patch(json!([add("subdomain", "first")]))).await;
    let primary = Backend::http(|_| {
        Reply::allow().patch(json!([add("hostname", "a"), add("nodeName", "n")]))
    })
    .await;
    let next = Backend::http(|call| match name(call) {
        "reordered" => Reply::allow().patch(json!([add("nodeName", "n"), add("hostname", "a")])),
        "other" => Reply::allow().patch(json!([add("hostname", "b"), add("nodeName", "n")])),
        "broken" => Reply::allow().patch(json!([add("missing/field", "b")])),
        _ => Reply::allow(),
    })
    .await;
    let gateway =
        Gateway::start(config([&first, &primary, &next], json!({"mutating": true}))).await;
    for (name, result) in [
        ("reordered", "same"),
        ("other", "patch"),
        ("none", "patch"),
        ("broken", "failed"),
    ] {
        let review = pod("shop", name);
        let stored = gateway
            .mutate(&review)
            .await
            .patched(&review["request"]["object"]);
        assert_eq!(stored["spec"]["hostname"], "a");
        assert_eq!(
            compared(&gateway, name).await["shadows"][0]["result"],
            result,
            "{name}"
        );
        let [asked, copy] = [&primary, &next].map(|backend| backend.take_calls().remove(0));
        assert_eq!(asked.object()["spec"]["subdomain"], "first");
        assert_eq!(asked.request()["dryRun"], false);
        assert_eq!(
            *copy.request(),
            merged(
                asked.request().clone(),
                json!({"dryRun": true, "options": {"dryRun": ["All"]}})
            )
        );
    }
}

#[tokio::test]
async fn writes_are_answered_while_all_their_calls_to_a_shadow_hang() {
    let (allowing, next) = (
        Backend::http(|_| Reply::allow()).await,
        Backend::http(|_| Reply::hang()).await,
    );
    let gateway = Gateway::start(config(
        [&allowing, &allowing, &next],
        json!({"timeout": "25s"}),
    ))
    .await;
    for number in 0..20 {
        assert!(
            gateway
                .validate(&pod("shop", &format!("p{number}")))
                .await
                .allowed()
        );
    }
    counts(&gateway, "backend_calls_in_flight", &["next"], 20).await;
    let scrape = Scrape::of(&gateway).await;
    assert_eq!(scrape.sum(COMPARISONS, &[]), 0.0);
    assert_eq!(scrape.sum("memory_used_bytes", &["Deny"]), 0.0);
}

#[tokio::test]
async fn what_a_shadow_says_about_a_secret_is_withheld() {
    let (allowing, next) = (
        Backend::http(|_| Reply::allow()).await,
        Backend::http(|_| Reply::deny("MARKER").warn("MARKER")).await,
    );
    let config = config([&allowing, &allowing, &next], json!({}));
    let gateway = Gateway::start(showing_secrets(config)).await;
    gateway
        .validate(&merged(
            fixture("secret-create"),
            json!({"request": {"uid": "1"}}),
        ))
        .await;
    let recorded = compared(&gateway, "1").await.to_string();
    for text in [recorded, gateway.admin("/status/activity.json").await.body] {
        assert!(
            text.contains("[withheld") && !text.contains("MARKER"),
            "{text}"
        );
    }
    eventually("the log line", async || {
        gateway.logs().contains("a shadow disagrees")
    })
    .await;
    assert!(!gateway.logs().contains("MARKER"));
}

#[tokio::test]
async fn the_manuals_shadow_of_a_waived_template_call_is_recorded_in_the_frozen_format() {
    let (primary, next) = (
        Backend::http(|_| Reply::deny("runs as root")).await,
        Backend::http(|_| Reply::allow()).await,
    );
    let shadow = &examples("docs/rollout.md#shadows", "yaml")[0];
    let text = (examples(PAGE, "yaml")[0].replace("backends:\n", shadow))
        .replace("http://nonroot.policy.svc", &primary.url())
        .replace("http://nonroot-next.policy.svc", &next.url())
        .replace("2027-", "2999-");
    let gateway = Gateway::start(format!("{text}decisionLog: {{path: {LOG}}}\n")).await;
    let metadata = json!({"name": "legacy", "namespace": "billing"});
    let request = json!({"uid": "1", "name": "legacy", "namespace": "billing", "object": {"metadata": metadata}});
    gateway
        .validate(&merged(
            fixture("deployment-create"),
            json!({"request": request}),
        ))
        .await;

    let mut recorded = compared(&gateway, "1").await;
    let frozen: Value = serde_json::from_str(&read(
        "tests/fixtures/compat/decisions-v1-exceptions-and-shadows.jsonl",
    ))
    .unwrap();
    for varying in [
        "/time",
        "/configuration",
        "/elapsedMs",
        "/calls/0/elapsedMs",
        "/shadows/0/call/elapsedMs",
    ] {
        *recorded.pointer_mut(varying).unwrap() = frozen.pointer(varying).unwrap().clone();
    }
    let patch = json_patch::diff(&frozen, &recorded);
    let only_adds = patch
        .iter()
        .all(|step| matches!(step, json_patch::PatchOperation::Add(_)));
    assert!(only_adds, "{patch} in {recorded}");
}

#[tokio::test]
async fn a_slow_comparison_has_a_line_of_its_own_which_is_no_second_decision() {
    let (release, released) = tokio::sync::watch::channel(false);
    let allowing = Backend::http(|_| Reply::allow()).await;
    let next = Backend::http(move |_| {
        let mut released = released.clone();
        Reply::deny("late").when(async move { released.wait_for(|is| *is).await.is_ok() })
    })
    .await;
    let gateway = Gateway::start(config(
        [&allowing, &allowing, &next],
        json!({"timeout": "28s"}),
    ))
    .await;
    gateway.validate(&pod("shop", "one")).await;
    assert_eq!(record(&gateway, "one").await["shadows"], Value::Null);
    release.send(true).unwrap();
    assert_eq!(
        compared(&gateway, "one").await["shadows"][0]["result"],
        "verdict"
    );

    let listing = admission_gateway_tests::cli(["decisions", "--all", "-o", "json", "--log"]);
    let listed = listing.arg(gateway.path(LOG)).run().await.json();
    assert_eq!(listed["decisions"][0]["count"], 1, "{listed}");
    let shown = gateway.admin("/status/activity.json").await.json()["decisions"].take();
    assert!(
        shown[0]["record"]["shadows"][0]["result"] == "verdict" && shown[1].is_null(),
        "{shown}"
    );
}
