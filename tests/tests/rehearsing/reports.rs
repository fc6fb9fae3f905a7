//! Reports for other programs, read back by parsers that are not ours.

use admission_gateway_tests::{Backend, Call, Reply, tool};
use serde_json::{Value, json};

use super::support::{Workdir, adds_team, assert_has, assert_valid_sarif, route};

const MARKUP: &str = "<b a=\"'\">&amp; ]]> {0} [a](b) é\0\x1b[2J\n\u{FFFF}";
const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: web}}";

async fn python(script: &str, input: String) -> Value {
    let output = tool("python3")
        .args(["-c", script])
        .stdin(input)
        .run()
        .await;
    serde_json::from_str(&output.success()).unwrap()
}

/// A backend that denies under each action, and one that is down.
async fn workdir() -> (Backend, Workdir) {
    let backend = Backend::http(|_: &Call| Reply::deny(MARKUP)).await;
    let down = json!({"name": "down", "http": {"url": "http://127.0.0.1:1/"}});
    let only_down = json!({"objectSelector": {"matchLabels": {"down": "yes"}}});
    let workdir = Workdir::new(json!({
        "backends": [backend.config("deny"), backend.config("warn"), backend.config("audit"), down],
        "routes": [
            route("deny", json!({})),
            route("warn", json!({"action": "Warn"})),
            route("audit", json!({"action": "Audit"})),
            route("down", json!({"match": only_down})),
        ],
    }));
    let down = POD.replace("name: web", "name: db, labels: {down: 'yes'}");
    let workdir = workdir.with("down.yaml", down);
    (backend, workdir.with("a b/#1 <é>.yaml", format!("\n{POD}")))
}

#[tokio::test]
#[ignore = "needs python3, report-parsers"]
async fn junit_keeps_markup_and_control_characters_as_text() {
    let (_backend, workdir) = workdir().await;
    let case = |name, object, verdict| json!({"name": name, "object": object, "expect": {"verdict": verdict}});
    let cases = json!({"cases": [
        case(MARKUP, "a b/#1 <é>.yaml", "allowed"),
        case("passes", "a b/#1 <é>.yaml", "denied"),
        case("errs", "down.yaml", "denied"),
    ]});
    let cases = cases.to_string().replace('\u{FFFF}', r"\uffff");
    let workdir = workdir.with("<&\">.test.yaml", cases);
    let output = workdir.command("test . -o junit").run().await;
    assert_eq!(output.status, 2);
    let script = "import json, sys, junitparser
[suite] = junitparser.JUnitXml.fromstring(sys.stdin.buffer.read())
cases = [[c.name, *[[type(r).__name__, r.text] for r in c.result]] for c in suite]
print(json.dumps([suite.name, suite.tests, suite.failures, suite.errors, cases]))";
    let read = python(script, output.stdout).await;
    let text = r#"<b a="'">&amp; ]]> {0} [a](b) é\u{0}\u{1b}[2J\n\u{ffff}"#;
    let failure = format!("verdict:\n- allowed\n+ denied by deny: {text}");
    let error = &read[4][2][1][1];
    let cases = json!([
        [text, ["Failure", failure]],
        ["passes"],
        ["errs", ["Error", error]]
    ]);
    assert_eq!(read, json!(["<&\">.test.yaml", 3, 1, 1, cases]));
    assert_has(error.as_str().unwrap(), &["the call to down failed"]);
}

#[tokio::test]
#[ignore = "needs python3, report-parsers, sarif-schema"]
async fn sarif_has_a_rule_a_level_and_a_relative_place_for_each_finding() {
    let (_backend, workdir) = workdir().await;
    let review = workdir.command("review -o sarif down.yaml -");
    let output = review
        .arg(workdir.path("a b"))
        .stdin("kind: Pod")
        .run()
        .await;
    assert_eq!(output.status, 2);
    assert_valid_sarif(&output.stdout).await;
    let script = "import json, sys, urllib.parse, sarif_pydantic
[run] = sarif_pydantic.Sarif.model_validate_json(sys.stdin.buffer.read()).runs
def place(p): return [urllib.parse.unquote(urllib.parse.urlsplit(p.artifact_location.uri).path), p.region.start_line]
found = [[r.rule_id, r.level.value, *place(r.locations[0].physical_location)] for r in run.results]
print(json.dumps([found, run.results[4].message.text, run.invocations[0].execution_successful]))";
    let denials = [("deny", "error"), ("warn", "warning"), ("audit", "note")];
    let at = |file: &'static str, line| move |(rule, level)| json!([rule, level, file, line]);
    let mut found = Vec::from(denials.map(at("down.yaml", 1)));
    found.insert(2, at("down.yaml", 1)(("down", "error")));
    found.extend(denials.map(at("a b/#1 <é>.yaml", 2)));
    found.push(at("standard input", 1)((
        "admission-gateway/unreviewed",
        "error",
    )));
    let text = r#"<b a="'">&amp; \]\]> {{0}} \[a\](b) é\\u{{0}}\\u{{1b}}\[2J\\n"#;
    let text = format!("CREATE Pod default/web: {text}\u{FFFF}");
    assert_eq!(
        python(script, output.stdout).await,
        json!([found, text, true])
    );
}

#[tokio::test]
async fn failed_calls_and_audit_findings_are_counted_apart_from_denials() {
    let (mut backend, workdir) = workdir().await;
    let shown = workdir.command("review --strict").stdin(POD).run().await;
    assert_has(&shown.stdout, &["1 denied, 1 flagged under Audit"]);
    assert_eq!(shown.status, 1);

    backend.stop().await;
    let advisory = Workdir::new(json!({
        "backends": [backend.config("warn")],
        "routes": [route("warn", json!({"action": "Warn"}))],
    }));
    for (workdir, lenient_status) in [(workdir, 1), (advisory, 0)] {
        for (command, status) in [("review", lenient_status), ("review --strict", 2)] {
            let output = workdir.command(command).stdin(POD).run().await;
            assert_has(&output.stdout, &["0 denied, 1 with a failed call"]);
            assert_eq!(output.status, status);
        }
    }
}

#[tokio::test]
async fn json_has_the_patched_object_unless_it_is_a_secret() {
    let mutator = Backend::http(adds_team("a")).await;
    let workdir = Workdir::new(json!({
        "backends": [mutator.config_with("defaults", json!({"mutating": true}))],
        "routes": [route("defaults", json!({}))],
    }));
    let input = ["ConfigMap", "Secret"]
        .map(|kind| POD.replace("Pod", kind))
        .join("\n---\n");
    let report = workdir
        .command("review -o json")
        .stdin(input)
        .run()
        .await
        .json();
    let metadata = json!({"name": "web", "namespace": "default", "labels": {"team": "a"}});
    let patched = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    let objects = [0, 1].map(|index| &report["results"][index]["patchedObject"]);
    assert_eq!(objects, [&patched, &Value::Null]);
}
