//! The examples of SECURITY.md, as they are written there.

use std::fs;

use admission_gateway_tests::{
    Ca, Cluster, client_tls, code_blocks, fixture, free_port, merged, read,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::release::*;

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl, helm"]
async fn with_a_client_ca_only_the_api_server_gets_a_verdict() {
    let (directory, ca, port) = (TempDir::new().unwrap(), Ca::generate(), free_port());
    let page = read("SECURITY.md")
        .replace("/etc/kubernetes", directory.path().to_str().unwrap())
        .replace(".svc:443", &format!(".svc:{port}"));
    let blocks = code_blocks(&page, "yaml");
    let [network, admission, kubeconfig, client_ca] = &blocks[..] else {
        panic!("{blocks:#?}");
    };
    let identity = ca.client("kube-apiserver");
    for (name, content) in [
        ("webhooks.yaml", kubeconfig),
        ("gateway-client.crt", &identity.cert),
        ("gateway-client.key", &identity.key),
    ] {
        fs::write(directory.path().join(name), content).unwrap();
    }
    let cluster = (Cluster::own().file("admission.yaml", admission))
        .flag("--admission-control-config-file=admission.yaml");
    let values = [network, client_ca].map(|text| serde_saphyr::from_str::<Value>(text).unwrap());
    let values = values
        .into_iter()
        .fold(json!({"files": {"client-ca.crt": ca.pem()}}), merged);
    let release = Release::install_on(cluster.start().await, port, values).await;
    let [pod, _other] = release.start_pods().await;

    // By the Service's name, so that only the missing certificate can fail the call.
    let bundle = decoded(&entry(release.api()).await["clientConfig"]["caBundle"]);
    for (identity, answered) in [(Some(&identity), true), (None, false)] {
        let client = reqwest::Client::builder()
            .no_proxy()
            .resolve(HOST, ([127, 0, 0, 1], pod.port()).into())
            .tls_backend_preconfigured(client_tls(&bundle, identity));
        let call = client
            .build()
            .unwrap()
            .post(format!("https://{HOST}:{}/validate", pod.port()));
        assert_eq!(
            call.json(&fixture("pod-create")).send().await.is_ok(),
            answered
        );
    }
}
