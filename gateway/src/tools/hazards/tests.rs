mod workloads;

use std::path::Path;

use admission_gateway_config::{Exempt, Overrides};
use serde_json::{Value, json};

use crate::engine::snapshot::Checked;

fn rule(group: &str, version: &str, resources: &[&str]) -> Value {
    json!({"apiGroups": [group], "apiVersions": [version], "operations": ["CREATE", "UPDATE"], "resources": resources})
}

fn pods() -> Value {
    rule("", "v1", &["pods", "pods/ephemeralcontainers"])
}

fn merged(mut base: Value, changes: Value) -> Value {
    json_patch::merge(&mut base, &changes);
    base
}

fn backend(name: &str, changes: Value) -> Value {
    merged(
        json!({"name": name, "http": {"url": "https://policy.example.com"}}),
        changes,
    )
}

fn route(backend: &str, rule: Value, clauses: Value) -> Value {
    json!({"name": backend, "backends": [backend], "match": merged(json!({"rules": [rule]}), clauses)})
}

/// One backend with one route.
fn single(settings: Value, rule: Value, clauses: Value) -> Value {
    json!({"backends": [backend("a", settings)], "routes": [route("a", rule, clauses)]})
}

fn on(rule: Value) -> Value {
    single(json!({}), rule, json!({}))
}

fn with(config: &Value, pointer: &str, changes: Value) -> Value {
    let mut config = config.clone();
    json_patch::merge(config.pointer_mut(pointer).unwrap(), &changes);
    config
}

fn hazards(config: &Value) -> Vec<String> {
    let text = config.to_string();
    let checked =
        Checked::parse(Path::new("test"), text.as_bytes(), &Overrides::default()).unwrap();
    let found = super::of(&checked.config).into_iter();
    found
        .map(|(_, fault)| format!("{}: {}", fault.place, fault.message))
        .collect()
}

/// The configuration has just this hazard, and each remedy clears it.
#[track_caller]
fn assert_hazard(config: &Value, words: &str, remedies: &[(&str, Value)]) {
    let found = hazards(config);
    assert!(found.len() == 1 && found[0].contains(words), "{found:#?}");
    for (pointer, changes) in remedies {
        assert_clean(&with(config, pointer, changes.clone()));
    }
}

#[track_caller]
fn assert_clean(config: &Value) {
    assert_eq!(hazards(config), [""; 0], "{config}");
}

fn exempting(resource: &str) -> Value {
    let mut resources = Exempt::default().resources;
    resources.push(resource.into());
    json!({"exempt": {"resources": resources}})
}

const BACKEND: &str = "/backends/0";
const MATCH: &str = "/routes/0/match";
const RULE: &str = "/routes/0/match/rules/0";

#[test]
fn ordinary_policies_have_none() {
    assert_clean(&on(pods()));
    assert_clean(&on(rule("apps", "v1", &["deployments"])));
    assert_clean(&on(rule(
        "example.com",
        "v1alpha1",
        &["widgets", "metadata"],
    )));
    assert_clean(&on(rule(
        "autoscaling",
        "v2",
        &["horizontalpodautoscalers"],
    )));
}

#[test]
fn a_blocking_route_may_not_cover_its_own_backends_pods() {
    let url = json!({"http": {"url": "http://a.policy.svc.cluster.local:8080"}});
    let others =
        json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["policy"]});
    assert_hazard(
        &single(url, pods(), json!({})),
        "in namespace policy",
        &[
            ("", json!({"registration": {"service": "policy/gateway"}})),
            (
                MATCH,
                json!({"namespaceSelector": {"matchExpressions": [others]}}),
            ),
            (
                MATCH,
                json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}}),
            ),
            (BACKEND, json!({"failurePolicy": "Ignore"})),
            ("/routes/0", json!({"action": "Warn"})),
        ],
    );
}

