use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::*;
use crate::engine::cel::{MAX_LENGTH, on_own_stack};

const TIMEOUT: Duration = Duration::from_secs(120);
const RUNAWAY: &str = "object.all(a, object.all(b, object.all(c, true)))";

fn compiled(expressions: &[&str]) -> Arc<[Condition]> {
    let named = expressions.iter().enumerate();
    named
        .map(|(index, source)| Condition::compile(&format!("c{index}"), source).unwrap())
        .collect()
}

fn input(request: Value, object: impl ToString) -> Input {
    Input::new([
        Variable::parsed("request", request),
        Variable::unparsed("object", Some(object.to_string().into())),
        Variable::unparsed("oldObject", None),
    ])
}

fn object(json: impl ToString) -> Input {
    input(Value::Null, json)
}

fn numbers(count: usize) -> Input {
    object(json!((0..count).collect::<Vec<_>>()))
}

fn pod_create() -> Input {
    let request = json!({
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "name": "web",
        "namespace": "default",
        "operation": "CREATE",
        "userInfo": {"username": "admin", "groups": ["system:masters", "system:authenticated"]},
    });
    input(request, include_str!("tests/input.json"))
}

async fn verdict(expressions: &[&str], input: &Input) -> Result<bool, String> {
    let (memory, deadline) = (ReviewMemory::for_tests(), Instant::now() + TIMEOUT);
    let outcome = all_hold(&compiled(expressions), input, deadline, &memory, 0).await;
    outcome.map_err(|error| error.to_string())
}

fn refusal(expression: &str) -> CompileError {
    Condition::compile("c", expression).unwrap_err()
}

