//! What is refused in manifests or reported as a hazard, and where.

use admission_gateway_tests::{Workdir, merged};
use serde_json::json;

use super::*;

#[tokio::test]
async fn what_cannot_be_run_is_an_error_with_the_policy_the_line_and_the_feature() {
    let expression = |source: &str| json!({"validations": [{"expression": source}]});
    let bound = |changes| {
        vec![
            policy(changes),
            binding("b", json!({})),
            binding("c", json!({})),
        ]
    };
    let kyverno = |changes| {
        vec![manifest(
            "policies.kyverno.io/v1",
            "ValidatingPolicy",
            "k",
            spec(changes),
        )]
    };
    let other = |api_version, kind| vec![manifest(api_version, kind, "x", json!({}))];
    let unplaced = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "limits"}});
    let by_name = with_params(json!({"name": "limits"}));
    let scalers = json!({"resourceRules": [merged(rule("autoscaling", "horizontalpodautoscalers"), json!({"apiVersions": ["v1"]}))], "matchPolicy": "Exact"});
    let condition =
        json!({"matchConditions": [{"name": "c", "expression": "namespaceObject != null"}]});
    let secret = json!({"paramKind": {"apiVersion": "v1", "kind": "Secret"}});
    let unquoted = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "limits", "namespace": "a"}, "data": {"on": true}});
    let selecting = |key: &str| json!({"namespaceSelector": {"matchLabels": {key: "a"}}});
    for (objects, line, said) in [
        (
            [&by_name[..], &[unquoted]].concat(),
            "true",
            "must be text; quote it",
        ),
        (
            with_params(json!({"selector": {"matchLabels": {"a b": "c"}}})).into(),
            "matchLabels",
            "can't be the key of a label",
        ),
        (
            vec![
                policy(json!({"matchConstraints": selecting("a b")})),
                binding("b", json!({"matchResources": selecting("c")})),
            ],
            "matchLabels",
            "Policy/network: \"a b\" can't be the key",
        ),
        (
            other("policies.kyverno.com/v1", "NamespacedValidatingPolicy"),
            "kind:",
            "`apiVersion` must be",
        ),
        (
            bound(expression("authorizer.path('/').check('get').allowed()")),
            "authorizer",
            "ValidatingAdmissionPolicy/network: only the API server can evaluate `authorizer`",
        ),
        (
            vec![policy(expression("format.uri().validate('a') == null"))],
            "format",
            "only the API server can evaluate `format.uri`",
        ),
        (
            bound(expression("params.x == 1")),
            "params.x",
            "`params` needs a value",
        ),
        (
            bound(condition),
            "namespaceObject",
            "never set in a condition",
        ),
        (
            bound(json!({"validation": []})),
            "validation:",
            "did you mean `validations`?",
        ),
        (
            bound(json!({"matchConstraints": {"resourceRules": null}})),
            "matchConstraints",
            "needs `resourceRules`",
        ),
        (
            vec![policy(json!({})), policy(json!({}))],
            "name: network",
            "has a policy of this name too",
        ),
        (
            vec![binding("b", json!({}))],
            "policyName",
            "Binding/b: the files hold no policy named \"network\"",
        ),
        (
            vec![
                policy(json!({})),
                binding("b", json!({"validationActions": []})),
            ],
            "validationActions",
            "needs Deny, Warn or Audit",
        ),
        (
            vec![
                policy(json!({})),
                binding("b", json!({"matchResources": scalers})),
            ],
            "matchResources",
            "needs the policy's `matchPolicy`",
        ),
        (
            with_params(json!({"name": "a", "selector": {}})).into(),
            "paramRef",
            "either `name` or `selector`",
        ),
        (
            [&by_name[..], &[unplaced]].concat(),
            "metadata",
            "ConfigMap/limits: a parameter object needs its `namespace`",
        ),
        (
            vec![policy(secret), by_name[1].clone()],
            "paramRef",
            "a Secret can't be a parameter",
        ),
        (
            kyverno(expression(
                "resource.Get('v1', 'configmaps', 'a', 'b') != null",
            )),
            "resource.Get",
            "ValidatingPolicy/k: `resource` is from one of Kyverno's own CEL libraries",
        ),
        (
            kyverno(expression(
                "image(object.spec.containers[0].image).registry() == 'a'",
            )),
            "image(",
            "`image` is from one of Kyverno's own",
        ),
        (
            kyverno(json!({"evaluation": {"mode": "JSON"}})),
            "mode",
            "only a policy on Kubernetes' objects",
        ),
        (
            other("policies.kyverno.io/v1", "MutatingPolicy"),
            "kind:",
            "MutatingPolicy/x: of Kyverno's policies only",
        ),
        (
            other("policies.kyverno.io/v1", "GeneratingPolicy"),
            "kind:",
            "leave mutating, generating",
        ),
        (
            other("policies.kyverno.io/v1", "PolicyException"),
            "kind:",
            "write it under `exceptions`",
        ),
        (
            other("kyverno.io/v1", "ClusterPolicy"),
            "kind:",
            "rewrite it as one",
        ),
        (
            other(
                "admissionregistration.k8s.io/v1beta1",
                "MutatingAdmissionPolicy",
            ),
            "kind:",
            "no mutating policy",
        ),
        (
            other(
                "admissionregistration.k8s.io/v1",
                "ValidatingAdmissionPolcy",
            ),
            "kind:",
            "no kind of policy",
        ),
        (
            other("v1", "ValidatingAdmissionPolicy"),
            "kind:",
            "`apiVersion` must be",
        ),
        (
            other("constraints.gatekeeper.sh/v1beta1", "K8sRequiredLabels"),
            "kind:",
            "Gatekeeper's own kinds",
        ),
    ] {
        let (directory, text) = (including(&objects), yaml(&objects));
        let checked = directory.run("check -o json").await;
        let errors = checked.json()["errors"].take();
        assert_eq!(
            (checked.status, errors.as_array().unwrap().len()),
            (1, 1),
            "{said}: {errors:#}"
        );
        let written = text
            .lines()
            .nth(errors[0]["line"].as_u64().unwrap() as usize - 1)
            .unwrap();
        assert!(
            errors[0]["file"] == "policies/all.yaml" && written.contains(line),
            "{errors:#}\n{text}"
        );
        assert!(
            errors[0]["message"].as_str().unwrap().contains(said),
            "{errors:#}"
        );

        let imported = directory.run("import policies/all.yaml").await;
        let place = format!("policies/all.yaml:{}:", errors[0]["line"]);
        assert!(
            imported.status == 2 && imported.stdout.is_empty(),
            "{imported:#?}"
        );
        assert!(
            imported.stderr.contains(&place) && imported.stderr.contains(said),
            "{imported:#?}"
        );
    }
}

