//! Manifests in included files and in `import`, beside workloads, reloads and shadows.

use admission_gateway_tests::{Gateway, Workdir, cli, eventually, fixture};
use serde_json::{Value, json};

use super::*;

#[tokio::test]
async fn a_policy_on_pods_warns_of_workloads_unless_it_judges_them_itself() {
    let host = json!({"hostNetwork": true});
    let directory = including(&[policy(json!({})), binding("b", json!({}))]);
    assert_eq!(
        calls(&directory, &[pod(host.clone())]).await,
        ["Deny b: no host network"]
    );
    assert_eq!(
        calls(&directory, &[deployment(host.clone())]).await,
        ["Warn b: no host network"]
    );

    let wide = policy(json!({"matchConstraints": {"resourceRules": [rule("*", "*")]}}));
    let directory = including(&[
        wide,
        binding(
            "b",
            json!({"matchResources": {"resourceRules": [rule("", "pods")]}}),
        ),
    ]);
    assert_eq!(
        calls(&directory, &[deployment(host.clone())]).await,
        ["Warn b: no host network"]
    );

    let rules = [rule("", "pods"), rule("apps", "deployments")];
    let both = policy(
        json!({"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": "false"}]}),
    );
    let directory = including(&[both, binding("b", json!({}))]);
    assert_eq!(
        calls(&directory, &[deployment(host)]).await,
        ["Deny b: failed expression: false"]
    );
}

#[tokio::test]
async fn helm_values_hold_manifests_as_text_or_as_they_are() {
    let files = json!({"a.yaml": yaml(&[policy(json!({}))]), "b.yaml": binding("b", json!({}))});
    let values = json!({"config": {"include": [{"files": "own/*.yaml"}]}, "directories": {"own": {"files": files}}});
    let directory =
        Workdir::new(values).with("pod.json", pod(json!({"hostNetwork": true})).to_string());
    let reviewed = directory.run("review --values gateway.yaml pod.json").await;
    assert!(
        reviewed.status == 1 && reviewed.stdout.contains("no host network"),
        "{reviewed:#?}"
    );
}

#[tokio::test]
async fn import_keeps_every_parameter_and_expression_as_it_was() {
    let texts = [
        "no",
        "1.10",
        "007",
        "null",
        "",
        " a ",
        "a: b",
        "# c",
        "two\n  lines\n",
        "\ttab",
        "2027-01-24",
        "0x1f",
        "~",
        "é\u{2028}",
    ];
    let long = format!("{}  two spaces\n\n  and lines", "a long line ".repeat(20));
    let spec = json!({"texts": texts, "long": long, "numbers": [1, 1.5, -2], "on": true, "empty": [[], {}], "yes": {"1": "a"}});
    let expression = format!("params.spec != {spec:#}");
    let changes = json!({"paramKind": {"apiVersion": "example.com/v1", "kind": "Limit"}, "validations": [{"expression": expression, "message": "equal"}]});
    let objects = [
        policy(changes),
        binding("b", json!({"paramRef": {"name": "a"}})),
        manifest("example.com/v1", "Limit", "a", spec),
    ];
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let imported = cli(["import"])
        .stdin(list.to_string())
        .run()
        .await
        .success();
    assert_eq!(
        calls(&Workdir::new(&imported), &[pod(json!({}))]).await,
        ["Deny b: equal"],
        "{imported}"
    );
}

#[tokio::test]
async fn a_changed_parameter_is_served_and_a_broken_policy_is_not() {
    let limits = |most: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "limits", "namespace": "a"}, "data": {"most": most}});
    let [_, binding] = with_params(json!({"name": "limits", "namespace": "a"}));
    let counting = |source: &str| {
        policy(
            json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}, "validations": [{"expression": source}]}),
        )
    };
    let config: Value = serde_saphyr::from_str(INCLUDING).unwrap();
    let gateway = Gateway::builder(config)
        .file(
            "policies/a.yaml",
            yaml(&[
                counting("size(object.spec.containers) <= int(params.data.most)"),
                binding,
            ]),
        )
        .file("policies/b.yaml", yaml(&[limits("9")]));
    let (gateway, review) = (gateway.start().await, fixture("pod-create"));
    assert!(gateway.validate(&review).await.allowed());
    gateway.write("policies/b.yaml", yaml(&[limits("0")]));
    eventually("the parameter", async || {
        !gateway.validate(&review).await.allowed()
    })
    .await;
    gateway.write("policies/a.yaml", yaml(&[counting("authorizer == null")]));
    eventually("the refusal", async || {
        gateway.logs().contains("`authorizer`")
    })
    .await;
    assert!(!gateway.validate(&review).await.allowed());
}

#[tokio::test]
async fn a_shadow_is_asked_only_what_its_binding_takes_and_enforces_nothing() {
    let old = json!({"name": "old", "cel": {"validations": [{"expression": "object.kind == 'Pod'", "message": "old"}]}});
    let route = json!({"name": "all", "backends": ["old"], "match": {"rules": [rule("*", "*")]}});
    let config = json!({"backends": [old], "routes": [route], "include": [{"files": "policies/*.yaml", "shadowOf": "old"}]});
    let directory = including(&[policy(json!({})), binding("b", json!({}))])
        .with("gateway.yaml", config.to_string());
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}});
    let objects = yaml(&[pod(json!({})), pod(json!({"hostNetwork": true})), map]);
    let results = directory
        .command("review -o json -")
        .stdin(objects)
        .run()
        .await
        .json()["results"]
        .take();
    let compared = results.as_array().unwrap().iter();
    let compared = compared.map(|one| {
        json!([
            one["allowed"],
            one["shadows"][0]["result"],
            one["shadows"][0]["call"]["effect"]
        ])
    });
    assert_eq!(
        Value::from_iter(compared),
        json!([
            [true, "same", "allowed"],
            [true, "verdict", "would_deny"],
            [false, "verdict", "allowed"]
        ])
    );

    let checked = directory
        .with("policies/own.yaml", "routes: []")
        .run("check")
        .await;
    assert!(
        checked
            .stdout
            .contains("include[0].shadowOf: is for manifests"),
        "{checked:#?}"
    );
}

#[tokio::test]
async fn a_gatekeeper_constraint_is_taken_only_as_the_parameter_of_a_binding() {
    let version = "constraints.gatekeeper.sh/v1beta1";
    let constraint = |name| {
        manifest(
            version,
            "NoHost",
            name,
            json!({"parameters": {"allowed": false}}),
        )
    };
    let validations = json!([{"expression": "params.spec.parameters.allowed", "message": "no"}]);
    let generated = policy(
        json!({"paramKind": {"apiVersion": version, "kind": "NoHost"}, "validations": validations}),
    );
    let objects = [
        generated,
        binding("b", json!({"paramRef": {"name": "bound"}})),
        constraint("bound"),
        constraint("lost"),
    ];
    assert_eq!(
        calls(&including(&objects[..3]), &[pod(json!({}))]).await,
        ["Deny b: no"]
    );
    let checked = including(&objects).run("check").await;
    assert!(
        checked.status == 1
            && checked
                .stdout
                .contains("NoHost/lost: Gatekeeper's own kinds"),
        "{checked:#?}"
    );
}
