//! Included files from the chart's values, and a team's last good files across a restart.

use admission_gateway_tests::{Scrape, eventually, merged};
use serde_json::{Value, json};

use super::release::*;

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn a_new_replica_keeps_the_last_good_files_of_a_team_whose_file_is_invalid() {
    let rule = json!({"expression": "object.metadata.name != 'teams'", "message": "ours"});
    let selecting = json!({"match": {"namespaceSelector": {"matchExpressions": [{"key": "x", "operator": "DoesNotExist"}]}}});
    let valid = json!({"backends": [{"name": "rule", "cel": {"validations": [rule]}}], "routes": [merged(route("rule", &["configmaps"]), selecting)]});
    let release = Release::install(json!({})).await;
    let values = |team: &Value| {
        let admins = json!({"backends": [release.policy.config("policy")]});
        let include = json!([{"name": "a", "files": "a.yaml", "namespaces": ["default"]}, {"files": "admin.yaml"}]);
        json!({"files": {"a.yaml": team.to_string(), "admin.yaml": admins.to_string()}, "config": {"backends": [], "include": include}})
    };
    release.upgrade(values(&valid)).await;
    let (api, first) = (release.api(), release.start_guarding_pod().await);
    let is_enforced = async || create(api, "teams").await.body.contains("a.rule: ours");
    eventually("the team's files to be kept", async || {
        let kept = api.get(LAST_GOOD).await.success()["data"]["gateway.included.json"].take();
        is_enforced().await && kept.to_string().contains("ours")
    })
    .await;

    // The gateway judges this upgrade, and must let it pass although its route names an included backend.
    let mut changed = values(&json!({"backends": 7}));
    changed["config"]["server"] = json!({"shutdownDelay": "1s"});
    release.upgrade(changed).await;
    let second = release.start_guarding_pod().await;
    release.stop(first).await;
    assert!(is_enforced().await);
    let valid = Scrape::of(&second)
        .await
        .get(r#"last_reload_successful{source="teams"}"#);
    assert_eq!(valid, Some(0.0));
    second
        .cli("verify")
        .args(["--timeout", "60s"])
        .run()
        .await
        .success();
}
