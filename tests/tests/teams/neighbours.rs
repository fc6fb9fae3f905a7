//! Forty teams of five backends, of which one team is in trouble.

use admission_gateway_tests::{
    Backend, Gateway, Protocol, Reply, Scrape, eventually, merged, route_all,
};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::support::*;

const MIB: usize = 1 << 20;

fn five(backend: &Backend) -> Vec<Value> {
    let one = |n| backend.config_with(&format!("b{n}"), json!({"timeout": "25s"}));
    (0..5).map(one).collect()
}

/// Team `t0` has the `troubled` file. The others answer with replies that need memory of their own.
async fn forty_teams(troubled: String) -> (Gateway, Backend) {
    let reply = |_: &_| Reply::allow().with(json!({"padding": "p".repeat(100_000)}));
    let healthy = Backend::builder().unrecorded().start(reply).await;
    let names: Vec<_> = (0..40).map(|n| format!("t{n}")).collect();
    let entries: Vec<_> = names.iter().map(|name| team(name)).collect();
    let limits =
        json!({"server": {"limits": {"maxReviewBytes": "4Mi", "maxBytesInFlight": "16Mi"}}});
    let mut builder = Gateway::builder(merged(including(&entries), limits));
    for name in &names {
        builder = builder.file(&file_of(name), policy(&five(&healthy)));
    }
    (
        builder.file(&file_of("t0"), troubled).start().await,
        healthy,
    )
}

fn padded(namespace: &str, bytes: usize) -> Value {
    let padding = json!({"request": {"object": {"padding": "x".repeat(bytes)}}});
    merged(review("pod-create", namespace), padding)
}

/// Keeps `callers` writes of `t0` in flight, and meanwhile has every other team write, and one reload.
async fn others_carry_on(
    gateway: &Gateway,
    flooding: &Value,
    callers: usize,
    under_way: impl Future<Output = ()>,
) {
    let body = flooding.to_string();
    let flood = join_all((0..callers).map(async |_| {
        loop {
            gateway.post("/validate", body.clone()).await;
        }
    }));
    let others = async {
        under_way.await;
        for n in 1..40 {
            let verdict = gateway.validate(&padded(&format!("t{n}"), 300_000)).await;
            assert!(verdict.allowed(), "t{n}: {verdict:?}");
        }
        gateway.write(&file_of("t39"), policy(&[denying("reloaded")]));
        says(gateway, "t39", "t39.rule: reloaded").await;
    };
    tokio::select! {
        _ = flood => unreachable!(),
        () = others => {}
    }
}

async fn failed_for_overload(gateway: &Gateway) {
    eventually("the team's quota to be used up", async || {
        let scrape = Scrape::of(gateway).await;
        scrape.sum("backend_failures_total", &["t0.b0", "overload"]) > 0.0
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_teams_hung_backends_cost_no_other_team_a_write() {
    let hung = Backend::builder()
        .unrecorded()
        .start(|_| Reply::hang())
        .await;
    let (gateway, _healthy) = forty_teams(policy(&five(&hung))).await;
    let flooding = padded("t0", MIB / 2);
    // Without a quota, these would fill the memory for reviews.
    let mut held = tokio::task::JoinSet::new();
    for _ in 0..40 {
        let (client, body) = (gateway.client(Protocol::Http1), flooding.to_string());
        let before = (hung.count(), held.len());
        held.spawn(async move { client.post("/validate", body).await.is_ok() });
        eventually("a call or a refusal", async || {
            held.try_join_next();
            hung.count() >= before.0 + 5 || held.len() == before.1
        })
        .await;
    }
    assert!((1..8).contains(&held.len()), "{} are held", held.len());
    others_carry_on(&gateway, &flooding, 1, failed_for_overload(&gateway)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_teams_large_replies_cost_no_other_team_a_write() {
    let large = bytes::Bytes::from(vec![b' '; 2 * MIB]);
    let flooding = Backend::builder()
        .unrecorded()
        .start(move |_| Reply::raw(200, large.clone()))
        .await;
    let (gateway, _healthy) = forty_teams(policy(&five(&flooding))).await;
    let under_way = eventually("the flood", async || flooding.count() >= 100);
    others_carry_on(&gateway, &review("pod-create", "t0"), 20, under_way).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_teams_costly_expressions_cost_no_other_team_a_write() {
    let costly = "object.list.all(a, object.list.all(b, a + b >= 0))";
    let conditions = json!({"match": {"matchConditions": [{"name": "c", "expression": costly}]}});
    let file =
        json!({"backends": [denying("no")], "routes": [merged(route_all(&["rule"]), conditions)]});
    let (gateway, _healthy) = forty_teams(file.to_string()).await;
    // An object this large is judged on the threads for costly expressions too.
    let reading = json!({"name": "rule", "timeout": "5s", "cel": {"validations": [{"expression": "size(object.padding) < 5", "message": "long"}]}});
    let list = json!({"request": {"object": {"list": (0..2000).collect::<Vec<_>>()}}});
    let under_way = async {
        gateway.write(&file_of("t1"), policy(&[reading]));
        eventually("the other team's expression", async || {
            let verdict = gateway.validate(&padded("t1", 300_000)).await;
            assert!(
                verdict.allowed() || verdict.message() == "t1.rule: long",
                "{verdict:?}"
            );
            !verdict.allowed()
        })
        .await;
        gateway.write(&file_of("t1"), "");
        says(&gateway, "t1", "").await;
    };
    others_carry_on(
        &gateway,
        &merged(review("pod-create", "t0"), list),
        50,
        under_way,
    )
    .await;
}
