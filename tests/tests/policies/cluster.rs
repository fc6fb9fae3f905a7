//! Included policies and `namespaceObject` with a real API server: served, scanned and replayed.

use admission_gateway_tests::{
    Cluster, Gateway, Relay, Workdir, eventually, eventually_some, fixture,
};
use serde_json::{Value, json};

use super::*;

const PODS: &str = "/api/v1/namespaces/shop/pods?dryRun=All";

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn the_namespace_is_followed_through_a_reload_and_the_cache_and_is_replayed_as_it_was() {
    let cluster = Cluster::start().await;
    let api = cluster.api();
    cluster.create_namespace("shop").await;
    let set = async |key: &str, owner: &str| {
        api.patch(
            "/api/v1/namespaces/shop",
            &json!({"metadata": {key: {"owner": owner}}}),
        )
        .await
        .success();
    };
    let reading = |key: &str| {
        let mut config = namespaces::reading("''");
        let owner = format!("namespaceObject.metadata.{key}.owner");
        config["backends"][0]["cel"]["validations"] = json!([{"expression": format!("{owner} == 'good'"), "messageExpression": format!("'{key} ' + {owner}")}]);
        merged(
            config,
            json!({"decisionLog": {"path": "log.jsonl", "requests": true}}),
        )
    };
    set("labels", "bad").await;
    set("annotations", "bad").await;
    let gateway = Gateway::builder(reading("labels"))
        .env("KUBECONFIG", cluster.kubeconfig())
        .start()
        .await;
    cluster.register(&gateway).await;
    let says = async |words: &str| {
        eventually(words, async || {
            api.post(PODS, &pod(json!({}))).await.body.contains(words)
        })
        .await
    };
    says("labels bad").await;
    gateway.write_config(reading("annotations"));
    says("annotations bad").await;
    set("annotations", "good").await;
    says("Pending").await;

    let log = eventually_some("the records", async || {
        let log = std::fs::read_to_string(gateway.path("log.jsonl")).ok()?;
        log.contains(r#""allowed":true"#).then_some(log)
    });
    let log = log.await;
    let (whole, by_labels): (Vec<_>, Vec<_>) = log
        .lines()
        .partition(|line| line.contains("namespaceObject"));
    let directory = Workdir::new(reading("annotations"))
        .with("whole", whole.join("\n") + "\n")
        .with("labels", by_labels.join("\n") + "\n");
    directory.run("replay whole").await.success();
    let lacking = directory.run("replay labels").await;
    assert!(
        lacking.status == 2 && lacking.stderr.contains("--namespaces"),
        "{lacking:#?}"
    );
    let listed = cluster
        .kubectl(["get", "namespaces", "-o", "yaml"])
        .run()
        .await
        .success();
    let supplied = directory
        .with("all.yaml", listed)
        .run("replay labels --namespaces all.yaml")
        .await;
    assert!(
        supplied.status == 1 && supplied.stdout.contains("Newly allowed"),
        "{supplied:#?}"
    );
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_scan_finds_each_violator_once_and_an_exception_covers_it() {
    let cluster = Cluster::start().await;
    let host = json!({"hostNetwork": true});
    let home = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "annotations": {"owner": "sales"}}});
    cluster.apply(yaml(&[home, deployment(host)])).await;
    let naming = json!([{"expression": "!has(object.spec.hostNetwork)", "messageExpression": "'ask ' + namespaceObject.metadata.annotations.owner"}]);
    let exception = |name: &str, backend: &str, checks: Value| {
        merged(
            json!({"name": name, "backends": [backend], "namespaces": ["shop"], "workloads": ["Deployment/web"], "reason": "r"}),
            checks,
        )
    };
    let config = json!({
        "backends": [{"name": "pss", "podSecurity": {"level": "baseline"}}],
        "routes": [{"name": "pods", "backends": ["pss"], "match": {"rules": [rule("", "pods")]}}],
        "include": [{"files": "policies/*.yaml"}],
    });
    let scan = async |config: &Value| {
        let directory = including(&[
            policy(json!({"validations": naming})),
            binding("b", json!({})),
        ])
        .with("gateway.yaml", config.to_string());
        directory
            .command("scan -o json")
            .env("KUBECONFIG", cluster.kubeconfig())
            .run()
            .await
    };
    let found = scan(&config).await;
    let findings = found.json()["findings"].take();
    let messages = Vec::from_iter(
        findings
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["message"].as_str().unwrap()),
    );
    assert!(
        found.status == 1
            && messages.len() == 2
            && messages[0] == "ask sales"
            && messages[1].ends_with("[hostNamespaces]"),
        "{found:#?}"
    );

    let exceptions = [
        exception("one", "b", json!({})),
        exception("two", "pss", json!({"checks": ["hostNamespaces"]})),
    ];
    scan(&merged(config, json!({"exceptions": exceptions})))
        .await
        .success();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_namespace_that_cannot_be_read_refuses_only_where_the_policy_is_enforced() {
    let cluster = Cluster::start().await;
    let review = json!({"request": {"namespace": "unheard-of"}});
    let review = merged(fixture("pod-create"), review);
    for (action, failure_policy) in [("Deny", "Fail"), ("Deny", "Ignore"), ("Warn", "Fail")] {
        let mut config = namespaces::reading("namespaceObject.metadata.annotations.owner");
        config["backends"][0]["failurePolicy"] = failure_policy.into();
        config["backends"][0]["timeout"] = "500ms".into();
        config["routes"][0]["action"] = action.into();
        let relay = Relay::to(&cluster.url()).await;
        let builder = Gateway::builder(config).env("KUBECONFIG", relay.kubeconfig(&cluster));
        let gateway = builder.start().await;
        for lose in [Relay::freeze, Relay::cut] {
            lose(&relay);
            let verdict = gateway.review("/validate?timeout=2s", &review).await;
            match action {
                "Deny" => assert!(
                    !verdict.allowed() && verdict.message().contains("namespace unheard-of"),
                    "{failure_policy}: {verdict:?}"
                ),
                _ => assert!(verdict.allowed(), "{verdict:?}"),
            }
        }
    }
}
