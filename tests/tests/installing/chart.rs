//! What the chart renders.

use admission_gateway_tests::{Output, read, repository, task_example, tool};
use serde_json::{Value, json};

use super::release::NAME;

pub async fn render(values: impl ToString) -> Output {
    let helm = tool("helm").current_dir(repository());
    let template = helm.args([
        "template",
        NAME,
        "deploy/chart",
        "--namespace",
        NAME,
        "--skip-tests",
        "--values",
        "-",
    ]);
    template.stdin(values.to_string()).run().await
}

pub async fn objects(values: impl ToString) -> Vec<Value> {
    parse(&render(values).await.success())
}

fn parse(manifests: &str) -> Vec<Value> {
    let documents = manifests
        .split("---\n")
        .filter(|text| text.contains("kind:"));
    documents
        .map(|text| serde_saphyr::from_str(text).unwrap())
        .collect()
}

pub fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects
        .iter()
        .filter(|object| object["kind"] == kind)
        .collect()
}

fn probing(group: &str, resource: &str, operation: &str) -> Value {
    let rule = json!({"apiGroups": [group], "apiVersions": ["*"], "operations": [operation], "resources": [resource]});
    json!({"config": {"events": {"enabled": true, "probe": {"rules": [rule]}}}})
}

#[tokio::test]
#[ignore = "needs helm"]
async fn the_plain_manifests_are_what_the_chart_renders() {
    let committed = read("deploy/manifests.yaml");
    assert!(
        parse(&committed) == objects("{}").await,
        "run: helm template {NAME} deploy/chart --namespace {NAME} --skip-tests > deploy/manifests.yaml"
    );
}

#[tokio::test]
#[ignore = "needs helm"]
async fn it_renders_the_same_bytes_twice_with_no_certificate_in_them() {
    for source in ["gateway", "cert-manager", "secret"] {
        let mut values = probing("apps", "deployments", "*");
        values["tls"] = json!({"source": source});
        let first = render(&values).await.success();
        assert_eq!(first, render(&values).await.success());
        assert!(!first.contains("caBundle") && !first.contains("helm.sh/hook"));
    }
}

#[tokio::test]
#[ignore = "needs helm"]
async fn each_feature_brings_only_its_own_role() {
    let selecting =
        |selector| json!({"config": {"routes": [{"match": {"namespaceSelector": selector}}]}});
    let unmanaged =
        json!({"tls": {"source": "secret"}, "config": {"registration": {"manage": false}}});
    let mut switched_off = probing("apps", "deployments", "*");
    switched_off["config"]["events"]["enabled"] = false.into();
    for (values, expected) in [
        (unmanaged, ""),
        (selecting(json!({})), "registration"),
        (switched_off, "registration"),
        (
            json!({"config": {"backends": [{"cel": {"validations": [{"expression": "namespaceObject != null"}]}}]}}),
            "namespaces registration",
        ),
        (
            json!({"config": {"routes": [{"match": {"rules": []}, "existingViolations": "Warn"}]}}),
            "registration workloads",
        ),
        (
            json!({"config": {"exceptions": [{"workloads": ["Deployment/web"]}]}}),
            "registration workloads",
        ),
        (
            selecting(json!({"matchLabels": {"a": "b"}})),
            "namespaces registration",
        ),
        (
            json!({"config": {"routes": [{"match": {"namespaceSelecter": {"matchLabels": {"a": "b"}}}}]}}),
            "namespaces registration",
        ),
        (
            json!({"config": {"events": {"enabled": true}}}),
            "events registration",
        ),
        (
            probing("apps", "deployments", "*"),
            "events probe registration",
        ),
    ] {
        let objects = objects(&values).await;
        let roles = of_kind(&objects, "ClusterRole").into_iter();
        let roles = roles.filter(|role| role["rules"] != json!([]));
        let names = roles.filter_map(|role| role["metadata"]["name"].as_str()?.rsplit('-').next());
        // The role that lets `view` read Reports is bound to no account of the gateway's.
        let names = names.filter(|name| *name != "reports");
        assert_eq!(names.collect::<Vec<_>>().join(" "), expected, "{values}");
    }
}

