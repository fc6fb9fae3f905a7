//! The gateway judges its own ConfigMap, and keeps the last good one.

use admission_gateway_tests::{Api, Ca, Scrape, cli, eventually};
use serde_json::{Value, json};

use super::release::*;

const RELOADED: &str = r#"last_reload_successful{source="configuration"}"#;

async fn kept(api: &Api, key: &str, text: &str) {
    eventually("the last good configuration to be saved", async || {
        api.get(LAST_GOOD).await.success()["data"][key] == text
    })
    .await;
}

fn holding(file: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME, "namespace": NAME}, "data": {"gateway.yaml": file}})
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn helm_flux_and_kubectl_are_refused_an_invalid_file_with_the_message_of_check() {
    let release = Release::install(json!({})).await;
    let api = release.api();
    let mut pod = release.start_guarding_pod().await;
    let valid = release.configuration().await;
    let invalid = valid.replacen("name: policy", "name: policy\n  timeuot: 1s", 1);
    let checked = cli(["check", "--config", "-"]).stdin(&invalid).run().await;
    let message = checked.stdout.trim().replace("error: -", "gateway.yaml");
    assert!(message.contains("did you mean `timeout`?"), "{message}");

    let backend = release
        .policy
        .config_with("policy", json!({"timeuot": "1s"}));
    let helm = release
        .try_upgrade(json!({"config": {"backends": [backend]}}))
        .await;
    let apply = release.cluster.kubectl(["apply", "--filename=-"]);
    let kubectl = apply.stdin(holding(&invalid).to_string()).run().await;
    for output in [helm, kubectl] {
        assert!(
            output.status != 0 && output.stderr.contains(&message),
            "{output:?}"
        );
    }
    let as_flux = format!("{CONFIG_MAP}?fieldManager=kustomize-controller&force=true&dryRun=All");
    let flux = api.apply(&as_flux, &holding(&invalid)).await.json();
    assert!(
        flux["message"].as_str().unwrap().ends_with(&message),
        "{flux}"
    );
    assert_eq!(release.configuration().await, valid);

    let mut another = holding(&invalid);
    another["metadata"]["name"] = "another".into();
    let config_maps = CONFIG_MAP.rsplit_once('/').unwrap().0;
    api.post(config_maps, &another).await.success();

    // With the gateway down, a file gets in unjudged, and so does the one that mends it.
    pod.kill();
    for file in [&invalid, &valid] {
        api.patch(CONFIG_MAP, &holding(file)).await.success();
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn a_new_replica_starts_on_the_last_good_files_until_they_are_mended() {
    let ca = Ca::generate().pem();
    let release = Release::install(json!({})).await;
    let api = release.api();
    let unused =
        json!({"name": "unused", "http": {"url": "https://127.0.0.1:1", "caFile": "ca.pem"}});
    let probe = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]});
    let values = |ca: &str| {
        json!({"files": {"ca.pem": ca}, "config": {
            "backends": [release.policy.config("policy"), unused],
            // The probe's guard allows only dry runs of ConfigMaps, which must spare the copy.
            "events": {"enabled": true, "probe": {"rules": [probe]}},
        }})
    };
    release.upgrade(values(&ca)).await;
    let first = release.start_guarding_pod().await;
    kept(api, "ca.pem", &ca).await;

    // `check` reads no other file, so this gets in.
    release.upgrade(values("not a certificate")).await;
    first.write("ca.pem", "not a certificate");
    logged(&first, "can't reload the credentials").await;
    left_alone(api, &[LAST_GOOD], A_WHILE).await;
    let second = release.start_guarding_pod().await;
    release.under_traffic(release.stop(first)).await;
    assert!(
        second
            .logs()
            .contains("starting on the last good configuration")
    );
    assert_eq!(Scrape::of(&second).await.get(RELOADED), Some(0.0));

    let renewed = Ca::generate().pem();
    second.write("ca.pem", &renewed);
    release.under_traffic(kept(api, "ca.pem", &renewed)).await;
    assert_eq!(Scrape::of(&second).await.get(RELOADED), Some(1.0));
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn with_nothing_good_to_start_on_a_replica_exits_and_nothing_is_registered() {
    let release = Release::install(json!({"config": {"server": {"shutdownDelai": "1s"}}})).await;
    let ended = release.guarding_pod().await.spawn().wait().await;
    assert!(
        ended.status == 2 && ended.stderr.contains("shutdownDelai"),
        "{ended:?}"
    );
    assert_eq!(entry(release.api()).await, Value::Null);
}
