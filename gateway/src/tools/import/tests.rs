use std::path::Path;

use admission_gateway_backends::Review;
use admission_gateway_config::{Config, MatchPolicy, Overrides, Rule};
use serde_json::{Value, json};

use super::{Imported, Manifests, convert};
use crate::engine::routing::rule::{self, RuleFit};
use crate::engine::snapshot::Checked;

fn rule(groups: &[&str], version: &str, resources: &[&str]) -> Value {
    json!({"apiGroups": groups, "apiVersions": [version], "operations": ["CREATE"], "resources": resources})
}

fn webhook(name: &str, changes: Value) -> Value {
    let mut webhook = json!({
        "name": name,
        "clientConfig": {"service": {"name": "hook", "namespace": "policy"}},
        "rules": [rule(&[""], "v1", &["pods"])],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    json_patch::merge(&mut webhook, &changes);
    webhook
}

fn configuration(phase: &str, name: &str, webhooks: &[Value]) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": format!("{phase}WebhookConfiguration"),
        "metadata": {"name": name},
        "webhooks": webhooks,
    })
}

fn one(changes: Value) -> Value {
    configuration("Validating", "c", &[webhook("a.b.c", changes)])
}

fn attempt(document: &Value) -> Result<Imported, String> {
    let mut manifests = Manifests::default();
    let added = manifests.add("in.json", format!("{document:#}").as_bytes());
    added
        .and_then(|()| convert(&manifests))
        .map_err(|problems| problems.to_string())
}

/// The result as it is read back, and the notes.
fn import(document: &Value) -> (Config, String) {
    let Imported { yaml, notes } = attempt(document).unwrap();
    let checked = Checked::parse(Path::new("out"), yaml.as_bytes(), &Overrides::default());
    (checked.unwrap().config, notes.join("\n"))
}

fn names(config: &Config) -> Vec<&str> {
    config.backends.iter().map(|b| b.name.as_str()).collect()
}

#[test]
fn each_api_version_has_its_own_defaults() {
    let summary = |document: &Value| {
        let (config, _) = import(document);
        let (backend, matcher) = (&config.backends[0], &config.routes[0].matcher);
        let skips_dry_runs = matcher.match_conditions.len();
        json!([
            backend.failure_policy,
            backend.timeout,
            backend.review_version,
            matcher.match_policy,
            skips_dry_runs
        ])
    };
    assert_eq!(
        summary(&one(json!({}))),
        json!(["Fail", "10s", "v1", "Equivalent", 0])
    );
    let mut old = one(json!({"sideEffects": null, "admissionReviewVersions": null}));
    old["apiVersion"] = "admissionregistration.k8s.io/v1beta1".into();
    assert_eq!(
        summary(&old),
        json!(["Ignore", "30s", "v1beta1", "Exact", 1])
    );
}

#[test]
fn urls_are_those_that_the_api_server_would_call() {
    for (written, url) in [
        (json!({}), "https://hook.policy.svc/"),
        (
            json!({"service": {"port": 9443, "path": "/v1/admit/"}}),
            "https://hook.policy.svc:9443/v1/admit",
        ),
        (
            json!({"service": null, "url": "https://example.com//a/b/"}),
            "https://example.com/a/b",
        ),
    ] {
        let (config, _) = import(&one(json!({"clientConfig": written})));
        assert_eq!(
            config.backends[0].http.as_ref().unwrap().url.as_deref(),
            Some(url)
        );
    }
}

#[test]
fn mutators_are_ordered_by_configuration_name_and_namesakes_are_told_apart() {
    let hook = |name| webhook(name, json!({}));
    let (config, notes) = import(&json!([
        configuration("Mutating", "a-9", &[hook("x.y.z"), hook("b.b.b")]),
        configuration("Validating", "v", &[hook("x.y.z"), hook("x.y.z-2")]),
        configuration("Mutating", "a-10", &[hook("stale.b.b")]),
        configuration("Mutating", "a-10", &[hook("x.y.z")]),
    ]));
    assert_eq!(
        names(&config),
        ["x.y.z-mutating", "x.y.z-3", "b.b.b", "x.y.z", "x.y.z-2"]
    );
    assert!(
        config
            .routes
            .iter()
            .map(|route| &route.backends[0])
            .eq(names(&config))
    );
    assert!(notes.contains("a-10 appears more than once"), "{notes}");
    assert!(notes.contains("a-9: named x.y.z-3"), "{notes}");
}

