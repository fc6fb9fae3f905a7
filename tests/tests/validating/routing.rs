//! Which requests a route takes.

use admission_gateway_tests::{Backend, Gateway, Reply, fixture, fixture_names, merged, route_all};
use serde_json::{Value, json};

/// The names of the fixtures that reach a backend through a route with this `match`.
async fn taken_by(matcher: Value) -> Vec<String> {
    let backend = Backend::http(|_| Reply::deny("taken")).await;
    let route = merged(route_all(&["policy"]), json!({"match": matcher}));
    let gateway =
        Gateway::start(json!({"backends": [backend.config("policy")], "routes": [route]})).await;
    let mut taken = Vec::new();
    for name in fixture_names() {
        if !gateway.validate(&fixture(&name)).await.allowed() {
            taken.push(name);
        }
    }
    assert_eq!(backend.count(), taken.len());
    taken
}

async fn taken_by_rule(rule: Value) -> Vec<String> {
    let any = route_all(&[])["match"]["rules"][0].take();
    taken_by(json!({"rules": [merged(any, rule)]})).await
}

#[tokio::test]
async fn rules_match_resources_and_subresources_as_kubernetes_does() {
    let resources = async |resource: &str| taken_by_rule(json!({"resources": [resource]})).await;
    let pods = ["pod-create", "pod-create-sibling", "pod-delete"];
    let parts = ["pod-ephemeralcontainers", "pod-eviction", "pod-exec"];
    assert_eq!(resources("pods").await, pods);
    assert_eq!(resources("pods/*").await, [pods, parts].concat());
    assert_eq!(resources("pods/exec").await, ["pod-exec"]);
    assert_eq!(resources("*/scale").await, ["deployment-scale"]);
    let mut main_resources = fixture_names();
    main_resources.retain(|name| fixture(name)["request"]["subResource"].is_null());
    assert_eq!(resources("*").await, main_resources);
}

#[tokio::test]
async fn rules_match_operations_groups_and_scope() {
    let deletes = taken_by_rule(json!({"operations": ["DELETE"]})).await;
    assert_eq!(deletes, ["configmap-deletecollection", "pod-delete"]);
    let updates = taken_by_rule(json!({"apiGroups": ["apps"], "operations": ["UPDATE"]})).await;
    assert_eq!(updates, ["deployment-scale", "deployment-update"]);
    let unnamespaced = taken_by_rule(json!({"scope": "Cluster"})).await;
    assert_eq!(unnamespaced, ["namespace-create", "namespace-taken-over"]);
}

#[tokio::test]
async fn an_object_selector_matches_the_new_or_the_old_object() {
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "prerequisites"});
    let taken = taken_by(json!({"objectSelector": {"matchLabels": labels}})).await;
    assert_eq!(taken, ["namespace-create", "namespace-taken-over"]);
}

#[tokio::test]
async fn an_object_without_metadata_matches_no_selector() {
    let absent = json!({"key": "absent", "operator": "DoesNotExist"});
    let taken = taken_by(json!({"objectSelector": {"matchExpressions": [absent]}})).await;
    let mut expected = fixture_names();
    expected.retain(|name| name != "pod-exec");
    assert_eq!(taken, expected);
}
