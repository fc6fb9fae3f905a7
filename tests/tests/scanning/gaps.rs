//! What a scan says of the things that it can't judge, or has no policy for.

use admission_gateway_tests::{Cluster, eventually, merged};
use serde_json::{Value, json};

use super::setup::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn a_scan_is_honest_about_users_shadows_broken_apis_and_the_last_policy() {
    let cluster = &Cluster::start().await;
    define_reports(cluster).await;
    create(
        cluster,
        "default",
        json!({"kind": "ConfigMap", "metadata": {"name": "a"}}),
    )
    .await;
    let rule = |name, expression| json!({"name": name, "cel": {"validations": [{"expression": expression, "message": "no"}]}});
    let backends = [
        rule("never", "false"),
        rule("users", "request.userInfo.username == 'a'"),
        merged(rule("next", "true"), json!({"shadowOf": "never"})),
    ];
    let config =
        json!({"backends": backends, "routes": [route(&["configmaps"], &["never", "users"])]});
    let run = async |config: &Value, flags: &str| {
        scan(cluster, config, &format!("-n default {flags}"))
            .run()
            .await
    };

    let published = exits(1, run(&config, "--publish -o json").await);
    assert_eq!(found(&published), ["ConfigMap/a never"]);
    assert!(
        published.stderr.contains("backend users is not scannable"),
        "{published:?}"
    );
    let shadows =
        async |format: &str| exits(1, run(&config, &format!("--shadows -o {format}")).await);
    assert_eq!(
        shadows("text").await.stdout,
        "shadow next of never: 1 different in verdict\n  ConfigMap/a in default: allows it\n"
    );
    assert_eq!(
        shadows("csv").await.stdout.lines().nth(1),
        Some(r#""default","ConfigMap","a","next","never","verdict","""#)
    );
    assert_eq!(
        shadows("json").await.json()["shadows"][0]["differences"][0]["name"],
        "a"
    );

    create(
        cluster,
        "default",
        json!({"kind": "Secret", "metadata": {"name": "b"}}),
    )
    .await;
    let routes = json!({"routes": [route(&["configmaps", "secrets"], &["never"])]});
    exits(
        1,
        run(&merged(config.clone(), routes), "--publish --secrets").await,
    );
    let removed = exits(
        0,
        run(&json!({"backends": [], "routes": []}), "--publish").await,
    );
    assert!(
        removed.stdout.contains("0 Reports written, 2 deleted")
            && items(cluster, REPORTS).await.is_empty()
    );

    let spec = json!({"group": "down.example.com", "version": "v1", "service": {"namespace": "default", "name": "none"}, "insecureSkipTLSVerify": true, "groupPriorityMinimum": 1, "versionPriority": 1});
    cluster.apply(json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.down.example.com"}, "spec": spec})).await;
    eventually("the API to be down", async || {
        cluster.api().get("/apis/down.example.com/v1").await.status == 503
    })
    .await;
    let incomplete = exits(2, run(&config, "").await);
    assert!(
        incomplete
            .stderr
            .contains("can't read /apis/down.example.com/v1: 503"),
        "{incomplete:?}"
    );
}