#[tokio::test]
async fn expressions_mean_what_they_mean_to_the_api_server() {
    let lines = include_str!("tests/expressions.txt").lines();
    let mut differences = Vec::new();
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (expected, source) = line.split_once(' ').unwrap();
        let found = match Condition::compile("c", source) {
            Err(error) if error.needs_api_server() => format!("left to the API server: {error}"),
            Err(error) => format!("refused: {error}"),
            Ok(_) => match verdict(&[source], &pod_create()).await {
                Ok(answer) => answer.to_string(),
                Err(error) => format!("error: {error}"),
            },
        };
        if !found.starts_with(expected) {
            differences.push(format!("{line}\n    {found}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[tokio::test]
async fn the_list_extensions_work_on_an_objects_lists() {
    let expressions = [
        "object.spec.containers[0].args.sort() == ['a', 'b']",
        "[1, 1, 2].distinct().reverse() == [2, 1]",
        "[object.spec.containers[0].args].flatten() == ['b', 'a']",
        "lists.range(4).slice(1, 3) == [1, 2]",
        "object.spec.containers.sortBy(c, -c.name.size())[0].name == 'proxy'",
    ];
    assert_eq!(verdict(&expressions, &pod_create()).await, Ok(true));
}

#[tokio::test]
async fn the_manuals_examples_hold() {
    let manual = include_str!("../../../../docs/reference/cel.md");
    let rows = manual
        .lines()
        .filter(|line| line.starts_with("| ") && line.ends_with("` |"));
    let examples: Vec<_> = rows.filter_map(|row| row.rsplit('`').nth(1)).collect();
    assert!(examples.len() >= 10);
    for example in examples {
        assert_eq!(
            verdict(&[example], &pod_create()).await,
            Ok(true),
            "{example}"
        );
    }
    let mut listed = manual
        .lines()
        .filter_map(|line| line.trim().strip_prefix("expression: "));
    assert_eq!(
        verdict(&[listed.next().unwrap()], &pod_create()).await,
        Ok(true)
    );
    assert!(refusal(listed.next().unwrap()).needs_api_server());
}

#[test]
fn a_refusal_names_the_mistake() {
    for (source, message) in [
        (
            "objet.x",
            "unknown variable `objet`; did you mean `object`?",
        ),
        (
            "request.subresource == ''",
            "unknown request field `subresource`; did you mean `subResource`?",
        ),
        ("object.x.frobnicate()", "unknown function `frobnicate`"),
        (
            "object.x.startsWith()",
            "wrong arguments for `startsWith`; use string.startsWith(string)",
        ),
        (
            "object.x.matches('(')",
            r#"invalid regular expression "(": unclosed group"#,
        ),
        (
            "request.name",
            "the expression must be of type bool, not string",
        ),
        (
            "authorizer.path('/').check('get').allowed() && typo",
            "unknown variable `typo`",
        ),
        ("object.name() == ''", "unknown function `name`"),
    ] {
        assert_eq!(refusal(source).to_string(), message);
        assert!(!refusal(source).needs_api_server(), "{source}");
    }
    assert!(
        refusal("1 +")
            .to_string()
            .starts_with("syntax error at 1:4")
    );
}

#[test]
fn what_only_the_api_server_can_evaluate_is_marked() {
    for source in [
        "authorizer.group('apps').resource('deployments').check('get').allowed()",
        "!authorizer.requestResource.check('breakglass').allowed()",
        "format.dns1123Label().validate(object.metadata.name).hasValue()",
        "namespaceObject.metadata.name == 'a'",
    ] {
        assert!(refusal(source).needs_api_server(), "{source}");
    }
}

#[test]
fn only_the_real_request_variable_counts_as_reading_it() {
    let conditions = compiled(&["request.dryRun", "[1].all(request, request == 1)"]);
    assert!(conditions[0].expression.reads("request"));
    assert!(!conditions[1].expression.reads("request"));
}

#[test]
fn enormous_expressions_are_refused_even_on_a_small_stack() {
    let sources = [
        format!("object{}", ".a".repeat(49_000)),
        format!("1{} == 1", "+1".repeat(49_000)),
        format!("{}true{}", "(".repeat(40_000), ")".repeat(40_000)),
        " ".repeat(MAX_LENGTH) + "true",
    ];
    for source in sources {
        let refused = on_own_stack(64 * 1024, || Condition::compile("c", &source).is_err());
        assert_eq!(refused, Some(true));
    }
}

#[tokio::test]
async fn false_outranks_an_error_wherever_each_is_evaluated() {
    for input in [numbers(1), numbers(20_000)] {
        assert_eq!(
            verdict(&["object.x", "object == null"], &input).await,
            Ok(false)
        );
        assert_eq!(verdict(&["object.x", "false"], &input).await, Ok(false));
        assert_eq!(
            verdict(&["1 / 0 == 1", "object == null"], &input).await,
            Ok(false)
        );
        assert!(
            verdict(&["object != null", "1 / 0 == 1"], &input)
                .await
                .is_err()
        );
        assert!(verdict(&["object.x", "true"], &input).await.is_err());
    }
}

#[tokio::test]
async fn an_error_names_the_condition_and_the_cause() {
    let error = verdict(&["true", "request.subResource == ''"], &pod_create()).await;
    let expected = r#"condition "c1" could not be evaluated: no such key: subResource"#;
    assert_eq!(error.unwrap_err(), expected);
}

#[tokio::test]
async fn errors_never_quote_the_object() {
    let secret = object(json!({"text": "hunter2(", "pin": 7654321}));
    for source in [
        "object[object.text] == 1",
        "[1][object.pin] == 1",
        "object.pin / 0 == 1",
        "object.pin * 9223372036854775807 == 1",
        "object.text + 1 == 1",
        "object.text < 1",
        "int(object.text) == 1",
        "timestamp(object.text) == timestamp(0)",
        "'a'.matches(object.text)",
        "'a'.substring(object.pin) == ''",
        "{object.text: 1, object.text: 2}.size() == 1",
        "quantity(object.text).isInteger()",
        "object.text",
    ] {
        let error = verdict(&[source], &secret).await.unwrap_err();
        assert!(
            !error.contains("hunter2") && !error.contains("7654321"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn an_object_is_parsed_only_if_it_is_named() {
    let broken = object("{");
    assert_eq!(verdict(&["oldObject == null"], &broken).await, Ok(true));
    let error = verdict(&["object == null"], &broken).await.unwrap_err();
    assert!(error.contains("object cannot be read"), "{error}");
}

#[tokio::test]
async fn the_deepest_object_and_expression_fit_the_stack() {
    let deep = object(format!("{}1{}", r#"{"a":"#.repeat(1000), "}".repeat(1000)));
    let long = format!("0{} == 240", "+1".repeat(240));
    let bracketed = format!("{}true{}", "(".repeat(240), ")".repeat(240));
    let expressions = [
        "object == object",
        "object.?a.hasValue()",
        &long,
        &bracketed,
    ];
    assert_eq!(verdict(&expressions, &deep).await, Ok(true));
    assert!(verdict(&["object - 1 == 1"], &deep).await.is_err());
    assert!(verdict(&["1 < object"], &deep).await.is_err());
    assert_eq!(
        verdict(&["'%s'.format([object]) != ''"], &deep).await,
        Ok(true)
    );
}

#[tokio::test]
async fn long_loops_finish_and_runaway_ones_are_stopped() {
    let linear = "object.filter(n, n > 0).map(n, n + 1).all(n, n > 1)";
    assert_eq!(verdict(&[linear], &numbers(20_000)).await, Ok(true));
    let doubling = format!("['abcd']{}.size() == 1", ".map(s, s + s)".repeat(40));
    let nested = "object.map(a, object.map(b, lists.range(100000))).size() > 0 || true";
    let (cost, memory) = ("exceeded the cost limit", "take too much memory");
    for (source, limit) in [
        (RUNAWAY, cost),
        (nested, memory),
        ("sets.contains(object, object)", cost),
        ("object.distinct().size() > 0", cost),
        (&doubling, cost),
    ] {
        let error = verdict(&[source], &numbers(2000)).await.unwrap_err();
        assert!(error.ends_with(limit), "{source}: {error}");
    }
}

#[tokio::test]
async fn heavy_work_ends_at_the_deadline_and_holds_nothing_else_up() {
    // Within the cost limit, yet billions of comparisons.
    let slow = compiled(&["object.all(n, !(-1 in object))"]);
    let (input, deadline) = (
        numbers(100_000),
        Instant::now() + Duration::from_millis(200),
    );
    let memory = ReviewMemory::for_tests();
    let crowd = (0..8).map(|_| all_hold(&slow, &input, deadline, &memory, 0));
    for outcome in futures_util::future::join_all(crowd).await {
        assert!(
            outcome
                .unwrap_err()
                .to_string()
                .ends_with("ran out of time")
        );
    }
    assert_eq!(
        verdict(&["object.size() == 100000"], &input).await,
        Ok(true)
    );
    // Work that went on would take minutes.
    assert!(deadline.elapsed() < Duration::from_secs(10));
}

#[tokio::test]
async fn a_cheap_condition_never_waits() {
    use futures_util::FutureExt;
    let conditions = compiled(&["object.spec.containers.exists(c, c.image.matches(':latest$'))"]);
    let outcome = all_hold(
        &conditions,
        &pod_create(),
        Instant::now(),
        &ReviewMemory::for_tests(),
        0,
    )
    .now_or_never();
    assert_eq!(outcome, Some(Ok(true)));
}

#[tokio::test]
async fn a_map_is_gone_through_in_the_order_of_its_keys() {
    let letters = Vec::from_iter(('a'..='l').map(String::from));
    let input = object(Value::from_iter(
        letters.iter().rev().map(|key| (key, key.clone())),
    ));
    for list in ["filter(k, true)", "map(k, k)", "transformList(k, v, v)"] {
        let expression = format!("object.{list} == {letters:?}");
        assert_eq!(verdict(&[&expression], &input).await, Ok(true), "{list}");
    }
}
