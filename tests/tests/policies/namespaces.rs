//! `params` and `namespaceObject` with no cluster.

use admission_gateway_tests::Workdir;
use serde_json::{Value, json};

use super::*;

pub fn reading(source: &str) -> Value {
    let validation = json!({"expression": "false", "messageExpression": source});
    json!({
        "backends": [{"name": "b", "cel": {"validations": [validation]}, "cache": {}, "view": {"only": []}}],
        "routes": [{"name": "r", "backends": ["b"], "match": {"rules": [rule("", "pods")]}}],
    })
}

fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"env": "prod"}, "annotations": {"owner": format!("team-{name}")}}})
}

#[tokio::test]
async fn a_namespace_that_was_not_given_is_never_guessed() {
    let object = pod(json!({}));
    let review = async |directory: &Workdir, flags: &str| {
        directory
            .command(&format!("review {flags}-"))
            .stdin(object.to_string())
            .run()
            .await
    };
    let by_labels = Workdir::new(reading(
        "namespaceObject.metadata.?labels.env.orValue('none')",
    ));
    let unknown = review(&by_labels, "").await;
    assert!(
        unknown.status == 2
            && format!("{unknown:?}").contains(
                "b reads the labels of namespace shop; give them with --namespace-labels"
            ),
        "{unknown:#?}"
    );
    assert!(
        review(&by_labels, "--namespace-labels env=dev ")
            .await
            .stdout
            .contains("b: dev")
    );

    let whole = Workdir::new(reading(
        "namespaceObject.metadata.?annotations.owner.orValue('none') + namespaceObject.status.phase",
    ));
    let partial = review(&whole, "--namespace-labels env=dev ").await;
    assert!(
        partial.status == 2 && format!("{partial:?}").contains("add the Namespace to the input"),
        "{partial:#?}"
    );
    assert_eq!(
        calls(&whole, &[namespace("shop"), object.clone()]).await,
        ["Deny b: team-shopActive"]
    );
}

#[tokio::test]
async fn a_cached_verdict_holds_only_for_its_namespace_and_parameters() {
    let in_namespace = |name| merged(pod(json!({})), json!({"metadata": {"namespace": name}}));
    let mut by_params = reading("'of ' + params.metadata.namespace");
    let items = ["a", "b"].map(|name| json!({"metadata": {"namespace": name}}));
    by_params["backends"][0]["cel"]["paramObjects"] = json!({"items": items, "perNamespace": true});
    for (config, expected) in [
        (
            reading("namespaceObject.metadata.annotations.owner"),
            "Deny b: team-b",
        ),
        (by_params, "Deny b: of b"),
    ] {
        let objects = [
            namespace("a"),
            namespace("b"),
            in_namespace("a"),
            in_namespace("b"),
        ];
        assert_eq!(calls(&Workdir::new(config), &objects).await, [expected]);
    }
}

#[tokio::test]
async fn a_variable_costs_nothing_unless_it_is_read_and_a_long_chain_fits_the_stack() {
    let runaway = "lists.range(2000).all(a, lists.range(2000).all(b, true))";
    let unread = (0..20).map(|n| json!({"name": format!("v{n}"), "expression": runaway}));
    let nested = |n| format!("{}variables.v{n}{}", "[".repeat(100), "][0]".repeat(100));
    let chain = (0..100).map(|n| json!({"name": format!("v{n}"), "expression": if n == 0 { "true".into() } else { nested(n - 1) }}));
    for (variables, expression) in [
        (Value::from_iter(unread), "[1].all(n, n == 1)"),
        (Value::from_iter(chain), "variables.v99"),
    ] {
        let mut config = reading("''");
        config["backends"][0]["cel"] =
            json!({"variables": variables, "validations": [{"expression": expression}]});
        assert_eq!(
            calls(&Workdir::new(config), &[pod(json!({}))]).await,
            ["Deny b: "]
        );
    }
}
