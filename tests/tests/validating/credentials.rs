//! TLS, tokens and headers on the way to a backend.

use admission_gateway_tests::{
    Backend, BackendBuilder, Ca, Call, Gateway, GatewayBuilder, Identity, Protocol, Reply,
    eventually, within,
};
use http::Version;
use serde_json::{Value, json};

use super::{assert_call_failure, both_transports, config_for, pod};

/// A gateway whose one backend has these settings under `http` or `grpc`.
fn connecting(backend: &Backend, connection: Value) -> GatewayBuilder {
    let config = backend.config_with("policy", json!({backend.transport(): connection}));
    Gateway::builder(config_for(&[config]))
}

async fn serving(configure: impl Fn(BackendBuilder) -> BackendBuilder) -> [Backend; 2] {
    let start = |builder| configure(builder).start(|_| Reply::allow());
    [
        start(Backend::builder()).await,
        start(Backend::builder().grpc()).await,
    ]
}

async fn assert_reaches(gateway: GatewayBuilder) {
    let verdict = gateway.start().await.validate(&pod()).await;
    assert!(verdict.allowed(), "{verdict:?}");
}

async fn assert_refused(gateway: GatewayBuilder, cause: &str) {
    let verdict = gateway.start().await.validate(&pod()).await;
    assert_call_failure(&verdict, "policy", cause);
    assert!(
        verdict.message().to_lowercase().contains(cause),
        "{verdict:?}"
    );
}

#[tokio::test]
async fn a_backends_certificate_must_come_from_the_configured_ca() {
    let ca = Ca::generate();
    for backend in serving(|builder| builder.tls(&ca)).await {
        assert_refused(
            connecting(&backend, json!({"caBundle": Ca::generate().bundle()})),
            "certificate",
        )
        .await;
        assert_refused(
            connecting(&backend, json!({"caBundle": null})),
            "certificate",
        )
        .await;
        assert_eq!(backend.count(), 0);

        assert_reaches(connecting(&backend, json!({"caBundle": ca.bundle()}))).await;
        assert_reaches(connecting(&backend, json!({"caBundle": ca.pem()}))).await;
        let from_file = connecting(&backend, json!({"caBundle": null, "caFile": "cas.crt"}));
        assert_reaches(from_file.file("cas.crt", Ca::generate().pem() + &ca.pem())).await;
        assert_eq!(backend.count(), 3);
    }
}

#[tokio::test]
async fn the_certificate_must_carry_the_host_or_the_server_name() {
    let ca = Ca::generate();
    let identity = ca.server(&["policy.invalid"]);
    for backend in serving(|builder| builder.tls(&ca).identity(identity.clone())).await {
        assert_refused(connecting(&backend, json!({})), "certificate").await;
        assert_refused(
            connecting(&backend, json!({"serverName": "other.invalid"})),
            "certificate",
        )
        .await;
        assert_reaches(connecting(
            &backend,
            json!({"serverName": "policy.invalid"}),
        ))
        .await;
        assert_eq!(backend.count(), 1);
    }
}

#[tokio::test]
async fn a_wildcard_stands_for_exactly_one_label() {
    let ca = Ca::generate();
    let builder = Backend::builder().tls(&ca);
    let builder = builder.identity(ca.server(&["*.shop.invalid"]));
    let backend = builder.start(|_| Reply::allow()).await;
    let named = |name| connecting(&backend, json!({"serverName": name}));
    assert_reaches(named("a.Shop.invalid")).await;
    for name in ["shop.invalid", "a.b.shop.invalid", "ashop.invalid"] {
        assert_refused(named(name), "is not valid for").await;
    }
}

#[tokio::test]
async fn a_backend_must_hold_its_certificates_key() {
    let ca = Ca::generate();
    let copied = Identity {
        key: ca.loopback().key,
        ..ca.loopback()
    };
    for backend in serving(|builder| builder.tls(&ca).identity(copied.clone())).await {
        assert_refused(connecting(&backend, json!({})), "did not prove").await;
    }
}

/// As `openssl req -x509` makes it.
fn marked_as_a_ca(last_year: i32) -> Identity {
    let mut params =
        rcgen::CertificateParams::new(["127.0.0.1".into(), "localhost".into()]).unwrap();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
    let key = rcgen::KeyPair::generate().unwrap();
    Identity {
        cert: params.self_signed(&key).unwrap().pem(),
        key: key.serialize_pem(),
    }
}

