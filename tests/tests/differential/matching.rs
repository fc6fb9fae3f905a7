//! Rules, scopes, selectors and conditions.

use admission_gateway_tests::{Reply, merged};
use serde_json::{Value, json};

use super::case::Facet::Calls;
use super::case::{Case, allowing, case, labelling, rule, survey, validator};
use super::requests::{self, EXEC, STORED_CONFIG_MAP};

pub fn everything() -> Value {
    rule("*", "*", "*", "*/*")
}

pub fn rules_and_selectors() -> Case {
    let mut hooks = Vec::new();
    for resources in [
        "*",
        "*/*",
        "pods",
        "pods/*",
        "pods/exec",
        "*/scale",
        "*/status",
        "pods/eviction,pods/binding",
        "namespaces/*",
        "*,pods/ephemeralcontainers",
    ] {
        hooks.push(allowing().on(rule("*", "*", "*", resources)));
    }
    for operations in ["CREATE", "UPDATE", "DELETE", "CONNECT", "CREATE,DELETE"] {
        hooks.push(allowing().on(rule("*", "*", operations, "*/*")));
    }
    for groups in [
        "",
        "apps",
        "policy",
        "example.com,autoscaling",
        "core",
        "extensions",
    ] {
        hooks.push(allowing().on(rule(groups, "*", "*", "*/*")));
    }
    for scope in ["Cluster", "Namespaced"] {
        hooks.push(allowing().on(merged(everything(), json!({"scope": scope}))));
    }
    hooks.extend([
        allowing().on(rule("apps", "v1beta1", "*", "deployments")),
        allowing().on(rule("apps,core", "v1", "*", "deployments,pods,Deployment")),
        allowing().with(json!({"rules": [rule("", "v1", "DELETE", "nodes"), rule("apps", "v1", "CREATE", "*")]})),
        allowing().with(json!({"rules": []})),
    ]);
    for (clause, key, value) in [
        ("namespaceSelector", "env", "prod"),
        ("objectSelector", "app", "web"),
    ] {
        let term = |operator, values| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
        for selector in [
            json!({"matchLabels": {key: value}}),
            json!({"matchLabels": {key: value, "tier": "gold"}}),
            json!({"matchLabels": {"kubernetes.io/metadata.name": "dev"}}),
            term("In", json!(["dev", "db"])),
            term("NotIn", json!([value])),
            term("Exists", json!([])),
            term("DoesNotExist", json!([])),
        ] {
            hooks.push(allowing().on(everything()).with(json!({clause: selector})));
        }
    }
    survey("rules and selectors", hooks, requests::assorted())
}

pub fn conditions() -> Vec<Case> {
    let deny = || validator(|_| Reply::deny("called")).on(everything());
    let (called, error) = (400, 403);
    let fails = "object.data.missing == 'x'";
    let mut cases = Vec::new();
    for (code, expressions) in [
        (called, &["true", "object.data.a == '1'"][..]),
        (201, &["true", "false"]),
        (error, &["true", fails]),
        (201, &[fails, "false"]),
        (
            called,
            &["oldObject == null && request.operation == 'CREATE'"],
        ),
        (
            called,
            &["request.dryRun && request.options.dryRun == ['All']"],
        ),
        (
            called,
            &["request.namespace == 'prod' && request.name == 'new'"],
        ),
        (
            called,
            &["request.kind.kind == 'ConfigMap' && request.resource.group == ''"],
        ),
        (called, &["'system:masters' in request.userInfo.groups"]),
        (error, &["request.subResource == ''"]),
        (called, &["!has(request.subResource)"]),
        (201, &["object.metadata.?annotations[?'skip'].hasValue()"]),
        (
            called,
            &["object.metadata.labels.exists(k, v, k == 'app' && v.matches('^w'))"],
        ),
        (
            called,
            &["quantity(object.data.a).isLessThan(quantity('1Ki'))"],
        ),
        (error, &["namespaceObject.metadata.name == 'prod'"]),
    ] {
        cases.push(case(
            format!("the conditions {expressions:?}"),
            code,
            [deny().when(expressions)],
        ));
    }
    let deleting = || requests::delete(STORED_CONFIG_MAP);
    cases.extend([
        case(
            "an error under Ignore",
            201,
            [deny().when(&[fails]).ignoring_failure()],
        ),
        case(
            "a mutator's error",
            error,
            [labelling("a", "b").when(&[fails])],
        ),
        case(
            "an error beside another validator",
            error,
            [deny().when(&[fails]), allowing()],
        )
        .differs("condition-error", &[Calls], error),
        case(
            "an error behind a selector",
            201,
            [deny()
                .when(&[fails])
                .with(json!({"objectSelector": {"matchLabels": {"a": "b"}}}))],
        ),
        case(
            "the old object of a DELETE",
            called,
            [deny().when(&["object == null && oldObject.data.a == '1'"])],
        )
        .sending(deleting()),
        case(
            "the object of a DELETE",
            error,
            [deny().when(&["object.data.a == '1'"])],
        )
        .sending(deleting()),
        case(
            "the options of a CONNECT",
            called,
            [deny().when(&["object.command == ['true']"])],
        )
        .sending(requests::connect(EXEC)),
    ]);
    cases
}

pub fn exemptions() -> Vec<Case> {
    let named = json!({"metadata": {"name": "new"}});
    let event = merged(
        named.clone(),
        json!({"involvedObject": {"namespace": "prod"}}),
    );
    let review =
        json!({"spec": {"user": "u", "nonResourceAttributes": {"path": "/", "verb": "get"}}});
    [
        ("/api/v1/namespaces/kube-system/configmaps", named.clone()),
        ("/apis/coordination.k8s.io/v1/namespaces/prod/leases", named),
        ("/api/v1/namespaces/prod/events", event),
        ("/apis/authorization.k8s.io/v1/subjectaccessreviews", review),
    ]
    .map(|(collection, object)| {
        case(collection, 201, [allowing().on(everything())])
            .sending(requests::create(collection, object))
            .differs("exemptions", &[Calls], 201)
    })
    .into()
}
