//! SIGTERM.

use admission_gateway_tests::{Backend, Gateway, Protocol, Reply, Signal, eventually, merged};
use serde_json::json;
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use super::common::{pod, routed, serving};
use super::wire::{Connection, PROTOCOLS, says_close};

#[tokio::test]
async fn sigterm_fails_readiness_and_serves_on_while_sending_callers_away() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let gateway = serving(&backend, json!({"shutdownDelay": "120s"})).await;
    let mut old = Connection::to(&gateway, Protocol::Http1).await;
    let multiplexed = Connection::to(&gateway, Protocol::Http2).await;
    assert!(!says_close(&old.validate(&pod()).await));

    gateway.signal(Signal::TERM);
    let unready = async || gateway.admin("/readyz").await.status == 503;
    eventually("readiness to fail", unready).await;
    assert_eq!(gateway.admin("/healthz").await.status, 200);

    let new = Connection::to(&gateway, Protocol::Http1).await;
    for (mut connection, is_http1) in [(old, true), (new, true), (multiplexed, false)] {
        let response = connection.validate(&pod()).await;
        assert!(response.verdict().allowed());
        assert_eq!(says_close(&response), is_http1);
        eventually("the close", async || connection.is_closed()).await;
    }
}

#[tokio::test]
async fn calls_in_flight_finish_after_the_listener_has_closed() {
    for protocol in PROTOCOLS {
        let release = CancellationToken::new();
        let held = release.clone();
        let script = move |_: &_| Reply::deny("late").when(held.clone().cancelled_owned());
        let backend = Backend::http(script).await;
        let config = routed(&[backend.config_with("policy", json!({"timeout": "28s"}))]);
        let config = merged(config, json!({"server": {"shutdownDelay": "100ms"}}));
        let mut gateway = Gateway::start(config).await;
        let idle = Connection::to(&gateway, protocol).await;
        let (mut busy, review) = (Connection::to(&gateway, protocol).await, pod());
        let stop = async {
            eventually("the call", async || backend.count() == 1).await;
            gateway.signal(Signal::TERM);
            let address = ("127.0.0.1", gateway.port());
            let refused = async || TcpStream::connect(address).await.is_err();
            eventually("the listener to close", refused).await;
            eventually("the idle connection to close", async || idle.is_closed()).await;
            release.cancel();
        };
        let (response, ()) = tokio::join!(busy.validate(&review), stop);
        assert_eq!(response.verdict().message(), "policy: late");
        // A drain that waited out its limit would take 30 s.
        gateway.stop_within(10).await;
    }
}
