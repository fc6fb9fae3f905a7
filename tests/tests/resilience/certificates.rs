//! The serving certificate, callers' certificates and backends' CAs, and their rotation.

use admission_gateway_tests::{
    Backend, Ca, Client, Gateway, Identity, Protocol, Reply, eventually, merged,
};
use serde_json::json;

use crate::mount;
use crate::scene::{Traffic, logged, pod, routed, serving, transports};
use crate::wire::{PROTOCOLS, served_certificate};

#[tokio::test]
async fn each_swap_of_a_mounted_secret_is_served_and_a_mismatched_pair_is_not() {
    let backend = Backend::builder().unrecorded();
    let backend = backend.start(|_| Reply::allow()).await;
    let gateway = serving(&backend, json!({})).await;
    let traffic = Traffic::start(&gateway);
    let rotate = async || {
        let identity = gateway.ca().loopback();
        mount::certificate(&gateway, &identity);
        let is_served = async || served_certificate(&gateway).await == identity.der();
        eventually("the new certificate", is_served).await;
        identity
    };
    rotate().await;
    rotate().await;
    rotate().await;
    let good = rotate().await;

    let mismatched = Identity {
        key: good.key.clone(),
        ..gateway.ca().loopback()
    };
    let swap = || mount::certificate(&gateway, &mismatched);
    logged(&gateway, "the key does not suit the certificate", swap).await;
    assert_eq!(served_certificate(&gateway).await, good.der());
    rotate().await;
    traffic.finish().await;
}

#[tokio::test]
async fn only_callers_with_a_certificate_from_the_current_client_ca_are_served() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let (first, second) = (Ca::generate(), Ca::generate());
    let server = json!({"server": {"tls": {"clientCaFile": "callers.crt"}}});
    let gateway = Gateway::builder(merged(routed(&[backend.config("policy")]), server));
    let gateway = gateway.file("callers.crt", first.pem()).start().await;
    let is_served = async |protocol, ca: Option<&Ca>| {
        let identity = ca.map(|ca| ca.client("kube-apiserver"));
        let trusted = gateway.ca().pem();
        let client = Client::new(&gateway.url(), &trusted, protocol, identity.as_ref());
        let response = client.post("/validate", pod().to_string()).await;
        response.map(|response| response.verdict()).is_ok()
    };
    for protocol in PROTOCOLS {
        assert!(is_served(protocol, Some(&first)).await);
        assert!(!is_served(protocol, Some(&second)).await);
        assert!(!is_served(protocol, None).await);
    }
    assert_eq!(backend.count(), 2);

    let spoil = || gateway.write("callers.crt", "");
    logged(&gateway, "holds no PEM certificate", spoil).await;
    assert!(!is_served(Protocol::Http1, None).await);

    gateway.write("callers.crt", second.pem());
    let rotated = async || is_served(Protocol::Http1, Some(&second)).await;
    eventually("the new CA", rotated).await;
    assert!(!is_served(Protocol::Http1, Some(&first)).await);
}

#[tokio::test]
async fn a_backends_ca_is_followed_even_while_the_configuration_file_is_invalid() {
    for builder in transports() {
        let (ca, other) = (Ca::generate(), Ca::generate());
        let backend = builder.tls(&ca).start(|_| Reply::allow()).await;
        let by_file = json!({backend.transport(): {"caBundle": null, "caFile": "backend.crt"}});
        let gateway = Gateway::builder(routed(&[backend.config_with("policy", by_file)]));
        let gateway = gateway.file("backend.crt", other.pem()).start().await;
        let trusts = async || gateway.validate(&pod()).await.allowed();
        assert!(!trusts().await);

        gateway.write("backend.crt", ca.pem());
        eventually("the new CA", trusts).await;

        let spoil = || gateway.write("backend.crt", "");
        logged(&gateway, "holds no PEM certificate", spoil).await;
        assert!(trusts().await);

        let spoil = || gateway.write_config("backends: 3");
        logged(&gateway, "can't reload the configuration", spoil).await;
        gateway.write("backend.crt", other.pem());
        eventually("the CA to be dropped", async || !trusts().await).await;
    }
}
