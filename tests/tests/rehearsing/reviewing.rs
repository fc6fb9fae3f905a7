use admission_gateway_tests::{Backend, Reply, fixture, fixture_names, merged, showing_secrets};
use serde_json::{Value, json};

use super::support::{Workdir, adds_team, assert_has, owners, route};

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: web, namespace: shop}\n";

fn config(backend: &Backend, matcher: Value) -> Value {
    json!({"backends": [backend.config("owners")], "routes": [route("owners", json!({"match": matcher}))]})
}

async fn owners_workdir(matcher: Value) -> (Backend, Workdir) {
    let backend = Backend::http(owners).await;
    let workdir = Workdir::new(showing_secrets(config(&backend, matcher)));
    (backend, workdir)
}

#[tokio::test]
async fn validators_see_the_mutated_object_and_the_mutation_shows_as_a_diff() {
    let (mutator, validator) = (
        Backend::grpc(adds_team("web")).await,
        Backend::http(owners).await,
    );
    let workdir = Workdir::new(json!({
        "backends": [validator.config("owners"), mutator.config_with("defaults", json!({"mutating": true}))],
        "routes": [route("owners", json!({"backends": ["owners", "defaults"]}))],
    }));
    let shown = workdir.command("review").stdin(POD).run().await.success();
    assert_has(
        &shown,
        &[
            "allowed CREATE Pod shop/web",
            "patched by defaults",
            "+    team: web",
        ],
    );
    let report = workdir
        .command("review -o json")
        .stdin(POD)
        .run()
        .await
        .json();
    assert_eq!(
        report["results"][0]["patch"][0]["value"],
        json!({"team": "web"})
    );
}

#[tokio::test]
async fn directories_lists_and_json_streams_are_read_in_order() {
    let (_backend, workdir) = owners_workdir(json!({})).await;
    let pod = |name| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}});
    let typed_list =
        json!({"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "c"}}]});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [pod("b"), typed_list]});
    let workdir = workdir
        .with("a.yml", format!("---\n# nothing\n---\n{}\n---\n", pod("a")))
        .with("b/list.JSON", list.to_string())
        .with("c.json", format!("{:#}\n{}\n", pod("d"), pod("e")))
        .with("kustomization.yaml", "resources: []")
        .with("notes.txt", "not YAML: [");
    let output = workdir.command("review -o json .").run().await;
    let report = output.json();
    let results = report["results"].as_array().unwrap();
    let names: Vec<_> = results.iter().map(|result| &result["name"]).collect();
    assert_eq!(names, ["a", "b", "c", "d", "e"]);
    assert_eq!((output.status, &results[4]["line"]), (1, &json!(8)));
}

#[tokio::test]
async fn a_captured_review_reaches_the_backend_unchanged_but_for_the_dry_run() {
    let (backend, workdir) = owners_workdir(json!({})).await;
    for name in fixture_names() {
        let mut review = fixture(&name);
        let output = workdir
            .command("review")
            .stdin(review.to_string())
            .run()
            .await;
        assert!(output.status < 2, "{name}: {output:#?}");
        review["request"]["dryRun"] = true.into();
        if let Some(options) = review["request"]["options"].as_object_mut() {
            options.insert("dryRun".into(), json!(["All"]));
        }
        assert_eq!(backend.take_calls()[0].json(), &review, "{name}");
    }
}

#[tokio::test]
async fn what_a_document_leaves_out_is_filled_in() {
    let (backend, workdir) = owners_workdir(json!({})).await;
    let workdir = workdir.with("old.yaml", POD);
    let definition = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: mice.zoo.example},
        spec: {group: zoo.example, scope: Cluster, names: {kind: Mouse, plural: mice}}}";
    let mouse = format!(
        "{{apiVersion: zoo.example/v1, kind: Mouse, metadata: {{name: web}}}}\n---\n{definition}"
    );
    let account = "review -n lab --user system:serviceaccount:ci:bot --group on-call";
    let groups = [
        "on-call",
        "system:serviceaccounts",
        "system:serviceaccounts:ci",
        "system:authenticated",
    ];
    for (command, input, expected) in [
        (
            "review --old old.yaml",
            POD,
            json!({"operation": "UPDATE", "oldObject": {"kind": "Pod"}}),
        ),
        (
            account,
            &POD.replace(", namespace: shop", ""),
            json!({"namespace": "lab", "userInfo": {"groups": groups}}),
        ),
        (
            "review",
            "request: {oldObject: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}}",
            json!({"operation": "DELETE", "namespace": "default", "resource": {"resource": "deployments"}}),
        ),
        (
            "review",
            &mouse,
            json!({"resource": {"resource": "mice"}, "namespace": null}),
        ),
        (
            "review",
            "{apiVersion: zoo.example/v1, kind: FeedingPolicy, metadata: {name: web}}",
            json!({"resource": {"resource": "feedingpolicies"}, "namespace": "default"}),
        ),
        (
            "review",
            "{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {a: b}}",
            json!({"object": {"data": {"a": "Yg=="}, "stringData": null}}),
        ),
    ] {
        let output = workdir.command(command).stdin(input).run().await;
        assert_eq!(output.status, 1, "{output:#?}");
        let calls = backend.take_calls();
        let request = calls
            .iter()
            .map(|c| c.request())
            .find(|r| r["name"] == "web")
            .unwrap();
        assert_eq!(*request, merged(request.clone(), expected));
    }
}