#[test]
fn only_what_needs_the_api_server_is_dedicated() {
    let conditions = json!([
        {"name": "plain", "expression": "request.name != 'x'"},
        {"name": "asks", "expression": "authorizer.requestResource.check('x').allowed()"},
    ]);
    let (config, _) = import(&configuration(
        "Validating",
        "c",
        &[
            webhook("asks.b.c", json!({"matchConditions": conditions})),
            webhook(
                "pins.b.c",
                json!({"rules": [rule(&["example.com"], "v1", &["widgets"])]}),
            ),
            webhook("wide.b.c", json!({"rules": [rule(&["*"], "*", &["*"])]})),
            webhook("pods.b.c", json!({})),
        ],
    ));
    let dedicated: Vec<_> = config.backends.iter().map(|b| b.dedicated).collect();
    assert_eq!(dedicated, [true, true, false, false]);
    assert_eq!(json!(config.backends[0].api_server_conditions), conditions);
    assert_eq!(config.routes[0].matcher.match_conditions.len(), 1);
}

#[test]
fn what_would_behave_differently_is_noted() {
    let marked = |metadata: Value| {
        let mut document = one(json!({}));
        json_patch::merge(&mut document["metadata"], &metadata);
        document
    };
    let mutators = |changes: [Value; 2]| {
        let [first, second] = changes;
        configuration(
            "Mutating",
            "m",
            &[webhook("a.b.c", first), webhook("d.e.f", second)],
        )
    };
    let again = json!({"reinvocationPolicy": "IfNeeded"});
    let slow = json!({"timeoutSeconds": 20});
    for (document, words) in [
        (one(json!({})), "`caBundleFrom` follows it"),
        (one(json!({})), "no longer called in kube-system"),
        (
            one(
                json!({"clientConfig": {"caBundle": "Cg==", "service": null, "url": "https://example.com"}}),
            ),
            "a.b.c: there is no caBundle with a certificate",
        ),
        (one(json!({"timeoutSeconds": 30})), "cut off after 29.5s"),
        (
            one(json!({"namespaceSelecter": {}})),
            "ignoring the unknown key",
        ),
        (one(json!({"rules": []})), "import it from the cluster"),
        (
            one(json!({"rules": [rule(&["*"], "*", &["*"])]})),
            "no longer called for Leases",
        ),
        (
            one(json!({"name": "validate.admission-gateway.internal"})),
            "a gateway's own",
        ),
        (
            marked(json!({"annotations": {"cert-manager.io/inject-ca-from": "ns/cert"}})),
            "may get new CAs",
        ),
        (
            marked(json!({"ownerReferences": [{"kind": "Namespace", "name": "x"}]})),
            "Namespace/x, which may put it back",
        ),
        (
            marked(json!({"labels": {"helm.toolkit.fluxcd.io/name": "x"}})),
            "HelmRelease x, which may put it back",
        ),
        (
            mutators([json!({}), json!({})]),
            "d.e.f: the API server's defaults",
        ),
        (
            mutators([slow.clone(), slow]),
            "d.e.f: earlier mutators can use up",
        ),
        (
            mutators([again, json!({})]),
            "a.b.c: no longer called again",
        ),
    ] {
        let (_, notes) = import(&document);
        assert!(notes.contains(words), "{words} is not in {notes}");
    }
}