#[test]
fn lifted_exemptions_that_would_lock_the_cluster_are_named() {
    let lifted = |config, exempt| {
        with(
            &config,
            "",
            json!({"registration": {"service": "own/gateway", "exempt": exempt}}),
        )
    };
    assert_hazard(
        &lifted(on(pods()), json!({"namespaces": []})),
        "kube-system",
        &[],
    );
    assert_hazard(
        &lifted(on(pods()), json!({"ownNamespace": false})),
        "Pods of the gateway",
        &[],
    );
    let leases = on(rule("coordination.k8s.io", "v1", &["leases"]));
    assert_hazard(&lifted(leases, json!({"resources": []})), "leadership", &[]);
}

#[test]
fn a_blocking_route_on_nodes_or_certificate_requests_is_named() {
    let nodes = on(rule("", "v1", &["nodes"]));
    assert_hazard(
        &nodes,
        "Nodes can't join",
        &[(BACKEND, json!({"failurePolicy": "Ignore"}))],
    );
    let exempt = exempting("certificatesigningrequests.certificates.k8s.io");
    assert_hazard(
        &on(rule("certificates.k8s.io", "*", &["*"])),
        "renew their certificates",
        &[
            ("", json!({"registration": exempt})),
            (RULE, json!({"scope": "Namespaced"})),
        ],
    );
}

#[test]
fn an_entry_wider_than_its_routes_is_named() {
    let prod = json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}});
    let config = json!({
        "backends": [backend("a", json!({})), backend("b", json!({}))],
        "routes": [route("a", pods(), prod.clone()), route("b", rule("apps", "v1", &["*"]), json!({}))],
    });
    assert_hazard(
        &config,
        "routes[0].match.namespaceSelector: ",
        &[
            (BACKEND, json!({"dedicated": true})),
            ("/routes/1/match", prod),
            (
                "/routes/1/match",
                json!({"rules": [rule("", "*", &["pods/*"])]}),
            ),
            ("/backends/1", json!({"failurePolicy": "Ignore"})),
        ],
    );
    let conditions =
        json!({"matchConditions": [{"name": "c", "expression": "request.name != 'x'"}]});
    let registered =
        json!({"dedicated": true, "apiServerConditions": conditions["matchConditions"]});
    assert_hazard(
        &single(json!({}), pods(), conditions),
        "apiServerConditions",
        &[(BACKEND, registered)],
    );
}

#[test]
fn a_fail_open_mutator_in_a_fail_closed_entry_is_named() {
    let config = json!({
        "backends": [
            backend("a", json!({"mutating": true, "failurePolicy": "Ignore"})),
            backend("b", json!({"mutating": true})),
        ],
        "routes": [route("a", rule("apps", "v1", &["*"]), json!({})), route("b", pods(), json!({}))],
    });
    let remedies = [
        (BACKEND, json!({"dedicated": true})),
        (MATCH, json!({"rules": [pods()]})),
    ];
    assert_hazard(&config, "routes[0].backends: ", &remedies);
}

#[test]
fn a_policy_that_kubectl_debug_gets_round_is_named() {
    let config = on(rule("", "v1", &["pods"]));
    assert_hazard(
        &config,
        "pods/ephemeralcontainers is not",
        &[
            (RULE, json!({"resources": ["pods/*"]})),
            (BACKEND, json!({"mutating": true})),
            ("/routes/0", json!({"action": "Audit"})),
        ],
    );
    let creates = hazards(&with(&on(pods()), RULE, json!({"operations": ["CREATE"]})));
    assert!(creates.len() == 2 && creates.iter().all(|one| one.contains("add UPDATE")));
}

#[test]
fn a_policy_on_replicas_that_kubectl_scale_gets_round_is_named() {
    let view = json!({"view": {"only": ["/object/spec/replicas"]}});
    let config = single(view, rule("apps", "v1", &["deployments"]), json!({}));
    let both = json!({"resources": ["deployments", "deployments/scale"]});
    assert_hazard(&config, "kubectl scale", &[(RULE, both)]);
}

#[test]
fn an_object_selector_on_a_subresource_without_labels_is_named() {
    let selector = json!({"objectSelector": {"matchLabels": {"app": "web"}}});
    let config = single(
        json!({}),
        rule("apps", "v1", &["deployments/scale"]),
        selector,
    );
    let status = json!({"resources": ["deployments/status"]});
    assert_hazard(&config, "does not carry the labels", &[(RULE, status)]);
}

