//! Follows docs/migrating.md.

use std::fs;

use admission_gateway_tests::{
    Backend, Ca, Cluster, Gateway, Reply, binary, cli, eventually, examples,
};
use serde_json::json;

const PAGE: &str = "docs/migrating.md";

#[tokio::test]
async fn the_image_policy_example_has_no_hazards() {
    let check = cli(["check", "--strict", "--config", "-"]).stdin(&examples(PAGE, "yaml")[0]);
    check.run().await.success();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_webhook_moves_step_by_step_and_back_without_ever_being_off() {
    let (cluster, ca) = (Cluster::start().await, Ca::generate());
    let webhook = Backend::builder()
        .tls(&ca)
        .start(|_| Reply::deny("unsigned"))
        .await;
    cluster
        .apply(json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "images"},
            "webhooks": [{
                "name": "images.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {"url": webhook.url(), "caBundle": ca.bundle()},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
            }],
        }))
        .await;
    let gateway = Gateway::start(json!({"backends": [], "routes": []})).await;
    let desk = tempfile::tempdir().unwrap();
    fs::copy(gateway.path("ca.crt"), desk.path().join("ca.crt")).unwrap();
    let path = format!(
        "{}:{}",
        binary().parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let run = async |script: &str| {
        let shell = cluster
            .tool("bash")
            .args(["-euo", "pipefail", "-c", script])
            .current_dir(&desk);
        shell
            .env("PATH", &path)
            .env("GATEWAY_URL", gateway.url())
            .run()
            .await
            .success();
    };
    let pod = json!({"metadata": {"name": "web"}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
    let create = async || {
        let response = cluster
            .api()
            .post("/api/v1/namespaces/default/pods", &pod)
            .await;
        assert!(
            response.status == 400 && response.body.contains("unsigned"),
            "{response:?}"
        );
        response
    };
    let follow = async |script: &str, warns: bool, failure_policy: &str| {
        run(script).await;
        gateway.write_config(fs::read_to_string(desk.path().join("gateway.yaml")).unwrap());
        cluster.settle_webhooks().await;
        eventually("the step to take effect", async || {
            let warned = !create().await.warnings().is_empty();
            let verdict = gateway
                .validate(&admission_gateway_tests::fixture("pod-create"))
                .await;
            warned == warns && verdict.allowed() == (failure_policy == "Ignore")
        })
        .await;
        let registered = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/admission-gateway";
        assert_eq!(
            cluster.api().get(registered).await.success()["webhooks"][0]["failurePolicy"],
            failure_policy
        );
    };

    let [everything, audit, warn, deny, remove, back, _parking] = &examples(PAGE, "sh")[..] else {
        panic!("the page has other steps than this test");
    };
    run(everything).await;
    assert!(
        fs::read_to_string(desk.path().join("everything.yaml"))
            .unwrap()
            .contains("images.example.com")
    );
    follow(audit, false, "Ignore").await;
    eventually("an Audit call", async || {
        create().await;
        webhook
            .calls()
            .iter()
            .any(|call| call.header("user-agent") == Some("admission-gateway"))
    })
    .await;
    follow(warn, true, "Ignore").await;
    follow(deny, false, "Fail").await;
    follow(remove, false, "Fail").await;
    assert!(create().await.body.contains("images.example.com: unsigned"));
    follow(back, false, "Ignore").await;
    assert!(!create().await.body.contains("admission-gateway"));
}
