//! The same ValidatingAdmissionPolicies in the API server, in the gateway's `include`, and through `import`.

mod cases;

use std::collections::{BTreeMap, BTreeSet};

use admission_gateway_tests::{Api, Cluster, Gateway, Response, cli, eventually, eventually_some};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use self::cases::Case;

const OBJECTS: &str = include_str!("policies/objects.yaml");
const LIMIT: &str = r#"{"apiVersion": "example.com/v1", "kind": "Limit", "metadata": {"name": "one"}, "spec": {"max": 2}}"#;
const KINDS: &str = "validatingadmissionpolicies,validatingadmissionpolicybindings";
/// The evaluators word their own errors differently.
const ERROR: &str = "(an error)";

#[derive(Debug)]
struct Answer {
    status: u16,
    /// The API server gives the first alone.
    denials: Vec<String>,
    warnings: BTreeSet<String>,
}

/// A request of each sort for the case, as a method, a path and a body.
fn requests(case: &str) -> Vec<(&'static str, String, Value)> {
    let meta =
        |name: &str, tier: Value| json!({"name": name, "labels": {"case": case, "tier": tier}});
    let plain = |name: &str| json!({"name": name, "labels": {"case": case}});
    let core = |path: &str| format!("/api/v1/namespaces/{path}");
    let scaler = json!({"metadata": plain("a"), "spec": {"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}}});
    vec![
        (
            "POST",
            core("prod/configmaps"),
            json!({"metadata": meta("a", "web".into()), "data": {"size": "1"}}),
        ),
        (
            "POST",
            core("prod/configmaps"),
            json!({"metadata": plain("b"), "data": {"size": "9"}}),
        ),
        (
            "POST",
            core("dev/configmaps"),
            json!({"metadata": meta("a", "db".into())}),
        ),
        (
            "POST",
            core("dev/configmaps"),
            json!({"metadata": plain("c"), "data": {"size": "4"}}),
        ),
        (
            "POST",
            core("bare/configmaps"),
            json!({"metadata": plain("b"), "data": {"size": "1"}}),
        ),
        (
            "PATCH",
            core(&format!("prod/configmaps/{case}")),
            json!({"metadata": {"labels": {"tier": "db"}}}),
        ),
        (
            "DELETE",
            core(&format!("prod/configmaps/{case}")),
            json!({}),
        ),
        (
            "POST",
            core("dev/pods"),
            json!({"metadata": plain("a"), "spec": {"containers": [{"name": "a", "image": "a"}]}}),
        ),
        (
            "PATCH",
            core("dev/pods/stored/status"),
            json!({"metadata": {"labels": {"case": case}}}),
        ),
        (
            "POST",
            "/api/v1/namespaces".into(),
            json!({"metadata": {"name": "a", "labels": {"case": case, "env": "dev"}}}),
        ),
        (
            "POST",
            "/apis/rbac.authorization.k8s.io/v1/clusterroles".into(),
            json!({"metadata": plain("b")}),
        ),
        (
            "POST",
            "/apis/autoscaling/v1/namespaces/dev/horizontalpodautoscalers".into(),
            scaler.clone(),
        ),
        (
            "POST",
            "/apis/autoscaling/v2/namespaces/dev/horizontalpodautoscalers".into(),
            scaler,
        ),
    ]
}

async fn send(api: &Api, (method, path, body): &(&str, String, Value)) -> Response {
    let path = format!("{path}?dryRun=All");
    match *method {
        "POST" => api.post(&path, body).await,
        "PATCH" => api.patch(&path, body).await,
        _ => api.delete(&path).await,
    }
}

/// What follows one of the `introductions`, as single messages.
fn words(text: &str, introductions: &[&str]) -> Vec<String> {
    let found = introductions.iter().find_map(|one| text.split_once(one));
    let parts = found
        .unwrap_or_else(|| panic!("unexpected: {text}"))
        .1
        .split("; ");
    let parts = parts.map(|part| part.trim_start_matches("failed to configure binding: "));
    let errors = [
        "resulted in error",
        "could not be evaluated",
        "cluster-scoped resources",
        "request has none",
    ];
    let worded = |part: &str| {
        if errors.iter().any(|one| part.contains(one)) {
            ERROR.into()
        } else {
            part.into()
        }
    };
    parts.map(worded).collect()
}

async fn answers(api: &Api, cases: &[Case]) -> Vec<Vec<Answer>> {
    let of_case = async |case: &Case| {
        let mut answers = Vec::new();
        for request in requests(&case.name) {
            // The API server takes a while to find a kind of parameter, and to list it.
            let reply = eventually_some("the parameters", async || {
                let reply = send(api, &request).await;
                let is_early = ["not yet synced", "failed to find resource"]
                    .iter()
                    .any(|one| reply.body.contains(one));
                (!is_early).then_some(reply)
            });
            let reply = reply.await;
            let (own, by_binding) = (
                format!("request: {}: ", case.name),
                format!("binding '{}': ", case.name),
            );
            let message =
                (reply.status >= 300).then(|| reply.json()["message"].as_str().unwrap().to_owned());
            let warnings = reply.warnings();
            answers.push(Answer {
                status: reply.status,
                denials: message
                    .map_or(Vec::new(), |text| words(&text, &["denied request: ", &own])),
                warnings: warnings
                    .iter()
                    .flat_map(|text| words(text, &[&by_binding, "would deny this request: "]))
                    .collect(),
            });
        }
        answers
    };
    stream::iter(cases).map(of_case).buffered(4).collect().await
}

/// The annotations of the policy `annotating` in the audit log, by their keys.
async fn annotations(cluster: &Cluster, own_prefix: &str) -> BTreeMap<String, Value> {
    let reply = send(cluster.api(), &requests("annotating")[1]).await;
    let id = reply.headers["audit-id"].to_str().unwrap();
    let event = eventually_some("the audit event", async || {
        let log = std::fs::read_to_string(cluster.path("audit.log")).ok()?;
        serde_json::from_str::<Value>(log.lines().rfind(|line| line.contains(id))?).ok()
    });
    let all = event.await["annotations"].as_object().cloned().unwrap();
    all.into_iter()
        .filter_map(|(key, value)| Some((key.split_once(own_prefix)?.1.into(), value)))
        .collect()
}

fn annotating() -> Case {
    let written = json!({
        "policy": {
            "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
            "auditAnnotations": [
                {"key": "same", "valueExpression": "' size ' + object.data.size"},
                {"key": "each", "valueExpression": "string(params.data.max)"},
                {"key": "blank", "valueExpression": "' '"},
                {"key": "absent", "valueExpression": "null"},
            ],
        },
        "binding": {"paramRef": {"selector": {"matchLabels": {"limit": "yes"}}, "namespace": "prod", "parameterNotFoundAction": "Deny"}},
    });
    Case::new("annotating", &written, json!(["Deny"]), "Fail")
}

/// The API server takes parameter objects in no fixed order.
fn sorted(mut annotations: BTreeMap<String, Value>) -> BTreeMap<String, Value> {
    for value in annotations.values_mut() {
        *value = json!(BTreeSet::from_iter(value.as_str().unwrap().split(", ")));
    }
    annotations
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn policies_give_the_api_servers_verdicts_warnings_and_messages() {
    let audit = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
        "rules": [{"level": "Metadata", "verbs": ["create"], "namespaces": ["prod"]}]});
    let cluster = Cluster::own().file("audit.yaml", audit.to_string());
    let cluster = cluster
        .flag("--audit-policy-file=audit.yaml")
        .flag("--audit-log-path=audit.log")
        .start()
        .await;
    let (api, mut cases) = (cluster.api(), cases::all(super::seed()));
    cases.push(annotating());
    cluster.apply(OBJECTS).await;
    let limit: Value = serde_json::from_str(LIMIT).unwrap();
    eventually("the kind", async || {
        api.post("/apis/example.com/v1/limits", &limit).await.status == 201
    })
    .await;
    let pod = json!({"metadata": {"name": "stored"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    api.post("/api/v1/namespaces/dev/pods", &pod)
        .await
        .success();
    let mut file = format!("{OBJECTS}---\n{LIMIT}\n");
    for Case { name, manifests } in &cases {
        let stored = json!({"metadata": {"name": name, "labels": {"case": name, "tier": "web"}}, "data": {"size": "2"}});
        api.post("/api/v1/namespaces/prod/configmaps", &stored)
            .await
            .success();
        for (manifest, resource) in manifests.iter().zip(KINDS.split(',')) {
            api.post(
                &format!("/apis/admissionregistration.k8s.io/v1/{resource}"),
                manifest,
            )
            .await
            .success();
            file += &format!("---\n{manifest:#}\n");
        }
    }
    let everything = format!("{KINDS},configmaps,customresourcedefinitions,limits.example.com");
    let listed = cluster
        .kubectl([
            "get",
            &everything,
            "-A",
            "-o",
            "yaml",
            "--show-managed-fields",
        ])
        .run()
        .await
        .success();
    cluster.settle_policies().await;
    let expected = answers(api, &cases).await;
    let annotated = sorted(annotations(&cluster, "annotating-policy/").await);
    assert_eq!(annotated.len(), 2, "{annotated:?}");
    for resource in KINDS.split(',') {
        api.delete(&format!("/apis/admissionregistration.k8s.io/v1/{resource}"))
            .await
            .success();
    }
    cluster.settle_policies().await;

    let imported = cli(["import"]).stdin(listed).run().await.success();
    let included = json!({"backends": [], "routes": [], "include": [{"files": "policies.yaml"}]});
    let mut differences = Vec::new();
    for (way, config) in [
        ("include", included),
        ("import", serde_saphyr::from_str(&imported).unwrap()),
    ] {
        let gateway = Gateway::builder(config).file("policies.yaml", &file);
        let gateway = gateway
            .env("KUBECONFIG", cluster.kubeconfig())
            .start()
            .await;
        cluster.register(&gateway).await;
        for ((case, expected), actual) in
            cases.iter().zip(&expected).zip(answers(api, &cases).await)
        {
            for ((expected, actual), request) in
                expected.iter().zip(actual).zip(requests(&case.name))
            {
                let is_same = (expected.status < 300) == (actual.status < 300)
                    && expected
                        .denials
                        .iter()
                        .all(|first| actual.denials.contains(first))
                    && expected.warnings == actual.warnings;
                // What went wrong is `Forbidden` here, where the API server says `Invalid`.
                let is_own_words = expected
                    .denials
                    .iter()
                    .all(|text| text != ERROR && !text.starts_with("no params"));
                if !is_same || is_own_words && expected.status != actual.status {
                    let [policy, binding] = case.manifests.each_ref().map(|one| &one["spec"]);
                    differences.push(format!(
                        "{way}: {policy}\n{binding}\n{request:?}\n{expected:?}\n{actual:?}\n"
                    ));
                }
            }
        }
        let own = annotations(&cluster, "/annotating.").await;
        assert_eq!(sorted(own), annotated);
    }
    assert!(
        differences.is_empty(),
        "{} differences:\n{}",
        differences.len(),
        differences[..differences.len().min(12)].join("\n")
    );
    let count = |is: fn(&Answer) -> bool| expected.iter().flatten().filter(|one| is(one)).count();
    let counts = [
        count(|one| one.status < 300),
        count(|one| one.status >= 300),
        count(|one| !one.warnings.is_empty()),
    ];
    assert!(counts.iter().all(|count| *count > 50), "{counts:?}");
}
