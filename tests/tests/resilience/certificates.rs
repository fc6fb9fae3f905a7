//! The serving certificate, callers' certificates and backends' CAs, and their rotation.

use std::sync::Arc;

use admission_gateway_tests::{
    Backend, Ca, Client, Gateway, Identity, Protocol, Reply, eventually, merged,
};
use rcgen::KeyPair;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, HandshakeKind, RootCertStore};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::common::{Traffic, logged, pod, routed, serving, transports};
use super::mount;
use super::wire::{PROTOCOLS, served_certificate};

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

/// Whether a request gets any reply, after a handshake that must have shown the certificate.
async fn is_answered(gateway: &Gateway, config: &Arc<ClientConfig>) -> bool {
    let exchange = async {
        let stream = TcpStream::connect(("127.0.0.1", gateway.port())).await?;
        let name = "localhost".try_into().unwrap();
        let mut stream = TlsConnector::from(config.clone())
            .connect(name, stream)
            .await?;
        let kind = stream.get_ref().1.handshake_kind();
        assert_ne!(kind, Some(HandshakeKind::Resumed));
        stream
            .write_all(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
            .await?;
        stream.read_u8().await
    };
    exchange.await.is_ok()
}

#[tokio::test]
async fn a_callers_certificate_is_judged_by_the_api_servers_rules_on_every_connection() {
    let key = || KeyPair::generate().unwrap();
    let (ca, stranger) = (Ca::generate(), Ca::generate());
    let expired = Ca::generate_with(key(), |p| p.not_after = rcgen::date_time_ymd(2001, 1, 1));
    let no_ca = Ca::generate_with(key(), |p| p.is_ca = rcgen::IsCa::ExplicitNoCa);
    let old = |ca: &Ca| {
        let Identity { cert, key } = ca.client("old");
        let cert = ca.as_version_1(&cert);
        Identity { cert, key }
    };
    let copied = Identity {
        key: key().serialize_pem(),
        ..old(&ca)
    };
    let any = vec![rcgen::ExtendedKeyUsagePurpose::Any];
    let any = ca.loopback_with(key(), |p| p.extended_key_usages = any);
    let callers = [
        ("version 1", old(&ca), true),
        ("for any purpose", any, true),
        ("version 1 from another CA", old(&stranger), false),
        ("without its key", copied, false),
        ("for servers", ca.loopback(), false),
        ("under an expired CA", expired.client("a"), false),
        ("under CA:FALSE", no_ca.client("a"), false),
    ];
    let backend = Backend::http(|_| Reply::allow()).await;
    let server = json!({"server": {"tls": {"clientCaFile": "callers.crt"}}});
    let gateway = Gateway::builder(merged(routed(&[backend.config("policy")]), server));
    let trusted = ca.pem() + &expired.pem() + &no_ca.pem();
    let gateway = gateway.file("callers.crt", trusted).start().await;
    let mut roots = RootCertStore::empty();
    let root = CertificateDer::from_pem_slice(gateway.ca().pem().as_bytes());
    roots.add(root.unwrap()).unwrap();
    for (name, identity, is_served) in callers {
        for version in [&TLS12, &TLS13] {
            let config =
                ClientConfig::builder_with_provider(admission_gateway_backends::tls::provider())
                    .with_protocol_versions(&[version])
                    .unwrap()
                    .with_root_certificates(roots.clone())
                    .with_client_cert_resolver(identity.resolver());
            let config = Arc::new(config);
            for _ in 0..2 {
                assert_eq!(is_answered(&gateway, &config).await, is_served, "{name}");
            }
        }
    }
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
