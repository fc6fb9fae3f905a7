//! Several endpoints, retries and the concurrency limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use admission_gateway_tests::{
    Backend, Ca, Call, Gateway, Protocol, Reply, Scrape, eventually, merged, within,
};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Barrier;
use tokio_util::sync::CancellationToken;

use super::common::{descriptors, named, pod, routed, spread, transports};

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
async fn a_call_that_was_sent_is_repeated_once_and_only_if_it_broke_and_has_no_side_effects() {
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
    join_all(transports().map(check)).await;
}

#[tokio::test]
async fn a_slow_backend_queues_calls_past_its_limit_and_starves_no_other() {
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
        let pending = join_all((0..15).map(send));
        let meanwhile = async {
            let waiting = async || Scrape::of(&gateway).await.sum("backend_calls_waiting", &[]);
            eventually("thirteen to wait", async || waiting().await == 13.0).await;
            assert!(gateway.validate(&pod()).await.allowed());
            eventually("two calls", async || slow.count() >= 2).await;
            assert_eq!(slow.count(), 2);
            release.cancel();
        };
        let (verdicts, ()) = tokio::join!(pending, meanwhile);
        assert!(verdicts.iter().all(|verdict| verdict.allowed()));
        assert_eq!(slow.count(), 15);
    }
}

#[tokio::test]
async fn what_was_never_sent_goes_to_another_endpoint_even_with_side_effects() {
    for transport in 0..2 {
        let mut servers = three(transport).await;
        servers[1].stop().await;
        let entry = spread("policy", &servers, json!({"sideEffects": "NoneOnDryRun"}));
        all_allowed(&Gateway::start(routed(&[entry])).await, 100).await;
        assert_eq!(servers[0].count() + servers[2].count(), 100);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_graceful_goaway_costs_no_call_and_repeats_none() {
    let builder = Backend::builder().grpc().unrecorded().retiring_after(20);
    let backend = builder.start(|_| Reply::allow()).await;
    let entry = backend.config_with("policy", json!({"sideEffects": "NoneOnDryRun"}));
    all_allowed(&Gateway::start(routed(&[entry])).await, 2000).await;
    assert_eq!(backend.count(), 2000);
    assert!(backend.connections() > 20);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_endpoint_that_is_unavailable_or_hangs_loses_its_share_and_fails_no_call() {
    let check = async |(transport, hangs): (usize, bool)| {
        let mut servers = three(transport).await;
        let builder = transports().into_iter().nth(transport).unwrap();
        let fault = move |_: &Call| {
            if hangs {
                Reply::hang()
            } else {
                Reply::raw(503, "")
            }
        };
        servers[0] = builder.unrecorded().start(fault).await;
        let entry = spread("policy", &servers, json!({"timeout": "6s"}));
        all_allowed(&Gateway::start(routed(&[entry])).await, 300).await;
        assert!(
            (1..=15).contains(&servers[0].count()),
            "{}",
            servers[0].count()
        );
    };
    join_all([(0, false), (0, true), (1, false), (1, true)].map(check)).await;
}

#[tokio::test]
async fn a_hedge_gets_the_verdict_from_another_endpoint_and_a_silent_one_loses_its_share() {
    let check = async |transport: usize| {
        let builder = || transports().into_iter().nth(transport).unwrap();
        let servers = [
            builder().start(|_| Reply::hang()).await,
            builder().start(|_| Reply::deny("no")).await,
        ];
        // Nothing but a hedge can get past the first endpoint, and a failure would allow.
        let settings = json!({"hedgeAfter": "1s", "retry": false, "failurePolicy": "Ignore"});
        let gateway = Gateway::start(routed(&[spread("policy", &servers, settings)])).await;
        for _ in 0..40 {
            assert!(!gateway.validate(&pod()).await.allowed());
        }
        let (silent, scrape) = (servers[0].count(), Scrape::of(&gateway).await);
        assert!((1..15).contains(&silent), "{silent}");
        assert!(scrape.sum("backend_hedges_total", &["policy", "sent"]) >= silent as f64);
    };
    join_all([0, 1].map(check)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_past_the_concurrency_limit_is_done_if_it_fits_the_deadline() {
    let slowly = |_: &Call| Reply::allow().after(Duration::from_millis(200));
    let backend = Backend::builder().unrecorded().start(slowly).await;
    let entry = backend.config_with("policy", json!({"timeout": "28s"}));
    let (gateway, review) = (Gateway::start(routed(&[entry])).await, pod());
    let clients = [(); 20].map(|()| gateway.client(Protocol::Http2));
    let burst = (0..2000).map(|number| clients[number % 20].review("/validate", &review));
    assert!(
        join_all(burst)
            .await
            .iter()
            .all(|verdict| verdict.allowed())
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_leaves_few_idle_connections_and_they_are_closed() {
    let all_called = Arc::new(Barrier::new(4 * 100));
    let backend = Backend::builder().unrecorded().start(move |_| {
        let all_called = all_called.clone();
        Reply::allow().when(async move { all_called.wait().await })
    });
    let backend = backend.await;
    let entry = |name| backend.config_with(name, json!({"timeout": "28s"}));
    let gateway = Gateway::start(routed(&["a", "b", "c", "d"].map(entry))).await;
    let (before, review) = (descriptors(&gateway), pod());
    let client = gateway.client(Protocol::Http2);
    let verdicts = join_all((0..100).map(|_| client.review("/validate", &review))).await;
    assert!(verdicts.iter().all(|verdict| verdict.allowed()));
    drop(client);
    let are_few = async || descriptors(&gateway) <= before + 4 * 25 + 10;
    within(5, "the excess to be closed", are_few).await;
    // The pool looks for connections that have been idle for 45 s, and does so every 45 s.
    within(95, "all to be closed", async || {
        descriptors(&gateway) <= before
    })
    .await;
}

#[tokio::test]
async fn calls_share_the_one_connection_that_a_backend_takes() {
    let reply = |_: &Call| Reply::allow().after(Duration::from_millis(50));
    let backend = Backend::builder().tls(&Ca::generate()).start(reply).await;
    let front = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", front.local_addr().unwrap());
    let settings = json!({"retry": false, "http": {"url": url}});
    let gateway = Gateway::start(routed(&[backend.config_with("policy", settings)])).await;
    let port = backend.port();
    tokio::spawn(async move {
        let (mut near, _) = front.accept().await.unwrap();
        let mut far = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        tokio::io::copy_bidirectional(&mut near, &mut far).await
    });
    let review = pod();
    let verdicts = join_all((0..3).map(|_| gateway.validate(&review))).await;
    assert!(verdicts.iter().all(|verdict| verdict.allowed()));
    assert_eq!((backend.count(), backend.connections()), (3, 1));
}
