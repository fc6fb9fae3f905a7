//! The `cel` backend, with a ValidatingAdmissionPolicy on a real API server as its oracle.

use admission_gateway_tests::{
    Cluster, Gateway, cli, code_blocks, eventually, fixture, read, route_all,
};
use serde_json::{Value, json};

const GROUP: &str = "/apis/admissionregistration.k8s.io/v1";

/// Each is tried on every object of [`objects`], under both failure policies.
fn policies() -> Vec<Value> {
    let a = "object.data.a";
    // The API server counts the cost of short loops far more quickly than that of long ones.
    let letters = "object.data.long.substring(0, 250).split('')";
    let one = |validation: Value| json!({"validations": [validation]});
    let with_message = |expression: &str| {
        one(json!({"expression": "false", "message": " plain ", "messageExpression": expression}))
    };
    let mut all = vec![
        one(json!({"expression": format!(" {a} == '1' ")})),
        one(json!({"expression": "has(object.data) && has(object.data.a)", "message": "needs a"})),
        one(json!({"expression": "oldObject != null || request.userInfo.username == 'nobody'"})),
        one(json!({"expression": "request.operation == 'CREATE' && request.dryRun"})),
        with_message(&format!("' a is ' + {a}")),
        with_message("' '"),
        with_message("'two\\nlines'"),
        with_message("string(object.data.long)"),
        json!({"validations": [{"expression": "object.data.absent == 'x'"}, {"expression": format!("{a} == '1'"), "message": "second"}]}),
        json!({"validations": [{"expression": "false", "message": "first"}, {"expression": "false", "message": "second", "reason": "Forbidden"}]}),
        json!({
            "variables": [
                {"name": "a", "expression": a},
                {"name": "broken", "expression": "object.data.absent"},
                {"name": "twice", "expression": "[variables.a, variables.a].map(x, quantity(x))"},
            ],
            "validations": [
                {"expression": "variables.twice.all(q, q.isLessThan(quantity('2')))", "messageExpression": "variables.a + ' is too much'"},
                {"expression": "variables.broken == 'x' || true"},
            ],
        }),
        json!({"variables": [{"name": "broken", "expression": "object.data.absent"}], "validations": [{"expression": "variables.broken == 'x'"}]}),
        // Too costly to be evaluated in place, and then too costly altogether.
        one(
            json!({"expression": "object.data.long.split('').exists(c, c == 'y')", "message": "no y"}),
        ),
        one(
            json!({"expression": format!("{letters}.all(b, {letters}.all(c, {letters}.all(d, c == d)))")}),
        ),
    ];
    let reasons = ["Forbidden", "Invalid", "RequestEntityTooLarge"];
    all.extend(reasons.map(|reason| one(json!({"expression": "false", "reason": reason}))));
    all
}

