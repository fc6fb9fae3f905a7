//! Namespace labels when the gateway loses the API server.

use std::path::Path;

use admission_gateway_tests::{
    Backend, Cluster, Gateway, Relay, Reply, Scrape, Verdict, eventually, merged, route_all,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::pod;

const DENIED: &str = "policy: in prod";

async fn denying_in_prod(backend: &Backend, kubeconfig: &Path) -> Gateway {
    let selector = json!({"match": {"namespaceSelector": {"matchLabels": {"env": "prod"}}}});
    let routes = [merged(route_all(&["policy"]), selector)];
    let config = json!({"backends": [backend.config("policy")], "routes": routes});
    let builder = Gateway::builder(config).env("KUBECONFIG", kubeconfig);
    builder.start().await
}

async fn label(cluster: &Cluster, env: &str) {
    let labels = json!({"metadata": {"labels": {"env": env}}});
    let patched = cluster.api().patch("/api/v1/namespaces/default", &labels);
    patched.await.success();
}

async fn review(gateway: &Gateway) -> Verdict {
    let review = merged(pod(), json!({"request": {"namespace": "default"}}));
    gateway.review("/validate?timeout=5s", &review).await
}

async fn is_denied(gateway: &Gateway) -> bool {
    let verdict = review(gateway).await;
    !verdict.allowed() && verdict.message() == DENIED
}

async fn age(gateway: &Gateway) -> f64 {
    let scrape = Scrape::of(gateway).await;
    scrape.get("namespace_labels_age_seconds").unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn unconfirmed_labels_are_read_live_or_refuse_and_quiet_ones_stay_confirmed() {
    let cluster = Cluster::start().await;
    let grant = async |verbs: &[&str]| {
        let rules = [json!({"apiGroups": [""], "resources": ["namespaces"], "verbs": verbs})];
        let role = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
            "metadata": {"name": "reader"}, "rules": rules,
        });
        cluster.apply(role).await;
    };
    grant(&["get", "list"]).await;
    let bind = "create clusterrolebinding reader --clusterrole=reader --user=reader";
    cluster.kubectl(bind.split(' ')).run().await.success();
    let backend = Backend::http(|_| Reply::deny("in prod")).await;
    let relayed = async || {
        let relay = Relay::to(&cluster.url()).await;
        let gateway = denying_in_prod(&backend, &relay.kubeconfig(&cluster)).await;
        assert!(review(&gateway).await.allowed());
        (relay, gateway)
    };
    let (quiet, cut, frozen) = (relayed().await, relayed().await, relayed().await);
    let reader = cluster.kubeconfig_for(&cluster.token("reader"));
    let only_getting = denying_in_prod(&backend, &reader).await;

    grant(&["get"]).await;
    cut.0.cut();
    frozen.0.freeze();
    label(&cluster, "prod").await;
    for (_, gateway) in [&cut, &frozen] {
        eventually("a refusal", async || {
            let (is_old, allowed) = (age(gateway).await > 30.0, review(gateway).await.allowed());
            assert!(!(is_old && allowed), "old labels were used");
            !allowed
        })
        .await;
        let verdict = review(gateway).await;
        assert!(verdict.message().contains("can't read the labels"));
        assert!(age(gateway).await >= 30.0);
    }
    eventually("old labels", async || age(&only_getting).await > 35.0).await;
    assert!(is_denied(&only_getting).await);
    label(&cluster, "dev").await;
    assert!(review(&only_getting).await.allowed());

    assert!(age(&quiet.1).await < 30.0);
    assert!(!quiet.1.logs().contains("can't watch"));
    label(&cluster, "prod").await;
    for (relay, gateway) in [&cut, &frozen] {
        relay.restore();
        eventually("confirmed labels", async || age(gateway).await < 30.0).await;
        eventually("the new label", async || is_denied(gateway).await).await;
    }
}

/// The second cluster stands for the restored one: its resource versions are lower.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn labels_are_listed_again_after_the_cluster_goes_back_to_an_older_state() {
    let (cluster, restored) = tokio::join!(Cluster::start(), Cluster::own().start());
    for number in 0..300 {
        label(&cluster, &format!("dev-{number}")).await;
    }
    let relay = Relay::to(&cluster.url()).await;
    let kubeconfig = relay.kubeconfig(&cluster);
    let mut config: Value = serde_json::from_slice(&std::fs::read(&kubeconfig).unwrap()).unwrap();
    let both = BASE64_STANDARD.encode([cluster.ca_pem(), restored.ca_pem()].concat());
    config["clusters"][0]["cluster"]["certificate-authority-data"] = both.into();
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let backend = Backend::http(|_| Reply::deny("in prod")).await;
    let gateway = denying_in_prod(&backend, &kubeconfig).await;
    assert!(review(&gateway).await.allowed());

    relay.redirect(&restored.url());
    label(&restored, "prod").await;
    eventually("the new label", async || is_denied(&gateway).await).await;
    assert!(
        age(&gateway).await < 30.0,
        "it was not listed, but read live"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_route_that_misses_anyway_makes_no_write_wait_for_labels() {
    let cluster = Cluster::start().await;
    let (relay, backend) = (
        Relay::to(&cluster.url()).await,
        Backend::http(|_| Reply::allow()).await,
    );
    let prod = json!({"matchLabels": {"env": "prod"}});
    let selectors = json!({"match": {"namespaceSelector": prod, "objectSelector": prod}});
    let config = json!({
        "backends": [backend.config("selective"), backend.config("general")],
        "routes": [merged(route_all(&["selective"]), selectors), route_all(&["general"])],
    });
    let builder = Gateway::builder(config).env("KUBECONFIG", relay.kubeconfig(&cluster));
    let gateway = builder.start().await;
    relay.freeze();
    let review = merged(pod(), json!({"request": {"namespace": "unheard-of"}}));
    let verdict = gateway.review("/validate?timeout=12s", &review).await;
    assert!(verdict.allowed(), "{verdict:?}");
    assert_eq!(backend.count(), 1);
}
