//! What an exception does to a call, and when it ends.

use std::time::{Instant, UNIX_EPOCH};

use admission_gateway_tests::{
    Backend, Gateway, Reply, Scrape, cli, eventually, examples, fixture, merged, read, route_all,
    within,
};
use serde_json::{Value, json};

use super::support::*;

fn config(backend: Value, exception: Value) -> Value {
    let usual = json!({"name": "legacy", "backends": ["policy"], "namespaces": ["shop"], "reason": "SEC-1"});
    json!({
        "backends": [backend],
        "routes": [route_all(&["policy"])],
        "exceptions": [merged(usual, exception)],
        "decisionLog": {"path": LOG},
    })
}

#[tokio::test]
async fn one_cached_denial_is_waived_only_where_the_exception_holds() {
    let backend = Backend::http(|_| Reply::deny("runs as root")).await;
    let cached =
        json!({"cache": {"ttl": "1h"}, "view": {"only": ["/object/spec/containers/*/image"]}});
    let mut settings = config(
        backend.config_with("policy", cached),
        json!({"workloads": ["Deployment/web"]}),
    );
    // With no cluster, only a route that judges templates lets names count.
    settings["routes"][0]["workloads"] = "Deny".into();
    let gateway = Gateway::start(settings).await;
    let by_tenant = json!({"request": {"userInfo": {"username": "tenant"}}});

    let waived = gateway.validate(&pod("shop", "first")).await;
    assert_eq!(
        waived.warnings(),
        ["policy would deny this request (exception legacy): runs as root"]
    );
    assert_eq!(waived.annotation("policy.exception"), Some("legacy"));
    assert!(
        !gateway
            .validate(&merged(pod("shop", "forged"), by_tenant))
            .await
            .allowed()
    );
    assert!(!gateway.validate(&pod("other", "elsewhere")).await.allowed());
    assert!(gateway.validate(&pod("shop", "again")).await.allowed());

    for (uid, effect, exception) in [
        ("forged", "denied", Value::Null),
        ("again", "would_deny", json!("legacy")),
    ] {
        let call = &record(&gateway, uid).await["calls"][0];
        assert_eq!(
            [&call["cache"], &call["effect"], &call["exception"]],
            [&json!("hit"), &json!(effect), &exception]
        );
    }
    assert_eq!(
        record(&gateway, "again").await["workload"],
        "Deployment/web"
    );
    counts(&gateway, "waived_calls_total", &["legacy", "policy"], 2).await;
    counts(&gateway, "route_calls_total", &["Deny", "would_deny"], 2).await;
    counts(&gateway, "route_calls_total", &[], 4).await;
    eventually("the log line", async || {
        gateway.logs().contains(r#""exception":"legacy""#)
    })
    .await;

    // A reload keeps the waived calls among the route's.
    gateway.write_config(config(backend.config("policy"), json!({})));
    counts(&gateway, "reloads_total", &["success", "configuration"], 1).await;
    gateway.validate(&pod("shop", "later")).await;
    counts(&gateway, "route_calls_total", &["would_deny"], 3).await;
    counts(&gateway, "waived_calls_total", &["legacy"], 3).await;
}

#[tokio::test]
async fn an_exception_ends_with_no_reload() {
    let backend = Backend::http(|_| Reply::deny("no")).await;
    let gateway = Gateway::start(config(
        backend.config("policy"),
        json!({"until": "2001-01-01"}),
    ))
    .await;
    let is_allowed = async || gateway.validate(&pod("shop", "web")).await.allowed();
    assert!(!is_allowed().await);
    let end = r#"exception_end_timestamp_seconds{exception="legacy"}"#;
    assert_eq!(Scrape::of(&gateway).await.get(end), Some(978_393_600.0));

    let (until, start) = (from_now(10), Instant::now());
    let cached = backend.config_with("policy", json!({"cache": {"ttl": "1h", "denyTtl": "1h"}}));
    gateway.write_config(config(cached, json!({"until": until})));
    eventually("the warning with the date", async || {
        let verdict = gateway.validate(&pod("shop", "web")).await;
        verdict
            .warnings()
            .concat()
            .contains(&format!("until {until}"))
    })
    .await;
    let left = 11_u64.saturating_sub(start.elapsed().as_secs());
    within(left, "the end", async || !is_allowed().await).await;
    let scrape = Scrape::of(&gateway).await;
    assert!(scrape.get(end).unwrap() <= UNIX_EPOCH.elapsed().unwrap().as_secs_f64());
    assert_eq!(scrape.sum("reloads_total", &["configuration"]), 1.0);
}

#[tokio::test]
async fn it_covers_failures_and_patches_unless_it_names_a_message() {
    let backend = Backend::http(|call| match call.request()["name"].as_str().unwrap() {
        "crashes" => Reply::raw(500, ""),
        "patched" => {
            Reply::allow().patch(json!([{"op": "add", "path": "/spec/hostname", "value": "a"}]))
        }
        "known" => Reply::deny("runs as root"),
        _ => Reply::deny("runs as root; is privileged"),
    })
    .await;
    let mutator = backend.config_with("policy", json!({"mutating": true}));
    for (exception, expected) in [
        (json!({}), [true, true, true, true]),
        (
            json!({"message": "runs as root"}),
            [false, false, true, false],
        ),
    ] {
        let gateway = Gateway::start(config(mutator.clone(), exception)).await;
        let mut is_left_alone = Vec::new();
        for name in ["crashes", "patched", "known", "worse"] {
            let verdict = gateway.mutate(&pod("shop", name)).await;
            is_left_alone.push(verdict.allowed() && verdict.patch().is_none());
        }
        assert_eq!(is_left_alone, expected);
    }
}

#[tokio::test]
async fn a_key_that_has_lost_its_value_is_refused_and_does_not_widen_the_exception() {
    let example = &examples(PAGE, "yaml")[0];
    let kept = example
        .lines()
        .filter(|line| !line.contains("Deployment/") && !line.contains("until:"));
    let start = kept.collect::<Vec<_>>().join("\n");
    for key in [
        "workloads",
        "objects",
        "users",
        "message",
        "until",
        "objectSelector",
    ] {
        let check = cli(["check", "--config", "-"]).stdin(format!("{start}\n    {key}:\n"));
        let output = check.run().await;
        assert!(
            output.status == 1 && output.stdout.contains(key),
            "{key}: {}",
            output.stdout
        );
    }
}

#[tokio::test]
async fn the_manuals_example_is_valid_and_warns_as_shown() {
    let backend = Backend::http(|_| Reply::deny("runs as root")).await;
    let example = &examples(PAGE, "yaml")[0];
    cli(["check", "--config", "-"])
        .stdin(example)
        .run()
        .await
        .success();
    let text = example
        .replace("http://nonroot.policy.svc", &backend.url())
        .replace("2027-", "2999-");
    let gateway = Gateway::start(text).await;
    let metadata = json!({"name": "legacy", "namespace": "billing"});
    let request =
        json!({"name": "legacy", "namespace": "billing", "object": {"metadata": metadata}});
    let verdict = gateway
        .validate(&merged(
            fixture("deployment-create"),
            json!({"request": request}),
        ))
        .await;
    let shown = format!("Warning: {}\n", verdict.warnings()[0]);
    assert!(read(PAGE).contains(&shown), "{shown}");
}

#[tokio::test]
async fn thousands_of_exceptions_share_a_bounded_set_of_series() {
    let backend = Backend::http(|_| Reply::deny("no")).await;
    let exceptions = (0..3000).map(|n| {
        json!({"name": format!("e{n}"), "backends": ["policy"], "namespaces": [format!("n{n}")], "until": "2999-01-01", "reason": "r"})
    });
    let mut settings = config(backend.config("policy"), json!({}));
    settings["exceptions"] = exceptions.collect();
    let gateway = Gateway::start(settings).await;
    assert!(gateway.validate(&pod("n2999", "web")).await.allowed());
    counts(&gateway, "waived_calls_total", &["(other)"], 1).await;
    let scrape = Scrape::of(&gateway).await;
    assert_eq!(scrape.values("waived_calls_total").len(), 1001);
    assert_eq!(scrape.values("exception_end").len(), 1000);
}
