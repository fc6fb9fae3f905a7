//! Teams in a registration that the gateway keeps itself.

use admission_gateway_tests::{
    Cluster, Gateway, GatewayBuilder, Scrape, eventually, free_port, merged,
};
use serde_json::{Value, json};

use super::support::*;

const VALIDATING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/admission-gateway";

/// A gateway that registers itself, and its settings for that.
fn managing(cluster: &Cluster, config: Value) -> (GatewayBuilder, Value) {
    let port = free_port();
    let settings = json!({"registration": {"manage": true, "url": format!("https://127.0.0.1:{port}"), "caFile": "ca.crt"}});
    let builder = Gateway::builder(merged(config, settings.clone())).port(port);
    (builder.env("KUBECONFIG", cluster.kubeconfig()), settings)
}

fn on_config_maps(backend: Value) -> Value {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]});
    json!({"routes": [{"name": "maps", "backends": [backend["name"]], "match": {"rules": [rule]}}], "backends": [backend]})
}

async fn answer(cluster: &Cluster, namespace: &str) -> String {
    let path = format!("/api/v1/namespaces/{namespace}/configmaps?dryRun=All");
    cluster
        .api()
        .post(&path, &json!({"metadata": {"name": "x"}}))
        .await
        .body
}

/// As GKE Autopilot does.
async fn refuse_wildcards(cluster: &Cluster) {
    let (version, resource) = (
        "admissionregistration.k8s.io/v1",
        "validatingwebhookconfigurations",
    );
    let rule = json!({"apiGroups": ["admissionregistration.k8s.io"], "apiVersions": ["v1"], "operations": ["*"], "resources": [resource]});
    let validation = json!({"expression": "object.metadata.name != 'probe' && object.?webhooks.orValue([]).all(w, w.rules.all(r, !('*' in r.apiGroups)))"});
    let object = |kind, spec| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "no-wildcards"}, "spec": spec});
    let policy =
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
    cluster
        .apply(object("ValidatingAdmissionPolicy", policy))
        .await;
    let binding = json!({"policyName": "no-wildcards", "validationActions": ["Deny"]});
    cluster
        .apply(object("ValidatingAdmissionPolicyBinding", binding))
        .await;
    let (path, probe) = (
        format!("/apis/{version}/{resource}?dryRun=All"),
        json!({"metadata": {"name": "probe"}}),
    );
    eventually("the policy", async || {
        cluster.api().post(&path, &probe).await.status == 422
    })
    .await;
}

async fn answers(cluster: &Cluster, namespace: &str, words: &str) {
    eventually(words, async || {
        answer(cluster, namespace).await.contains(words)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_registered_policy_that_can_not_be_loaded_refuses_and_an_advisory_one_does_not() {
    let cluster = &Cluster::start().await;
    for namespace in ["a", "b"] {
        cluster.create_namespace(namespace).await;
    }
    let (enforced, mut advisory) = (on_config_maps(denying("no")), on_config_maps(denying("no")));
    advisory["routes"][0]["action"] = "Warn".into();
    let (builder, _) = managing(cluster, including(&[team("a"), team("b")]));
    let builder = builder.file(&file_of("a"), enforced.to_string());
    let mut gateway = builder
        .file(&file_of("b"), advisory.to_string())
        .start()
        .await;
    answers(cluster, "a", "a.rule: no").await;

    for name in ["a", "b"] {
        gateway.write(&file_of(name), "backends: 7");
    }
    gateway.restart().await;
    eventually("the registration to be rewritten", async || {
        gateway.logs().contains("applied the registration")
    })
    .await;
    cluster.settle_webhooks().await;
    let refusal = answer(cluster, "a").await;
    assert!(
        refusal.contains("teams/a/policy.yaml:1:11: backends"),
        "{refusal}"
    );
    for namespace in ["b", "default"] {
        assert!(
            answer(cluster, namespace).await.contains("\"ConfigMap\""),
            "{namespace}"
        );
    }

    gateway.write(&file_of("a"), "");
    eventually("the team's entry to go", async || {
        !cluster
            .api()
            .get(VALIDATING)
            .await
            .body
            .contains("/team/a/")
    })
    .await;
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn an_entry_that_the_api_server_refuses_holds_up_no_other() {
    let cluster = &Cluster::start().await;
    for namespace in ["a", "b", "c"] {
        cluster.create_namespace(namespace).await;
    }
    refuse_wildcards(cluster).await;
    let teams = ["a", "b", "c"].map(team);
    let (mut builder, settings) = managing(cluster, including(&teams));
    for name in ["a", "b"] {
        builder = builder.file(&file_of(name), on_config_maps(denying("no")).to_string());
    }
    let gateway = builder.start().await;
    answers(cluster, "b", "b.rule: no").await;

    gateway.write(&file_of("b"), policy(&[denying("everything")]));
    answers(cluster, "b", "b.rule: everything").await;
    gateway.write(&file_of("c"), on_config_maps(denying("no")).to_string());
    answers(cluster, "a", "a.rule: no").await;
    answers(cluster, "c", "c.rule: no").await;
    gateway.write_config(merged(
        merged(including(&teams), on_config_maps(denying("admin"))),
        settings,
    ));
    answers(cluster, "default", "rule: admin").await;
    assert!(
        cluster
            .api()
            .get(VALIDATING)
            .await
            .body
            .contains("/team/b/")
    );
    eventually("the page to name the team", async || {
        let page = gateway.admin("/status/activity.json").await.body;
        page.contains("refuses the entries of team b")
            && Scrape::of(&gateway).await.get("registration_current") == Some(0.0)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_hundred_and_ten_teams_at_their_limits_are_all_registered() {
    let cluster = &Cluster::start().await;
    let names: Vec<_> = (0..110).map(|n| format!("t{n}")).collect();
    let teams: Vec<_> = names.iter().map(|name| team(name)).collect();
    let mut file = on_config_maps(denying("no"));
    let many: Vec<_> = (0..240).map(|n| format!("{}{n}", "w".repeat(57))).collect();
    let custom = json!({"apiGroups": ["example.com"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": many});
    file["routes"][0]["match"]["rules"]
        .as_array_mut()
        .unwrap()
        .push(custom);
    let mut admins = on_config_maps(denying("admin"));
    admins["routes"][0]["match"]["namespaceSelector"] =
        json!({"matchLabels": {"kubernetes.io/metadata.name": "default"}});
    let (mut builder, _) = managing(cluster, merged(including(&teams), admins));
    for name in &names {
        builder = builder.file(&file_of(name), file.to_string());
    }
    let _gateway = builder.start().await;
    answers(cluster, "default", "rule: admin").await;
    for name in ["t0", "t109"] {
        cluster.create_namespace(name).await;
        answers(cluster, name, &format!("{name}.rule: no")).await;
        let accounts = format!("/api/v1/namespaces/{name}/serviceaccounts");
        cluster
            .api()
            .post(&accounts, &json!({"metadata": {"name": "x"}}))
            .await
            .success();
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_gateway_at_a_url_guards_its_config_map() {
    let cluster = &Cluster::start().await;
    let (builder, _) = managing(cluster, json!({"backends": [], "routes": []}));
    let _gateway = builder.arg("--config-map=own").start().await;
    let invalid = json!({"metadata": {"name": "own"}, "data": {"gateway.yaml": "backends: 7"}});
    eventually("the guard", async || {
        let written = cluster
            .api()
            .post("/api/v1/namespaces/default/configmaps?dryRun=All", &invalid)
            .await;
        written.body.contains("gateway.yaml:1:11")
    })
    .await;
}
