//! Certificates change while the API server makes a new handshake for every call.

use std::collections::HashSet;
use std::fs;

use admission_gateway_tests::{Api, Ca, Gateway, eventually};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::manual;
use super::release::*;

async fn bundle(api: &Api) -> String {
    decoded(&entry(api).await["clientConfig"]["caBundle"])
}

async fn stored(api: &Api, key: &str) -> String {
    decoded(&api.get(SECRET).await.success()["data"][key])
}

fn trusts(bundle: &str, ca_pem: &str) -> bool {
    let joined = |pem: &str| pem.split_whitespace().collect::<String>();
    joined(bundle).contains(&joined(ca_pem))
}

async fn dropped(api: &Api, ca_pem: &str) {
    let is_dropped = async || !trusts(&bundle(api).await, ca_pem);
    eventually("the old CA to leave the caBundle", is_dropped).await;
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn the_certificate_and_its_ca_rotate_without_a_failed_call() {
    let lifetimes = json!({"lifetime": "20s", "caLifetime": "30s"});
    let values = json!({"config": {"registration": {"certificate": lifetimes}}});
    let release = Release::install(values).await;
    let api = release.api();
    let pods = release.start_pods().await;
    let first = stored(api, "issuer.crt").await;
    let mut certificates = HashSet::new();
    let rotation = eventually("the first CA to retire", async || {
        certificates.insert(stored(api, "tls.crt").await);
        !trusts(&bundle(api).await, &first)
    });
    release.under_traffic(rotation).await;
    assert!(certificates.len() >= 3, "{}", certificates.len());
    for pod in pods {
        let logs = pod.logs();
        assert!(logs.matches("loaded the serving certificate").count() >= 3);
        assert!(
            !logs.contains("WARN") && !logs.contains("PRIVATE KEY"),
            "{logs}"
        );
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn an_admin_can_replace_the_ca_or_empty_the_secret_without_a_failed_call() {
    let values = json!({"config": {"registration": {"certificate": {"lifetime": "30s"}}}});
    let release = Release::install(values).await;
    let api = release.api();
    let _pods = release.start_pods().await;
    let replacements = async {
        let first = stored(api, "issuer.crt").await;
        manual::run(&release.cluster, "The gateway's own").await;
        dropped(api, &first).await;

        let second = stored(api, "issuer.crt").await;
        api.patch(SECRET, &json!({"data": null})).await.success();
        dropped(api, &second).await;
    };
    release.under_traffic(replacements).await;
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn a_secret_with_someone_elses_data_is_left_alone() {
    let release = Release::install(json!({})).await;
    let (secrets, name) = SECRET.rsplit_once('/').unwrap();
    let theirs = json!({"metadata": {"name": name}, "stringData": {"password": "marker"}});
    release.api().post(secrets, &theirs).await.success();
    let before = versions(release.api(), &[SECRET, VALIDATING]).await;
    let pod = release.pod().await.spawn();
    logged(&pod, "the gateway did not make it").await;
    assert_eq!(pod.admin("/readyz").await.status, 503);
    assert_eq!(versions(release.api(), &[SECRET, VALIDATING]).await, before);
    assert!(!pod.logs().contains("marker"));
}

/// A Pod with the Secret of `tls.source: secret` mounted, and the Deployment's flags for it.
struct Mounting {
    gateway: Gateway,
    volume: TempDir,
}

impl Mounting {
    async fn start(release: &Release, ca: &Ca) -> Self {
        let volume = TempDir::new().unwrap();
        issue(&volume, ca);
        let mut pod = release.pod().await.file("tls/ca.crt", ca.pem());
        let path = format!("/apis/apps/v1/namespaces/{NAME}/deployments/{NAME}");
        let deployment = release.api().get(&path).await.success();
        let args = &deployment["spec"]["template"]["spec"]["containers"][0]["args"];
        let args = args.as_array().unwrap().iter().filter_map(Value::as_str);
        for arg in args.filter(|arg| arg.contains("-file=")) {
            pod = pod.arg(arg.replace(
                "/etc/admission-gateway/tls",
                volume.path().to_str().unwrap(),
            ));
        }
        let mut gateway = pod.spawn();
        release.serve_from(&mut gateway).await;
        Self { gateway, volume }
    }

    async fn reissue(&self, ca: &Ca) {
        let loads = || {
            self.gateway
                .logs()
                .matches("loaded the serving certificate")
                .count()
        };
        let before = loads();
        issue(&self.volume, ca);
        eventually("the new certificate to be served", async || {
            loads() > before
        })
        .await;
    }
}

fn issue(volume: &TempDir, ca: &Ca) {
    let identity = ca.server(&[HOST]);
    for (name, pem) in [("tls.crt", identity.cert), ("tls.key", identity.key)] {
        let staged = volume.path().join("staged");
        fs::write(&staged, pem).unwrap();
        fs::rename(staged, volume.path().join(name)).unwrap();
    }
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn with_files_both_cas_are_trusted_until_the_last_replica_has_moved() {
    let release = Release::install(json!({"tls": {"source": "secret"}})).await;
    let (api, old, new) = (release.api(), Ca::generate(), Ca::generate());
    let early = Mounting::start(&release, &old).await;
    let late = Mounting::start(&release, &old).await;
    enforcing(api).await;
    let rotation = async {
        early.gateway.write("tls/ca.crt", new.pem());
        let is_added = async || trusts(&bundle(api).await, &new.pem());
        eventually("the new CA to be trusted", is_added).await;
        release.cluster.settle_webhooks().await;
        early.reissue(&new).await;
        // Its CA file has moved, but not yet its certificate.
        late.gateway.write("tls/ca.crt", new.pem());
        left_alone(api, &[VALIDATING], A_ROLL_CALL).await;
        assert!(trusts(&bundle(api).await, &old.pem()));

        late.reissue(&new).await;
        dropped(api, &old.pem()).await;
    };
    release.under_traffic(rotation).await;
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn an_injected_ca_bundle_survives_a_new_registration() {
    let tls = json!({"source": "secret", "injected": true});
    let release = Release::install(json!({"tls": tls})).await;
    let (api, ca) = (release.api(), Ca::generate());
    let pod = Mounting::start(&release, &ca).await;
    eventually("an entry", async || entry(api).await.is_object()).await;
    assert_eq!(bundle(api).await, "");
    let injection =
        json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": ca.bundle()}]);
    api.patch_as("application/json-patch+json", VALIDATING, &injection)
        .await
        .success();
    enforcing(api).await;

    let mut advisory = route("policy", &["pods"]);
    (advisory["name"], advisory["action"]) = ("advisory".into(), "Warn".into());
    let routes = json!([route("policy", &["configmaps"]), advisory]);
    release
        .upgrade(json!({"tls": tls, "config": {"routes": routes}}))
        .await;
    pod.gateway.write_config(release.configuration().await);
    let added = eventually("a second entry with the same CA", async || {
        let added = &api.get(VALIDATING).await.success()["webhooks"][1];
        trusts(&decoded(&added["clientConfig"]["caBundle"]), &ca.pem())
    });
    release.under_traffic(added).await;
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn an_upgrade_to_files_keeps_the_old_pods_trusted_until_they_stop() {
    let release = Release::install(json!({})).await;
    let (api, ca) = (release.api(), Ca::generate());
    let pods = release.start_pods().await;
    let own = stored(api, "issuer.crt").await;
    release.upgrade(json!({"tls": {"source": "secret"}})).await;
    for pod in &pods {
        pod.write_config(release.configuration().await);
    }
    let _new = Mounting::start(&release, &ca).await;
    let is_added = async || trusts(&bundle(api).await, &ca.pem());
    eventually("the new CA to be trusted", is_added).await;
    release.cluster.settle_webhooks().await;
    let rollout = async {
        left_alone(api, &[VALIDATING], A_ROLL_CALL).await;
        for pod in pods {
            release.stop(pod).await;
        }
        dropped(api, &own).await;
    };
    release.under_traffic(rollout).await;
}