#[test]
fn a_wildcard_that_sends_secrets_away_is_named() {
    let config = single(
        json!({"failurePolicy": "Ignore"}),
        rule("*", "*", &["*/*"]),
        json!({}),
    );
    let view = |view| (BACKEND, json!({"view": view}));
    assert_hazard(
        &config,
        "values of Secrets to a",
        &[
            view(json!({"redactSecrets": true})),
            view(json!({"only": ["/object/metadata/labels"]})),
            view(json!({"omit": ["/object", "/oldObject"]})),
            (
                BACKEND,
                json!({"http": null, "ownership": {"denyProtectionLoss": false}}),
            ),
            (
                MATCH,
                json!({"rules": [rule("*", "*", &["*/*"]), rule("", "v1", &["secrets"])]}),
            ),
        ],
    );
    for leaky in [
        json!({"only": ["/object/metadata"]}),
        json!({"omit": ["/object"]}),
    ] {
        assert_hazard(
            &with(&config, BACKEND, json!({"view": leaky})),
            "Secrets",
            &[],
        );
    }
}

#[test]
fn what_an_exemption_hides_is_named() {
    let lift = |exempt| [("", json!({"registration": {"exempt": exempt}}))];
    assert_hazard(
        &on(rule("", "v1", &["events"])),
        "events are exempt",
        &lift(json!({"resources": []})),
    );
    let system = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}});
    let config = single(json!({}), rule("apps", "v1", &["*"]), system);
    assert_hazard(
        &config,
        "kube-system is exempt",
        &lift(json!({"namespaces": []})),
    );
}

#[test]
fn a_pinned_version_beside_a_wider_rule_is_named() {
    let pair = |pinned, other| {
        json!({
            "backends": [backend("a", json!({})), backend("b", json!({}))],
            "routes": [route("a", pinned, json!({})), route("b", other, json!({}))],
        })
    };
    let widgets = |version| rule("example.com", version, &["widgets"]);
    assert_hazard(
        &pair(widgets("v1"), rule("example.com", "*", &["*"])),
        "set `dedicated: true` on a",
        &[
            (BACKEND, json!({"dedicated": true})),
            (MATCH, json!({"matchPolicy": "Exact"})),
            ("/routes/1/match/rules/0", json!({"operations": ["DELETE"]})),
            ("/routes/1/match/rules/0", json!({"resources": ["gadgets"]})),
        ],
    );
    assert_clean(&pair(widgets("v1"), widgets("v1")));
    assert_clean(&pair(
        rule("apps", "v1", &["deployments"]),
        rule("apps", "*", &["*"]),
    ));
}

#[test]
fn what_a_newer_cluster_serves_is_no_hazard() {
    for (group, version, resource) in [
        (
            "storagemigration.k8s.io",
            "v1beta1",
            "storageversionmigrations",
        ),
        ("resource.k8s.io", "v1", "devicetaintrules"),
        ("resource.k8s.io", "v1alpha3", "resourcepoolstatusrequests"),
        ("scheduling.k8s.io", "v1alpha1", "workloads"),
        ("scheduling.k8s.io", "v1beta1", "podgroups"),
        ("scheduling.k8s.io", "v1alpha2", "*"),
        ("lifecycle.k8s.io", "v1alpha1", "evictionrequests"),
    ] {
        assert_eq!(hazards(&on(rule(group, version, &[resource]))), [""; 0]);
    }
}

#[test]
fn routes_that_probably_match_nothing_are_named() {
    for (rule, words) in [
        (
            rule("scheduling.k8s.io", "v1beta1", &["priorityclasses"]),
            "no longer serves",
        ),
        (rule("example.com", "v1", &["widget"]), "looks singular"),
        (
            rule("batch", "v1beta1", &["cronjobs"]),
            "no longer serves v1beta1",
        ),
        (
            rule("autoscaling", "v2beta2", &["*"]),
            "no longer serves v2beta2",
        ),
        (rule("extensions", "*", &["ingresses"]), "no longer serves"),
        (
            rule("policy", "*", &["podsecuritypolicies"]),
            "is not known",
        ),
        (
            merged(
                rule("", "v1", &["pods"]),
                json!({"operations": ["CONNECT"]}),
            ),
            "only for subresources",
        ),
    ] {
        assert_hazard(&on(rule), words, &[]);
    }
    let scanner = json!({"http": null, "imagePolicy": {"url": "https://scanner.example.com"}});
    let config = single(scanner, rule("apps", "v1", &["deployments"]), json!({}));
    assert_hazard(
        &config,
        "passes unchecked",
        &[(MATCH, json!({"rules": [pods()]}))],
    );
}