fn objects() -> [Value; 3] {
    [
        json!({"a": "1"}),
        json!({"a": "2", "long": "x".repeat(6000)}),
        Value::Null,
    ]
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn the_same_validations_give_the_same_verdict_and_message() {
    let cluster = Cluster::start().await;
    let api = cluster.api();
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]});
    let (mut backends, mut routes, mut cases) = (Vec::new(), Vec::new(), Vec::new());
    for (number, policy) in policies().into_iter().enumerate() {
        for failure_policy in ["Fail", "Ignore"] {
            let name = format!("case-{number}-{}", failure_policy.to_lowercase());
            let mut spec = policy.clone();
            spec["failurePolicy"] = failure_policy.into();
            spec["matchConstraints"] = json!({"resourceRules": [rule], "objectSelector": {"matchLabels": {"policy": name}}});
            // The gateway's default differs on purpose, so the API server is told to use the same.
            for validation in spec["validations"].as_array_mut().unwrap() {
                let validation = validation.as_object_mut().unwrap();
                validation.entry("reason").or_insert("Forbidden".into());
            }
            let created = json!({"metadata": {"name": name}, "spec": spec});
            api.post(&format!("{GROUP}/validatingadmissionpolicies"), &created)
                .await
                .success();
            let binding = json!({"metadata": {"name": name}, "spec": {"policyName": name, "validationActions": ["Deny"]}});
            api.post(
                &format!("{GROUP}/validatingadmissionpolicybindings"),
                &binding,
            )
            .await
            .success();
            backends.push(json!({"name": name, "cel": policy, "failurePolicy": failure_policy, "timeout": "25s"}));
            routes.push(json!({"name": name, "backends": [name], "match": {"rules": [rule], "objectSelector": {"matchLabels": {"backend": name}}}}));
            cases.push(name);
        }
    }
    let gateway = Gateway::start(json!({"backends": backends, "routes": routes})).await;
    cluster.register(&gateway).await;
    let create = async |label: &str, case: &str, data: &Value| {
        let object = json!({"metadata": {"name": "a", "labels": {label: case}}, "data": data});
        api.post("/api/v1/namespaces/default/configmaps?dryRun=All", &object)
            .await
    };
    let last = cases.last().unwrap();
    eventually("the policies", async || {
        create("policy", last, &Value::Null).await.status != 201
    })
    .await;

    let mut compared = 0;
    for case in &cases {
        for data in objects() {
            let (expected, actual) = (
                create("policy", case, &data).await,
                create("backend", case, &data).await,
            );
            let about = format!("{case}: {:.300}\n{:.300}", expected.body, actual.body);
            assert_eq!(actual.status == 201, expected.status == 201, "{about}");
            let (expected, actual) = (expected.json(), actual.json());
            let words = expected["message"]
                .as_str()
                .and_then(|text| text.split_once("denied request: "));
            // The evaluators word their own errors differently.
            let Some((_, words)) = words.filter(|(_, words)| {
                !words.contains("resulted in error") && !words.contains("cost")
            }) else {
                continue;
            };
            let own = actual["message"]
                .as_str()
                .unwrap()
                .split_once(&format!("{case}: "))
                .unwrap()
                .1;
            assert_eq!(own.split("; ").next(), Some(words), "{about}");
            assert_eq!(
                (&actual["code"], &actual["reason"]),
                (&expected["code"], &expected["reason"]),
                "{about}"
            );
            compared += 1;
        }
    }
    assert!(compared > 60, "{compared}");
}

#[tokio::test]
async fn the_manuals_policy_names_every_violation() {
    let page = read("docs/policies.md#your-own-cel");
    let example = &code_blocks(&page, "yaml")[0];
    let config: Value = serde_saphyr::from_str(example).unwrap();
    let gateway = Gateway::start(config).await;
    let mut review = fixture("pod-create");
    review["request"]["object"]["metadata"]["labels"] = json!({});
    review["request"]["object"]["spec"]["containers"] =
        json!([{"name": "web", "image": "nginx:latest"}]);
    let verdict = gateway.validate(&review).await;
    assert_eq!(
        verdict.message(),
        "hygiene: needs a team label; not pinned: nginx:latest"
    );

    review["request"]["object"]["metadata"]["labels"] = json!({"team": "shop"});
    review["request"]["object"]["spec"]["containers"][0]["image"] = "nginx:1.29".into();
    assert!(gateway.validate(&review).await.allowed());
}

#[tokio::test]
async fn check_names_every_expression_that_does_not_compile() {
    let cel = json!({
        "variables": [{"name": "a", "expression": "variables.b"}, {"name": "b", "expression": "1"}],
        "validations": [{"expression": "params.x == 1"}, {"expression": "true", "messageExpression": "1"}],
    });
    let config = json!({"backends": [{"name": "c", "cel": cel}], "routes": [route_all(&["c"])]});
    let output = cli(["check", "-c", "-"])
        .stdin(config.to_string())
        .run()
        .await;
    assert_eq!(output.status, 1, "{output:#?}");
    let said = output.stdout + &output.stderr;
    for part in [
        "variables[0].expression",
        "variables.b",
        "`params` needs",
        "validations[1].messageExpression",
    ] {
        assert!(said.contains(part), "{part}: {said}");
    }
}

#[tokio::test]
async fn an_exception_for_one_validation_does_not_hide_the_failure_of_another() {
    let validations = json!([
        {"expression": "false", "message": "needs a team"},
        {"expression": "object.spec.hostPID == false"},
    ]);
    let mut review = fixture("pod-create");
    let gateway = Gateway::start(json!({
        "backends": [{"name": "c", "cel": {"validations": validations}}],
        "routes": [route_all(&["c"])],
        "exceptions": [{
            "name": "e", "backends": ["c"], "namespaces": [review["request"]["namespace"]],
            "message": "needs a team", "reason": "r",
        }],
    }))
    .await;
    let failure = "validations[1] could not be evaluated: no such key: hostPID";
    assert_eq!(
        gateway.validate(&review).await.message(),
        format!("c: needs a team; {failure}")
    );
    review["request"]["object"]["spec"]["hostPID"] = false.into();
    assert!(gateway.validate(&review).await.allowed());
}
