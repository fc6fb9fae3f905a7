//! `check` on Helm values, and hazards that a file accepts.

use admission_gateway_tests::{Output, cli, examples, read};
use serde_json::Value;

use super::chart::{objects, of_kind};

async fn check(flags: &[&str], input: &str) -> Output {
    cli(["check"]).args(flags).arg("-").stdin(input).run().await
}

const EVERY_POD: &str = "\
replicas: 3
config:
  registration:
    exempt: {ownNamespace: false}
  backends:
    - {name: a, http: {url: 'http://a.example'}}
    - {name: spare, http: {url: 'http://b.example'}}
  routes:
    - name: pods
      match: {rules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
      backends: [a]
";

#[tokio::test]
async fn errors_in_values_have_their_position_in_that_file() {
    let mistyped = EVERY_POD.replace("name: a,", "name: a, timeuot: 1s,");
    let output = check(&["--values"], &mistyped).await;
    assert_eq!(
        (output.status, &*output.stdout),
        (
            1,
            "error: -:6:17: backends[0].timeuot: unknown key \"timeuot\"; did you mean `timeout`?\n"
        )
    );
    let output = check(&["--values"], "backends: []\nroutes: []\n").await;
    assert!(output.status == 1 && output.stdout.contains("there is no `config`"));
    let output = check(&["--config"], EVERY_POD).await;
    assert!(output.status == 1 && output.stdout.contains("give those with --values"));
    let output = check(&["--values"], &format!("{EVERY_POD}exceptions: []\n")).await;
    assert!(
        output
            .stdout
            .contains("-:12:1: `exceptions` belongs under `config`"),
        "{output:?}"
    );
    let quick_start = read("deploy/examples/quick-start.yaml");
    check(&["--strict", "--values"], &quick_start)
        .await
        .success();
}

#[tokio::test]
#[ignore = "needs helm"]
async fn values_have_the_hazards_of_the_file_that_the_chart_renders() {
    let hazards = async |flag, input: &str| {
        let found = check(&["--output=json", flag], input).await.json()["hazards"].take();
        let found = found.as_array().unwrap().iter();
        let mut found: Vec<_> = found
            .map(|h| format!("{} {}", h["place"], h["message"]))
            .collect();
        found.sort();
        found
    };
    for (values, count) in [
        (EVERY_POD, 4),
        ("config: {}", 1),
        ("config: {routes: []}", 1),
    ] {
        let objects = objects(values).await;
        let file = of_kind(&objects, "ConfigMap")[0]["data"]["gateway.yaml"].as_str();
        let of_values = hazards("--values", values).await;
        assert_eq!(of_values, hazards("--config", file.unwrap()).await);
        assert_eq!(of_values.len(), count, "{of_values:#?}");
    }
}

#[tokio::test]
async fn the_manuals_example_accepts_the_hazard_of_events() {
    let events = format!(
        "{}  events: {{enabled: true}}\n",
        read("deploy/examples/quick-start.yaml")
    );
    let strict = check(&["--strict", "--values"], &events).await;
    assert!(
        strict.status == 1 && strict.stdout.contains("[Forgery]\n"),
        "{strict:?}"
    );
    let accepting = examples("docs/reference/hazards.md", "yaml")[0].replace('\n', "\n  ");
    let printed = check(&["--strict", "--values"], &format!("{events}  {accepting}")).await;
    assert!(
        printed
            .success()
            .contains("events.enabled: a NetworkPolicy admits only")
    );
}

#[tokio::test]
async fn an_acceptance_covers_only_what_it_names_and_needs_a_reason() {
    let accepting = async |entries: &str| {
        let values = format!("{EVERY_POD}  acceptedHazards: [{entries}]\n");
        check(&["--output=json", "--values"], &values).await.json()
    };
    let listed = |list: &Value, key: &str| {
        let items = list.as_array().unwrap().iter();
        items
            .map(|item| item[key].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let report = accepting(
        "{name: Bypass, route: pods, reason: x}, {name: Lockout, route: other, reason: x}, \
         {name: NoEffect, backend: a, reason: x}",
    )
    .await;
    assert_eq!(listed(&report["accepted"], "name"), "Bypass Bypass");
    assert_eq!(listed(&report["hazards"], "name"), "NoEffect Lockout");
    assert_eq!(
        listed(&report["notes"], "place"),
        "routes[0].name acceptedHazards[1] acceptedHazards[2]"
    );

    let report = accepting("{name: Lockout, reason: ' '}").await;
    assert_eq!(
        listed(&report["errors"], "place"),
        "acceptedHazards[0].reason"
    );
}
