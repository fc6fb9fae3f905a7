//! The `test` command.

use std::fs;

use admission_gateway_tests::{Backend, Output, Reply};
use serde_json::json;

use super::support::{Workdir, assert_has, owners, route};

/// No backend can be reached, and `images` names a file that only the cluster has.
const CONFIG: &str = r#"
backends:
  - {name: defaults, http: {url: "http://127.0.0.1:1/"}, mutating: true}
  - {name: images, http: {url: "https://127.0.0.1:1/", caFile: /nonexistent/ca.crt}}
  - {name: limits, grpc: {url: "http://127.0.0.1:1"}, failurePolicy: Ignore}
routes:
  - name: pods
    match:
      rules: &pods [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods, secrets]}]
    backends: [defaults, images]
  - name: production
    match:
      rules: *pods
      namespaceSelector: {matchLabels: {env: prod}}
      matchConditions: [{name: not-admin, expression: "!('admins' in request.userInfo.groups)"}]
    backends: [limits]
    action: Warn
"#;
const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\n";
const ALLOW: &str = "{allowed: true}";
const DENY: &str = "{allowed: false, message: not pinned}";
const PATCH: &str = "{allowed: true, patch: [{op: add, path: /spec, value: {hostname: 'no'}}]}";

fn case(name: &str, [defaults, images, limits]: [&str; 3], rest: &str) -> String {
    let stubs = format!("{{defaults: {defaults}, images: {images}, limits: {limits}}}");
    let labels = "namespaceLabels: {env: prod}";
    format!("  - {{name: {name}, object: pod.yaml, {labels}, stubs: {stubs}, {rest}}}\n")
}

fn workdir(cases: &str) -> Workdir {
    let workdir = Workdir::new(CONFIG).with("cases/pod.yaml", POD);
    workdir.with("cases/a.test.yaml", format!("cases:\n{cases}"))
}

async fn test(cases: &str) -> Output {
    workdir(cases).command("test .").run().await
}

#[tokio::test]
async fn routing_is_tested_with_stubs_alone() {
    let cases = [
        case(
            "denied",
            [ALLOW, DENY, DENY],
            "expect: {verdict: denied, by: [images], message: ^not pinned$, wouldDeny: [limits],
             routes: [production, pods], warnings: [limits would deny]}",
        ),
        case(
            "admin",
            [ALLOW, ALLOW, DENY],
            "groups: [admins], expect: {verdict: allowed, routes: [pods], warnings: []}",
        ),
        case(
            "dev",
            [ALLOW; 3],
            "expect: {verdict: allowed, routes: [pods]}",
        )
        .replace("prod", "dev"),
        case(
            "deleted",
            [DENY; 3],
            "operation: DELETE, expect: {verdict: allowed, routes: []}",
        ),
    ];
    let workdir = workdir(&cases.concat());
    assert_has(
        &workdir.command("test .").run().await.success(),
        &["4 passed"],
    );
    let report = workdir
        .command("test . --run ^de -o json")
        .run()
        .await
        .json();
    assert_eq!(report["summary"]["cases"], 3);
    assert_eq!(workdir.command("test . --run other").run().await.status, 2);

    let indented = CONFIG.replace('\n', "\n  ");
    let workdir = workdir.with("values.yaml", format!("config:{indented}"));
    let workdir = workdir.with("gateway.yaml", "not read");
    workdir
        .command("test --values values.yaml .")
        .run()
        .await
        .success();
}

