//! What the tests share.

use std::time::{Duration, SystemTime};

use admission_gateway_config::Until;
use admission_gateway_tests::{Gateway, Scrape, eventually, eventually_some, fixture, merged};
use serde_json::{Value, json};

pub const PAGE: &str = "docs/rollout.md#exceptions";
pub const LOG: &str = "decisions.jsonl";

/// A controller's Pod of the Deployment `web`, with this name.
pub fn pod(namespace: &str, name: &str) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    let request = json!({"uid": name, "namespace": namespace, "name": name, "object": {"metadata": metadata}});
    merged(fixture("pod-create"), json!({"request": request}))
}

pub fn from_now(seconds: u64) -> String {
    let time = SystemTime::now() + Duration::from_secs(seconds);
    Until::Time(time.try_into().unwrap()).to_string()
}

/// Waits until the series of a metric that have these label values add up to `count`.
pub async fn counts(gateway: &Gateway, name: &str, labels: &[&str], count: u32) {
    let what = format!("{name} {labels:?} to be {count}");
    eventually(&what, async || {
        Scrape::of(gateway).await.sum(name, labels) == f64::from(count)
    })
    .await;
}

/// Waits for the decision log's record of the review with this uid.
pub async fn record(gateway: &Gateway, uid: &str) -> Value {
    eventually_some(uid, async || {
        let text = std::fs::read_to_string(gateway.path(LOG)).ok()?;
        let mut records = text.lines().flat_map(serde_json::from_str::<Value>);
        records.find(|record| record["uid"] == uid)
    })
    .await
}

/// The same with its comparisons, which have a line of their own if they were slow.
pub async fn compared(gateway: &Gateway, uid: &str) -> Value {
    let mut decided = record(gateway, uid).await;
    decided["shadows"] = eventually_some("the comparisons", async || {
        let text = std::fs::read_to_string(gateway.path(LOG)).ok()?;
        let mut records = text.lines().flat_map(serde_json::from_str::<Value>);
        Some(records.find(|one| one["uid"] == uid && one["shadows"].is_array())?["shadows"].take())
    })
    .await;
    decided
}
