//! The number of connections, slow callers, and connections' age.

use std::time::{Duration, Instant};

use admission_gateway_tests::{Backend, Protocol, Reply, eventually, eventually_some};
use futures_util::future::join_all;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::common::{pod, serving};
use super::wire::{self, Connection, PROTOCOLS, says_close, until_closed};

#[tokio::test]
async fn connections_past_the_limit_are_closed_and_the_others_carry_on() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let gateway = serving(&backend, json!({"limits": {"maxConnections": 2}})).await;
    let open = async || Connection::http1(gateway.port(), gateway.ca()).await.ok();
    let (mut first, second) = (open().await.unwrap(), open().await.unwrap());
    assert!(open().await.is_none());
    assert!(first.validate(&pod()).await.verdict().allowed());
    assert_eq!(gateway.admin("/healthz").await.status, 200);

    drop(second);
    let mut third = eventually_some("a free slot", open).await;
    assert!(third.validate(&pod()).await.verdict().allowed());
}

#[tokio::test]
async fn callers_that_stall_or_trickle_are_cut_off_but_idle_ones_stay() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let gateway = serving(&backend, json!({"limits": {"readTimeout": "2s"}})).await;
    let mut idle = Vec::new();
    for protocol in PROTOCOLS {
        let mut connection = Connection::to(&gateway, protocol).await;
        connection.validate(&pod()).await.verdict();
        idle.push(connection);
    }
    let silent =
        async |port| until_closed(TcpStream::connect(("127.0.0.1", port)).await.unwrap()).await;
    let trickle = async |start: &str| {
        let (reading, mut writing) = tokio::io::split(wire::raw(&gateway).await);
        writing.write_all(start.as_bytes()).await.unwrap();
        tokio::spawn(async move {
            while writing.write_all(b"a").await.is_ok() {
                sleep(Duration::from_millis(100)).await;
            }
        });
        until_closed(reading).await
    };
    let start = Instant::now();
    let (_, _, in_headers, in_body) = tokio::join!(
        silent(gateway.port()),
        silent(gateway.admin_port()),
        trickle("POST /validate HTTP/1.1\r\nhost: "),
        trickle("POST /validate HTTP/1.1\r\nhost: a\r\ncontent-length: 100000\r\n\r\n"),
    );
    // The default is 10 s.
    assert!(
        (2..10).contains(&start.elapsed().as_secs()),
        "{:?}",
        start.elapsed()
    );
    assert_eq!(in_headers, "");
    assert!(in_body.starts_with("HTTP/1.1 408"), "{in_body}");
    for mut connection in idle {
        assert!(connection.validate(&pod()).await.verdict().allowed());
    }
}

#[tokio::test]
async fn an_old_connection_is_closed_only_after_a_reply() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let gateway = serving(&backend, json!({"maxConnectionAge": "200ms"})).await;
    for protocol in PROTOCOLS {
        let mut connection = Connection::to(&gateway, protocol).await;
        sleep(Duration::from_secs(1)).await;
        assert!(!connection.is_closed());
        let response = connection.validate(&pod()).await;
        assert!(response.verdict().allowed());
        assert_eq!(says_close(&response), protocol == Protocol::Http1);
        eventually("the close", async || connection.is_closed()).await;
    }
}

#[tokio::test]
async fn retiring_an_http2_connection_finishes_its_other_requests() {
    let backend = Backend::http(|call| {
        let delay = call.request()["name"].as_str().unwrap().parse().unwrap();
        Reply::allow().after(Duration::from_millis(delay))
    });
    let backend = backend.await;
    let gateway = serving(&backend, json!({"maxConnectionAge": "50ms"})).await;
    let client = gateway.client(Protocol::Http2);
    let reviews = ["100", "300", "600", "1000"].map(super::common::named);
    let verdicts = join_all(reviews.iter().map(|one| client.review("/validate", one))).await;
    assert!(verdicts.iter().all(|verdict| verdict.allowed()));
    assert_eq!(backend.count(), 4);
}
