//! Several endpoints, retries and the concurrency limit.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use admission_gateway_tests::{Backend, Ca, Gateway, Protocol, Reply, eventually, merged};
use futures_util::StreamExt;
use futures_util::stream::{self, FuturesUnordered};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use crate::scene::{named, pod, routed, spread, transports};

async fn three(transport: usize) -> Vec<Backend> {
    let mut servers = Vec::new();
    for _ in 0..3 {
        let builder = transports().into_iter().nth(transport).unwrap();
        servers.push(builder.unrecorded().start(|_| Reply::allow()).await);
    }
    servers
}

async fn all_allowed(gateway: &Gateway, count: usize) {
    let review = pod();
    let one = async |_| {
        let verdict = gateway.validate(&review).await;
        assert!(verdict.allowed(), "{verdict:?}");
    };
    stream::iter(0..count).for_each_concurrent(8, one).await;
}

#[tokio::test]
async fn kept_alive_connections_do_not_pin_calls_to_one_endpoint() {
    let (http, grpc) = (three(0).await, three(1).await);
    let entries = [("http", &http), ("grpc", &grpc)].map(|(n, all)| spread(n, all, json!({})));
    let gateway = Gateway::start(routed(&entries)).await;
    all_allowed(&gateway, 3000).await;
    for server in http.iter().chain(&grpc) {
        assert!((750..=1260).contains(&server.count()), "{}", server.count());
        assert!(server.connections() <= 32, "{}", server.connections());
    }
}

#[tokio::test]
async fn a_dead_endpoint_fails_no_call_and_gets_calls_again_when_it_is_back() {
    for transport in 0..2 {
        let mut servers = three(transport).await;
        let gateway = Gateway::start(routed(&[spread("policy", &servers, json!({}))])).await;
        all_allowed(&gateway, 30).await;
        tokio::join!(all_allowed(&gateway, 100), servers[0].stop());

        let before = servers[0].count();
        servers[0].restart().await;
        eventually("calls to the endpoint", async || {
            all_allowed(&gateway, 3).await;
            servers[0].count() > before
        })
        .await;
    }
}

#[tokio::test]
async fn only_a_broken_connection_to_a_backend_without_side_effects_is_retried_and_only_once() {
    let cases = [
        (json!({}), "reset-once", true, 2),
        (json!({}), "reset", false, 2),
        (json!({}), "garbage", false, 1),
        (json!({}), "error", false, 1),
        (json!({"sideEffects": "NoneOnDryRun"}), "reset", false, 1),
        (json!({"retry": false}), "reset", false, 1),
    ];
    for (settings, fault, allowed, calls) in cases {
        for builder in transports() {
            let seen = AtomicUsize::new(0);
            let backend = builder.start(move |_| match (fault, seen.fetch_add(1, SeqCst)) {
                ("reset", _) | ("reset-once", 0) => Reply::reset(),
                ("garbage", _) => Reply::raw(200, "garbage"),
                ("error", _) => Reply::raw(503, ""),
                _ => Reply::allow(),
            });
            let backend = backend.await;
            let entry = backend.config_with("policy", settings.clone());
            let verdict = Gateway::start(routed(&[entry]))
                .await
                .validate(&pod())
                .await;
            assert_eq!(
                (verdict.allowed(), backend.count()),
                (allowed, calls),
                "{fault} over {} with {settings}: {verdict:?}",
                backend.transport()
            );
        }
    }
}

#[tokio::test]
async fn a_backend_that_never_finished_a_tls_handshake_is_dialled_again() {
    let ca = Ca::generate();
    let check = async |builder: admission_gateway_tests::BackendBuilder| {
        let backend = builder.tls(&ca).start(|_| Reply::allow()).await;
        let front = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", front.local_addr().unwrap());
        let settings = json!({"timeout": "2s", backend.transport(): {"url": url}});
        let gateway = Gateway::start(routed(&[backend.config_with("policy", settings)])).await;
        let port = backend.port();
        tokio::spawn(async move {
            let _silent = front.accept().await.unwrap();
            while let Ok((mut near, _)) = front.accept().await {
                let mut far = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                tokio::spawn(
                    async move { tokio::io::copy_bidirectional(&mut near, &mut far).await },
                );
            }
        });
        let recovered = async || gateway.validate(&pod()).await.allowed();
        eventually("a verdict", recovered).await;
    };
    futures_util::future::join_all(transports().map(check)).await;
}

#[tokio::test]
async fn a_slow_backend_sheds_calls_past_its_limit_and_starves_no_other() {
    for builder in transports() {
        let release = CancellationToken::new();
        let held = release.clone();
        let slow = builder.start(move |_| Reply::allow().when(held.clone().cancelled_owned()));
        let (slow, quick) = (slow.await, Backend::http(|_| Reply::allow()).await);
        let limited = slow.config_with("slow", json!({"maxConcurrency": 2, "timeout": "28s"}));
        let mut config = routed(&[limited, quick.config("quick")]);
        let condition = json!([{"name": "slow", "expression": "request.name == 'slow'"}]);
        let to_slow = json!({"backends": ["slow"], "match": {"matchConditions": condition}});
        let to_quick = json!({"name": "rest", "backends": ["quick"]});
        config["routes"] = [to_slow, to_quick]
            .map(|route| merged(config["routes"][0].clone(), route))
            .into();
        let gateway = Gateway::start(config).await;

        let (client, review) = (gateway.client(Protocol::Http1), named("slow"));
        let send = |_| client.review("/validate", &review);
        let mut pending: FuturesUnordered<_> = (0..15).map(send).collect();
        // Two are called and eight wait.
        for _ in 0..5 {
            let shed = pending.next().await.unwrap();
            assert!(!shed.allowed());
            assert!(shed.message().contains("2 calls to it are in flight"));
        }
        assert!(gateway.validate(&pod()).await.allowed());
        eventually("two calls", async || slow.count() >= 2).await;
        assert_eq!(slow.count(), 2);

        release.cancel();
        assert!(pending.all(async |verdict| verdict.allowed()).await);
        assert_eq!(slow.count(), 10);
    }
}