#[tokio::test]
#[ignore = "needs helm"]
async fn the_guard_covers_the_subresources_that_a_wildcard_grants() {
    let objects = objects(probing("apps", "*", "UPDATE")).await;
    let guard = &of_kind(&objects, "ValidatingAdmissionPolicy")[0]["spec"];
    assert_eq!(
        guard["matchConstraints"]["resourceRules"][0]["resources"],
        json!(["*/*"])
    );
}

#[tokio::test]
#[ignore = "needs helm"]
async fn only_settings_that_are_read_at_start_replace_the_pods() {
    let pods = async |config: Value| {
        let objects = objects(json!({"config": config})).await;
        of_kind(&objects, "Deployment")[0]["spec"]["template"].clone()
    };
    let before = pods(json!({})).await;
    assert_eq!(pods(json!({"routes": [{"name": "new"}]})).await, before);
    assert_ne!(
        pods(json!({"server": {"shutdownDelay": "9s"}})).await,
        before
    );
}

#[tokio::test]
#[ignore = "needs helm"]
async fn with_host_network_nothing_relies_on_a_network_policy() {
    let from = json!([{"ipBlock": {"cidr": "10.0.0.0/8"}}]);
    for on_host in [false, true] {
        let values = json!({"hostNetwork": on_host, "networkPolicy": {"reviewsFrom": from}});
        let policies = of_kind(&objects(&values).await, "NetworkPolicy").len();
        assert_eq!(policies, usize::from(!on_host));
        let install = tool("helm").args(["install", NAME, "--dry-run=client", "--values", "-"]);
        let install = install.arg(repository().join("deploy/chart"));
        let printed = install.stdin(values.to_string()).run().await.success();
        let (_, notes) = printed.split_once("\nNOTES:").unwrap();
        assert_eq!(notes.contains("forged review"), on_host, "{notes}");
    }
}

#[tokio::test]
#[ignore = "needs helm"]
async fn with_cert_manager_the_pods_mount_its_secret_and_may_read_none() {
    let objects = objects(task_example("cert-manager", "yaml")).await;
    let certificate = &of_kind(&objects, "Certificate")[0]["spec"];
    assert_eq!(certificate["dnsNames"], json!([super::release::HOST]));
    let volumes = &of_kind(&objects, "Deployment")[0]["spec"]["template"]["spec"]["volumes"];
    assert_eq!(
        volumes[1]["secret"]["secretName"],
        certificate["secretName"]
    );
    assert!(!of_kind(&objects, "Role")[0].to_string().contains("secrets"));
}

#[tokio::test]
#[ignore = "needs helm"]
async fn values_that_cannot_work_are_refused_with_their_place() {
    for (values, cause) in [
        (json!({"replica": 3}), "replica"),
        (json!({"config": {"backend": []}}), "backend"),
        (json!({"tls": {"source": "vault"}}), "source"),
        (json!({"tls": {"secretName": "mine"}}), "need tls.source"),
        (
            json!({"config": {"registration": {"manage": false}}}),
            "nothing makes a certificate",
        ),
        (
            json!({"config": {"registration": {"url": "https://localhost"}}}),
            "registration.url",
        ),
        (
            probing("", "secrets", "*"),
            "rules[0]: the probe may not reach \"secrets\"",
        ),
        (probing("", "*", "*"), "may not reach \"*\""),
        (probing("*", "roles", "*"), "may not reach the group"),
        (
            probing("rbac.authorization.k8s.io", "roles", "*"),
            "may not reach the group",
        ),
        (probing("", "pods/exec", "*"), "may not reach \"pods/exec\""),
        (probing("", "pods", "DELETE"), "can't repeat DELETE"),
        (
            json!({"config": {"decisionLog": {"path": "decisions.jsonl"}}}),
            "read-only",
        ),
        (
            json!({"config": {"routes": [{"match": {"objectSelector": {"matchLabels": {"version": 1.1}}}}]}}),
            "matchLabels/version",
        ),
    ] {
        let output = render(&values).await;
        assert!(
            output.status != 0 && output.stderr.contains(cause),
            "{values}: {}",
            output.stderr
        );
    }
}