#[tokio::test]
async fn a_certificate_that_is_its_own_ca_serves_only_if_trusted_named_and_current() {
    let (ca, own, expired) = (Ca::generate(), marked_as_a_ca(4000), marked_as_a_ca(2001));
    for backend in serving(|builder| builder.tls(&ca).identity(own.clone())).await {
        assert_reaches(connecting(&backend, json!({"caBundle": own.cert}))).await;
        for settings in [
            json!({"caBundle": marked_as_a_ca(4000).cert}),
            json!({"caBundle": own.cert, "serverName": "other.invalid"}),
        ] {
            assert_refused(connecting(&backend, settings), "certificate").await;
        }
    }
    for backend in serving(|builder| builder.tls(&ca).identity(expired.clone())).await {
        assert_refused(
            connecting(&backend, json!({"caBundle": expired.cert})),
            "expired",
        )
        .await;
    }
}

#[tokio::test]
async fn a_client_certificate_is_presented() {
    let (ca, client_ca) = (Ca::generate(), Ca::generate());
    let identity = client_ca.client("gateway");
    for backend in serving(|builder| builder.tls(&ca).client_ca(&client_ca)).await {
        assert_refused(connecting(&backend, json!({})), "policy").await;
        let gateway = connecting(
            &backend,
            json!({"certFile": "client.crt", "keyFile": "client.key"}),
        )
        .file("client.crt", &identity.cert)
        .file("client.key", &identity.key);
        assert_reaches(gateway).await;
        assert_eq!(backend.count(), 1);
    }
}

#[tokio::test]
async fn an_https_backend_is_called_over_http_1_as_the_api_server_would() {
    let offers: [&[Protocol]; 3] = [&[], &[Protocol::Http1], &[Protocol::Http2, Protocol::Http1]];
    for offer in offers {
        let backend = Backend::builder()
            .tls(&Ca::generate())
            .alpn(offer)
            .start(|_| Reply::allow())
            .await;
        assert_reaches(connecting(&backend, json!({}))).await;
        assert_eq!(backend.calls()[0].version, Version::HTTP_11);
    }
}

#[tokio::test]
async fn headers_are_sent_and_the_token_file_is_read_again() {
    for backend in both_transports(|_| Reply::allow()).await {
        let settings = json!({"tokenFile": "token", "headers": {"X-Tenant": "shop"}});
        let gateway = connecting(&backend, settings)
            .file("token", "first\n")
            .start()
            .await;
        gateway.validate(&pod()).await;
        let call = backend.take_calls().remove(0);
        assert_eq!(call.header("authorization"), Some("Bearer first"));
        assert_eq!(call.header("x-tenant"), Some("shop"));

        gateway.write("token", "second");
        within(1, "the new token", async || {
            gateway.validate(&pod()).await;
            backend.take_calls()[0].header("authorization") == Some("Bearer second")
        })
        .await;
    }
}

#[tokio::test]
async fn a_failure_shows_no_credential() {
    // Debugging pages and careless proxies repeat the request's headers.
    let echoed = |call: &Call| {
        ["authorization", "x-api-key"]
            .map(|name| call.header(name).unwrap())
            .join(" ")
    };
    let http = Backend::http(move |call| Reply::raw(401, echoed(call))).await;
    let grpc =
        Backend::grpc(move |call| Reply::grpc_error(tonic::Code::Unauthenticated, &echoed(call)))
            .await;
    for backend in [http, grpc] {
        let settings = json!({"tokenFile": "token", "headers": {"x-api-key": "hunter2-key"}});
        let gateway = connecting(&backend, settings)
            .file("token", "hunter2-token")
            .start()
            .await;
        let verdict = gateway.validate(&pod()).await;
        assert_call_failure(&verdict, "policy", backend.transport());
        let is_logged = async || gateway.logs().contains("it answered");
        eventually("the failure in the log", is_logged).await;
        let shown = verdict.0.to_string() + &gateway.logs();
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[tokio::test]
async fn plain_http_is_never_proxied() {
    let proxy = Backend::http(|_| Reply::raw(502, "")).await;
    for backend in both_transports(|_| Reply::allow()).await {
        let gateway = connecting(&backend, json!({}));
        assert_reaches(
            gateway
                .env("HTTP_PROXY", proxy.url())
                .env("ALL_PROXY", proxy.url()),
        )
        .await;
    }
    assert_eq!(proxy.connections(), 0);
}
