//! Patches, including those that RFC 6902 would judge otherwise.

use admission_gateway_tests::Reply;
use serde_json::{Value, json};

use super::case::Facet::{Audit, Calls, Outcome, Warnings};
use super::case::{Case, allowing, case, mutator, patching, rule};
use super::requests::{self, EXEC, STORED_CONFIG_MAP};

fn op(op: &str, path: &str, value: Value) -> Value {
    json!({"op": op, "path": path, "value": value})
}

fn from(op: &str, from: &str, path: &str) -> Value {
    json!({"op": op, "from": from, "path": path})
}

pub fn cases() -> Vec<Case> {
    let remove = |path: &str| json!({"op": "remove", "path": path});
    let add_b = op("add", "/data/b", json!("2"));
    let whole = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "new", "namespace": "prod"}});
    let mut cases = Vec::new();
    for patch in [
        json!([]),
        json!(null),
        json!([add_b]),
        json!([remove("/data/a")]),
        json!([op("replace", "/data/a", json!("1"))]),
        json!([op("replace", "/data/missing", json!("x"))]),
        json!([op("add", "/metadata/labels/example.com~1key", json!("x"))]),
        json!([op("add", "/metadata/finalizers/-", json!("example.com/c"))]),
        json!([op("add", "/metadata/finalizers/-1", json!("example.com/c"))]),
        json!([op("add", "/metadata/finalizers/01", json!("example.com/c"))]),
        json!([op(
            "replace",
            "/metadata/finalizers/-1",
            json!("example.com/c")
        )]),
        json!([remove("/metadata/finalizers/-2")]),
        json!([{"op": "add", "path": "/data/null"}]),
        json!([from("copy", "/data/missing", "/data/b")]),
        json!([from("copy", "/metadata/labels", "/metadata/annotations")]),
        json!([from("move", "/data/a", "/data/b")]),
        json!([op("test", "/data/a", json!("1")), add_b]),
        json!([op("test", "/data/missing", json!(null)), add_b]),
        json!([op("replace", "", whole)]),
        json!([op("add", "x/data/b", json!("2"))]),
        json!([op("add", "/unknownField", json!(1))]),
        json!([op("replace", "/metadata/name", json!("renamed"))]),
        json!([add_b, remove("/data/b")]),
    ] {
        cases.push(case(
            format!("the patch {patch}"),
            201,
            [patching(patch), allowing()],
        ));
    }
    for patch in [
        json!([remove("/data/missing")]),
        json!([add_b, op("add", "/metadata/annotations/a", json!("x"))]),
        json!([op("add", "/metadata/finalizers/3", json!("example.com/c"))]),
        json!([from("move", "/data/missing", "/data/b")]),
        json!([op("test", "/data/a", json!("2"))]),
        json!([op("merge", "/data", json!({}))]),
        json!([op("add", "", json!({}))]),
    ] {
        let (name, hook) = (format!("the patch {patch}"), patching(patch));
        let ignored = case(
            format!("{name} under Ignore"),
            500,
            [hook.clone().ignoring_failure()],
        );
        cases.push(ignored.differs("bad-patch", &[Outcome], 201));
        cases.push(case(name, 500, [hook]).differs("bad-patch", &[Outcome], 500));
    }

    let on_widgets = |patch| patching(patch).on(rule("example.com", "v1", "CREATE", "widgets"));
    let numbers = json!([
        op("add", "/spec/list/1", json!(1.5)),
        op("add", "/spec/more", json!(i64::MAX))
    ]);
    let ill_typed = json!([op("add", "/data/b", json!(2))]);
    let command = patching(json!([op("add", "/command/-", json!("--help"))]));
    let replicas = patching(json!([op("replace", "/spec/replicas", json!(7))]));
    let scale = requests::update(
        "/apis/apps/v1/namespaces/prod/deployments/stored/scale",
        json!({"spec": {"replicas": 3}}),
    );
    let talkative = mutator(|_| Reply::allow().patch(json!({})).warn("w").annotate("k", "v"));
    let deleting = || requests::delete(STORED_CONFIG_MAP);
    cases.extend([
        case("numbers in a custom resource", 201, [on_widgets(numbers)])
            .sending(requests::create_widget("v1")),
        case(
            "a patch on UPDATE",
            200,
            [patching(json!([add_b])), allowing()],
        )
        .sending(requests::update(
            STORED_CONFIG_MAP,
            json!({"data": {"a": "3"}}),
        )),
        case(
            "a patch on a Scale",
            200,
            [replicas.on(rule("apps", "v1", "UPDATE", "*/scale"))],
        )
        .sending(scale),
        case(
            "a patch on CONNECT",
            400,
            [command, allowing()].map(|hook| hook.on(rule("", "v1", "CONNECT", "pods/exec"))),
        )
        .sending(requests::connect(EXEC)),
        case("an empty patch on DELETE", 200, [patching(json!([]))]).sending(deleting()),
        case("a patch on DELETE", 500, [patching(json!([add_b]))])
            .sending(deleting())
            .differs("bad-patch", &[Outcome], 500),
        case(
            "a patch that changes the namespace",
            400,
            [patching(json!([op(
                "replace",
                "/metadata/namespace",
                json!("dev")
            )]))],
        ),
        case(
            "a patch that makes the object invalid",
            422,
            [patching(json!([op("add", "/data/a b", json!("x"))]))],
        ),
        case(
            "a field of the wrong type",
            500,
            [patching(ill_typed.clone()).ignoring_failure()],
        ),
        case(
            "a field of the wrong type, then another mutator",
            500,
            [patching(ill_typed), patching(json!([]))],
        )
        .differs("defaulting", &[Calls], 500),
        case(
            "a patch that is no list, with a warning",
            201,
            [talkative.ignoring_failure()],
        )
        .differs("bad-patch", &[Warnings, Audit], 201),
    ]);
    cases
}