#[tokio::test]
async fn only_the_admin_includes_manifests_and_never_a_secret_or_a_webhook() {
    let team = json!({"backends": [], "routes": [], "include": [{"name": "shop", "files": "shop/*.yaml", "namespaces": ["shop"]}]});
    let of_team = Workdir::new(team).with("shop/a.yaml", yaml(&[policy(json!({}))]));
    let webhook = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"});
    for (directory, said) in [
        (including(&[pod(json!({}))]), "no included file holds one"),
        (of_team, "this is a Kubernetes manifest"),
        (
            including(&[json!({"kind": "Config", "routes": []})]),
            "has no `kind`; remove it",
        ),
        (
            including(&[json!({"kind": "List", "items": []})]),
            "the file is empty",
        ),
        (
            including(&[json!({"apiVersion": "v1", "kind": "Secret"})]),
            "can't hold a Secret",
        ),
        (
            including(&[webhook]),
            "`import` converts webhook configurations",
        ),
        (
            including(&[policy(json!({})), json!({"routes": []})]),
            "this has no `kind`",
        ),
    ] {
        let checked = directory.run("check").await;
        assert!(
            checked.status == 1 && checked.stdout.contains(said),
            "{checked:#?}"
        );
    }
}

#[tokio::test]
async fn a_policy_that_enforces_nothing_is_a_hazard_that_can_be_accepted() {
    let warning = |changes| binding("b", merged(json!({"validationActions": ["Warn"]}), changes));
    let services = json!({"matchResources": {"resourceRules": [rule("", "services")]}});
    let misspelt =
        json!({"matchConstraints": {"resourceRules": [rule("", "pods"), rule("", "Service")]}});
    let [reading, _] = with_params(json!({}));
    for (objects, name, said) in [
        (
            vec![reading.clone(), warning(json!({}))],
            "b",
            "it has no `paramRef`",
        ),
        (
            vec![reading, warning(json!({"paramRef": {"name": "a"}}))],
            "b",
            "objects to every request",
        ),
        (
            vec![policy(json!({}))],
            "network",
            "no binding gives it any request",
        ),
        (
            vec![policy(json!({})), warning(services)],
            "b",
            "no binding gives it any request",
        ),
        (
            vec![policy(misspelt), warning(json!({}))],
            "b",
            "resourceRules[1]: ValidatingAdmissionPolicy/network: the rule loses a part",
        ),
        (
            vec![
                with_params(json!({}))[0].clone(),
                warning(json!({"paramRef": {"name": "a", "parameterNotFoundAction": "Allow"}})),
            ],
            "b",
            "the files hold no such ConfigMap",
        ),
    ] {
        let directory = including(&objects);
        let checked = directory.run("check --strict").await;
        assert!(
            checked.status == 1
                && checked.stdout.contains(said)
                && checked.stdout.contains("[NoEffect]"),
            "{checked:#?}"
        );
        let accepted = format!(
            "acceptedHazards: [{{name: NoEffect, route: {name}, reason: known}}], backends"
        );
        let directory = directory.with("gateway.yaml", INCLUDING.replace("backends", &accepted));
        directory.run("check --strict").await.success();
    }
}

#[tokio::test]
async fn a_team_cannot_multiply_its_policy_by_parameter_objects() {
    let team = json!({"backends": [], "routes": [], "include": [{"name": "shop", "files": "shop/*.yaml", "namespaces": ["shop"]}]});
    let cel = json!({"paramObjects": {"items": [1, 2]}, "validations": [{"expression": "false"}]});
    let directory = Workdir::new(team).with(
        "shop/a.yaml",
        json!({"backends": [{"name": "a", "cel": cel}]}).to_string(),
    );
    let checked = directory.run("check").await;
    assert!(
        checked.status == 1
            && checked
                .stdout
                .contains("cel.paramObjects: is for the admin's"),
        "{checked:#?}"
    );
}

#[tokio::test]
async fn names_and_exclusions_do_not_narrow_an_outage() {
    let named = merged(rule("", "services"), json!({"resourceNames": ["a"]}));
    for (narrowing, place) in [
        (
            json!({"resourceRules": [named]}),
            "spec.matchConstraints.resourceRules",
        ),
        (
            json!({"excludeResourceRules": [named]}),
            "spec.matchResources.excludeResourceRules",
        ),
    ] {
        let services = json!({"matchConstraints": {"resourceRules": [rule("", "services")]}, "validations": [{"expression": "false"}]});
        let directory = including(&[
            policy(services),
            binding("b", json!({"matchResources": narrowing})),
        ]);
        let hazards = directory.run("check -o json").await.json()["hazards"].take();
        assert_eq!(
            json!([hazards[0]["name"], hazards[0]["place"]]),
            json!(["WiderOutage", place])
        );
    }
}