#[tokio::test]
async fn namespace_labels_are_given_or_found_and_never_assumed() {
    let selector = json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}});
    let (_backend, workdir) = owners_workdir(selector).await;
    let namespace =
        "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {env: prod, team: a}}}";
    let workdir = workdir
        .with("pod.yaml", POD)
        .with("namespace.yaml", namespace);
    for (arguments, status, text) in [
        ("pod.yaml", 2, "give them with --namespace-labels"),
        ("pod.yaml namespace.yaml", 1, "denied  CREATE Pod"),
        (
            "pod.yaml --namespace-labels tier=1,env=prod",
            1,
            "denied  CREATE Pod",
        ),
        ("pod.yaml --namespace-labels=", 0, "no route matches"),
        ("pod.yaml --namespace-labels env", 2, "not KEY=VALUE"),
    ] {
        let output = workdir.command(&format!("review {arguments}")).run().await;
        assert_eq!(output.status, status, "{output:#?}");
        assert_has(&(output.stdout + &output.stderr), &[text]);
    }
}

#[tokio::test]
async fn explain_names_the_clause_that_each_route_missed() {
    let backend = Backend::http(|_| Reply::deny("no\x1b[2J\nallowed")).await;
    let rule = |resource, operation| json!({"rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]}]});
    let conditions = json!([{"name": "always", "expression": "true"}, {"name": "is-db", "expression": "request.name == 'db'"}]);
    let routes = [
        ("a", rule("pods", "CREATE")),
        ("b", rule("services", "CREATE")),
        ("c", rule("pods", "DELETE")),
        ("d", json!({"objectSelector": {"matchLabels": {"a": "b"}}})),
        (
            "e",
            json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "shop"}}}),
        ),
        ("f", json!({"matchConditions": conditions})),
    ]
    .map(|(name, matcher)| route("owners", json!({"name": name, "match": matcher})));
    let workdir = Workdir::new(json!({"backends": [backend.config("owners")], "routes": routes}));
    let pod = POD.replace("shop", "billing");
    let output = workdir.command("review --explain").stdin(pod).run().await;
    assert_has(
        &output.stdout,
        &[
            r"denied by owners: no\u{1b}[2J\nallowed",
            "route a matches: rules",
            "route b misses on rules: none names pods",
            "route c misses on rules: none takes CREATE",
            "route d misses on objectSelector: the object has no labels",
            "route e misses on namespaceSelector: billing has the labels",
            "route f misses on matchConditions: is-db is false",
            "backend owners (Deny, by a): denied in ",
        ],
    );
}

#[tokio::test]
async fn a_slip_that_would_dodge_the_routes_is_an_error_and_the_rest_is_reviewed() {
    let (_backend, workdir) = owners_workdir(json!({})).await;
    let typed =
        |version, kind| format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: x}}}}");
    for (document, cause) in [
        (typed("v1", "pod"), "did you mean Pod in v1?"),
        (
            typed("apps/v1", "Deploymnet"),
            "did you mean Deployment in apps/v1?",
        ),
        (
            typed("v1", "Deployment"),
            "did you mean Deployment in apps/v1?",
        ),
        (
            typed("app/v1", "Deployment"),
            "did you mean Deployment in apps/v1?",
        ),
        (typed("V1", "Pod"), "did you mean v1?"),
        (typed("batch/v1beta1", "CronJob"), "did you mean batch/v1?"),
        (
            typed("networking.k8s.oi/v1", "Ingress"),
            "in networking.k8s.io/v1?",
        ),
        (POD.replace("kind", "Kind"), "`kind` is missing"),
        (
            POD.replace("namespace", "nameSpace"),
            "did you mean `namespace`?",
        ),
        (POD.replace("shop", "Shop"), "lower-case"),
        ("just text".into(), "not a Kubernetes object"),
        (
            format!(
                "request: {{resource: {{version: v1, resource: pod}}, object: {}}}",
                typed("v1", "Pod")
            ),
            "did you mean pods",
        ),
    ] {
        let output = workdir
            .command("review")
            .stdin(format!("{POD}---\n{document}"))
            .run()
            .await;
        assert_eq!(output.status, 2, "{document}: {output:#?}");
        assert_has(&output.stderr, &["standard input:5:1: ", cause]);
        assert_has(&output.stdout, &["1 request: 1 denied"]);
    }
    assert_eq!(
        workdir
            .command("review")
            .stdin("# nothing\n")
            .run()
            .await
            .status,
        2
    );
}

#[tokio::test]
async fn many_manifests_share_a_few_connections() {
    let (backend, workdir) = owners_workdir(json!({})).await;
    let output = workdir
        .command("review")
        .stdin([POD; 1000].join("---\n"))
        .run()
        .await;
    assert_has(&output.stdout, &["1000 requests: 1000 denied"]);
    assert!(backend.connections() <= 32, "{}", backend.connections());
}