#[test]
fn what_the_api_server_would_refuse_is_an_error_at_its_place() {
    let broken = json!([{"name": "c", "expression": "object.("}]);
    let secret_url = json!({"service": null, "url": "https://user:hunter2@example.com"});
    for (changes, place) in [
        (
            json!({"failurePolicy": "fail"}),
            "webhooks[0].failurePolicy: ",
        ),
        (
            json!({"timeoutSeconds": 31}),
            "webhooks[0].timeoutSeconds: ",
        ),
        (
            json!({"matchConditions": broken}),
            "webhooks[0].matchConditions[0].expression: ",
        ),
        (
            json!({"objectSelector": {"matchLabels": {"a": "*"}}}),
            "webhooks[0].objectSelector.matchLabels.a: ",
        ),
        (
            json!({"clientConfig": {"service": {"namespace": "${NS}"}}}),
            "webhooks[0].clientConfig.service: ",
        ),
        (
            json!({"clientConfig": secret_url}),
            "webhooks[0].clientConfig: ",
        ),
        (
            json!({"admissionReviewVersions": ["v2"]}),
            "webhooks[0].admissionReviewVersions: ",
        ),
    ] {
        let error = attempt(&one(changes)).err().unwrap();
        assert!(
            error.starts_with("in.json:") && error.contains(place),
            "{error}"
        );
        assert!(!error.contains("hunter2"));
    }
}

#[test]
fn awkward_text_survives_being_written() {
    let values = [
        "no", "y", "1.10", "0x1F", "010", "1e3", "null", "1_000", "", "On",
    ];
    let labels: serde_json::Map<_, _> =
        values.iter().map(|v| (format!("k{v}"), json!(v))).collect();
    let selector = json!({"matchLabels": labels, "matchExpressions": [{"key": "true", "operator": "In", "values": values}]});
    let conditions = json!([
        {"name": "1", "expression": "true"},
        {"name": "2", "expression": "  request.name != 'a: b # c' &&\n\n\trequest.name != \"\u{2028}\u{85}é\"\n"},
    ]);
    let mut document = one(json!({"objectSelector": selector, "matchConditions": conditions}));
    document["metadata"]["name"] = "x\nroutes: []".into();
    let matcher = &import(&document).0.routes[0].matcher;
    assert_eq!(json!(matcher.object_selector), selector);
    assert_eq!(json!(matcher.match_conditions), conditions);
}

#[test]
fn pruned_rules_match_the_same_requests() {
    let reviews = [
        ("", "pods", "", "CREATE", "ns"),
        ("", "pods", "exec", "CONNECT", "ns"),
        ("", "pods", "status", "UPDATE", "ns"),
        ("", "nodes", "", "CREATE", ""),
        ("apps", "deployments", "", "CREATE", "ns"),
        ("apps", "deployments", "scale", "UPDATE", "ns"),
        ("example.com", "widgets", "", "CREATE", "ns"),
    ]
    .map(|(group, resource, sub, operation, namespace)| {
        let request = json!({
            "uid": "1", "operation": operation, "namespace": namespace, "subResource": sub,
            "kind": {"group": group, "version": "v1", "kind": "Any"},
            "resource": {"group": group, "version": "v1", "resource": resource},
        });
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        Review::parse(review.to_string().into()).unwrap()
    });
    let (mut random, mut matches) = (fastrand::Rng::with_seed(7), 0);
    for _ in 0..400 {
        let mut some = |pool: &str| -> Vec<String> {
            let count = random.usize(1..=3);
            random.choose_multiple(pool.split(' ').map(str::to_owned), count)
        };
        let written = json!({
            "apiGroups": some(" apps core apps/v1 extensions example.com *"),
            "apiVersions": some("v1 v1beta1 V1 *"),
            "operations": some("CREATE UPDATE CONNECT *"),
            "resources": some("pods Pod pod pods/exec pods/* pods/logs nodes deployments */scale widgets * */*"),
            "scope": some("* Cluster Namespaced")[0],
        });
        let (config, _) = import(&one(json!({"rules": [written]})));
        let before: [Rule; 1] = [serde_json::from_value(written).unwrap()];
        let after = config
            .routes
            .first()
            .map_or(&[][..], |route| &route.matcher.rules);
        for review in &reviews {
            let fit = rule::fit(&before, MatchPolicy::Exact, review);
            assert_eq!(
                rule::fit(after, MatchPolicy::Exact, review),
                fit,
                "{before:?}"
            );
            matches += usize::from(fit == RuleFit::Matches);
        }
    }
    assert!(matches > 100, "{matches}");
}