#[tokio::test]
async fn every_expectation_can_fail_and_shows_its_difference() {
    for (expect, shown) in [
        (
            "allowed",
            "verdict:\n    - allowed\n    + denied by images: not pinned\n",
        ),
        ("denied, by: [limits]", "by:\n    - limits\n    + images\n"),
        ("denied, by: []", "by:\n    + images\n"),
        (
            "denied, message: signed",
            "message:\n    - signed\n    + images: not pinned\n",
        ),
        ("denied, wouldDeny: []", "wouldDeny:\n    + limits\n"),
        ("denied, routes: [pods]", "routes:\n    + production\n"),
        (
            "denied, warnings: [deny, other]",
            "warnings:\n    - other\n",
        ),
        ("denied, warnings: []", "warnings:\n    + limits would deny"),
        ("denied, patched: pod.yaml", "    +  hostname: \"no\"\n"),
    ] {
        let expect = format!("expect: {{verdict: {expect}}}");
        let output = test(&case("one", [PATCH, DENY, DENY], &expect)).await;
        assert_eq!(output.status, 1, "{output:#?}");
        assert_has(&output.stdout, &["FAIL  one (cases/a.test.yaml:2)", shown]);
    }
}

#[tokio::test]
async fn a_failed_call_is_an_error_whatever_was_expected() {
    let denied = case("one", [ALLOW; 3], "expect: {verdict: denied}");
    let allowed = case("one", [ALLOW; 3], "expect: {verdict: allowed}");
    for cases in [
        denied.replace("defaults: {allowed: true},", ""),
        allowed.replace(", limits: {allowed: true}", ""),
    ] {
        let output = test(&cases).await;
        assert_eq!(output.status, 2, "{output:#?}");
        assert_has(&output.stdout, &["ERROR one", "the connection failed"]);
    }
}

#[tokio::test]
async fn a_case_that_would_test_nothing_is_refused() {
    let good = case(
        "one",
        [ALLOW, DENY, ALLOW],
        "expect: {verdict: denied, by: [images]}",
    );
    test(&good).await.success();
    for (from, to, cause) in [
        ("[images]", "[imagse]", "a.test.yaml:2:"),
        ("by: [images]", "routes: [pod]", "did you mean `pods`?"),
        ("limits:", "limit:", "no backend is named \"limit\""),
        ("by:", "bye:", "did you mean `by`?"),
        ("by: [images]", "by: ", "would check nothing"),
        ("by: [images]", "message: ''", "matches anything"),
        ("by: [images]", "message: 'a('", "not a regular expression"),
        ("verdict: denied,", "", "`verdict` is required"),
        ("verdict: denied", "verdict: allowed", "see `wouldDeny`"),
        ("allowed: false,", "", "`allowed` is required"),
        (
            "message: not pinned",
            "patch: []",
            "only a mutating backend",
        ),
        ("pod.yaml", "pods.yaml", "can't read cases/pods.yaml"),
        ("object: pod.yaml,", "", "needs an `object`"),
        (
            "name: one",
            "name: one, operation: UPDATE",
            "needs `object` and `oldObject`",
        ),
        ("name: one", "name: one, now: 01/02/2027", "is not a time"),
        ("namespaceLabels: {env: prod},", "", "`namespaceLabels`"),
        ("by: [images]", "patched: new.yaml", "--update writes it"),
        (&good, &good.repeat(2), "a name of its own"),
        (&good, "", "no cases"),
        (
            "by: [images]}",
            "patched: a.yaml}, operation: DELETE",
            "has no object",
        ),
    ] {
        let output = test(&good.replace(from, to)).await;
        assert_eq!(output.status, 2, "{to}: {output:#?}");
        assert_has(&(output.stdout + &output.stderr), &[cause]);
    }
    let empty = Workdir::new(CONFIG).command("test .").run().await;
    assert_eq!(empty.status, 2);
    assert_has(&empty.stderr, &["no *.test.yaml files"]);
}