#[test]
fn settings_that_do_nothing_or_trust_anyone_are_named() {
    assert_hazard(&json!({"backends": [], "routes": []}), "no routes", &[]);
    let spare = json!({"backends": [backend("a", json!({})), backend("b", json!({}))]});
    assert_hazard(
        &with(&on(pods()), "", spare),
        "backends[1].name: b is unused",
        &[],
    );
    let probe = json!({"events": {"probe": {"rules": [rule("apps", "v1", &["deployments"])]}}});
    assert_hazard(&with(&on(pods()), "", probe), "Events are off", &[]);
    let client_ca = json!({"server": {"tls": {"clientCaFile": "ca.crt"}}});
    let events = with(&on(pods()), "", json!({"events": {"enabled": true}}));
    assert_hazard(&events, "forge a review", &[("", client_ca)]);
}

#[test]
fn a_condition_may_not_compare_with_the_wrong_letter_case() {
    let clauses = |text: &str| json!({"matchConditions": [{"name": "c", "expression": text}]});
    for (wrong, right) in [
        (
            "request.operation == 'create'",
            "request.operation == 'CREATE'",
        ),
        (
            "request.operation in ['CREATE', \"PATCH\"]",
            "request.operation in ['CREATE', 'UPDATE']",
        ),
        ("object.kind == 'pod'", "object.kind == 'Pod'"),
        (
            "request.resource.resource != 'Pod'",
            "request.resource.resource != 'pods'",
        ),
    ] {
        let config = single(json!({"failurePolicy": "Ignore"}), pods(), clauses(wrong));
        assert_hazard(&config, "is never", &[(MATCH, clauses(right))]);
    }
}

#[test]
fn a_selector_may_not_contradict_itself() {
    let term = |operator: &str, values: &[&str]| json!({"key": "env", "operator": operator, "values": values});
    let clauses = |term| json!({"objectSelector": {"matchLabels": {"env": "prod"}, "matchExpressions": [term]}});
    for wrong in [
        term("In", &["test"]),
        term("NotIn", &["prod"]),
        term("DoesNotExist", &[]),
    ] {
        let remedies = [
            term("In", &["test", "prod"]),
            term("NotIn", &["test"]),
            term("Exists", &[]),
        ];
        let remedies = remedies.map(|term| (MATCH, clauses(term)));
        assert_hazard(
            &single(json!({}), pods(), clauses(wrong)),
            "matches nothing",
            &remedies,
        );
    }
}

#[test]
fn routes_that_split_by_one_label_are_no_wider_than_their_entry() {
    let split = |one: Value, other: Value, rule: Value| {
        let routes = [
            route("a", pods(), json!({"namespaceSelector": one})),
            route("b", rule, json!({"namespaceSelector": other})),
        ];
        json!({"backends": [backend("a", json!({})), backend("b", json!({}))], "routes": routes})
    };
    let is = |key: &str, value| json!({"matchLabels": {key: value}});
    let not_prod =
        json!({"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["prod"]}]});
    assert_clean(&split(is("env", "dev"), is("env", "prod"), pods()));
    assert_clean(&split(not_prod, is("env", "prod"), pods()));
    // These leave a gap: namespaces with neither label, and Services in `dev`.
    let services = rule("", "v1", &["services"]);
    for gap in [
        split(is("env", "dev"), is("tier", "prod"), pods()),
        split(is("env", "dev"), is("env", "prod"), services),
    ] {
        let found = hazards(&gap);
        assert!(
            found.len() == 2 && found.iter().all(|one| one.contains("wider than the route")),
            "{found:#?}"
        );
    }
}