#[tokio::test]
async fn update_writes_expected_objects_and_never_an_input() {
    let expects = |file| format!("expect: {{verdict: allowed, patched: {file}}}");
    let first = case("one", [PATCH, ALLOW, ALLOW], &expects("out/pod.yaml"));
    let fresh = workdir(&first);
    let updated = fresh.command("test . --update").run().await.success();
    assert_has(&updated, &["wrote cases/out/pod.yaml"]);
    fresh.command("test .").run().await.success();

    for cases in [
        case("input", [PATCH, ALLOW, ALLOW], &expects("./pod.yaml")),
        case("denied", [PATCH, DENY, ALLOW], &expects("old.yaml")),
        case("first", [ALLOW; 3], &expects("old.yaml")) + &first.replace("out/pod", "old"),
    ] {
        let workdir = workdir(&cases).with("cases/old.yaml", POD);
        assert_eq!(workdir.command("test . --update").run().await.status, 1);
        for file in ["cases/pod.yaml", "cases/old.yaml"] {
            assert_eq!(fs::read_to_string(workdir.path(file)).unwrap(), POD);
        }
    }
}

#[tokio::test]
async fn the_backend_gets_the_request_that_the_case_describes() {
    let backend = Backend::http(owners).await;
    let config =
        json!({"backends": [backend.config("owners")], "routes": [route("owners", json!({}))]});
    let cases = "cases:
      - name: update
        oldObject: pod.yaml
        object: {apiVersion: v1, kind: Pod, metadata: {name: web, labels: {team: a}}, spec: {nodeSelector: {on: a}, activeDeadlineSeconds: 08}}
        user: ada
        now: 2027-01-24
        expect: {verdict: allowed}";
    let workdir = Workdir::new(config)
        .with("pod.yaml", POD)
        .with("a.yaml", cases);
    workdir.command("test a.yaml").run().await.success();
    let calls = backend.calls();
    let (request, object) = (calls[0].request(), calls[0].object());
    assert_eq!(request["operation"], "UPDATE");
    assert_eq!(request["userInfo"]["username"], "ada");
    assert_eq!(request["dryRun"], true);
    assert_eq!(object["spec"]["nodeSelector"], json!({"true": "a"}));
    assert_eq!(object["spec"]["activeDeadlineSeconds"], 8);
    assert_eq!(
        object["metadata"]["creationTimestamp"],
        "2027-01-24T00:00:00Z"
    );
    assert_eq!(
        object["metadata"]["uid"],
        request["oldObject"]["metadata"]["uid"]
    );
    assert_eq!(object["metadata"]["generation"], 2);
}

#[tokio::test]
async fn what_a_backend_says_of_a_secret_is_matched_but_not_shown() {
    let backend = Backend::http(|_| Reply::deny("hunter2 is weak")).await;
    let config =
        json!({"backends": [backend.config("weak")], "routes": [route("weak", json!({}))]});
    let cases = "cases:
      - {name: a, object: secret.yaml, expect: {verdict: denied, message: is weak}}
      - {name: b, object: secret.yaml, expect: {verdict: allowed}}
      - {name: c, object: secret.yaml, expect: {verdict: denied, message: other, patched: other.yaml}}";
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: hunter2}}";
    let workdir = Workdir::new(config)
        .with("a.test.yaml", cases)
        .with("secret.yaml", secret);
    let workdir = workdir.with("other.yaml", secret.replace("hunter2", "other"));
    for (arguments, is_shown) in [
        ("text", false),
        ("json", false),
        ("junit", false),
        ("text --show-secrets", true),
    ] {
        let output = workdir
            .command(&format!("test . -o {arguments}"))
            .run()
            .await;
        for value in ["hunter2", "aHVudGVyMg"] {
            assert_eq!(output.stdout.contains(value), is_shown, "{output:#?}");
        }
    }
    assert_has(
        &workdir.command("test .").run().await.stdout,
        &["1 passed, 2 failed"],
    );
}

#[tokio::test]
async fn a_case_that_reaches_no_backend_says_so_unless_it_expects_that() {
    let object = "{apiVersion: v1, kind: Service, metadata: {name: web}}";
    for (expected, is_noted) in [("", true), (", routes: []", false)] {
        let case = format!(
            "  - {{name: a, object: {object}, stubs: {{images: {ALLOW}}}, expect: {{verdict: allowed{expected}}}}}\n"
        );
        let printed = test(&case).await.success();
        assert_eq!(printed.contains("no route matches"), is_noted, "{printed}");
    }
}
