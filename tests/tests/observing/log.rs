//! The process log.

use admission_gateway_tests::{Backend, Gateway, Reply, eventually_some, route_all};
use serde_json::{Value, json};

use crate::scene::pod;

#[tokio::test]
async fn a_huge_name_is_cut_short() {
    let backend = Backend::http(|_| Reply::deny("no")).await;
    let config =
        json!({"backends": [backend.config("policy")], "routes": [route_all(&["policy"])]});
    let gateway = Gateway::start(config).await;
    assert!(!gateway.validate(&pod(&"n".repeat(1 << 20))).await.allowed());
    let line = eventually_some("the denial is logged", async || {
        let logs = gateway.logs();
        let line = logs.lines().find(|line| line.contains("objected"))?;
        serde_json::from_str::<Value>(line).ok()
    });
    assert!(line.await["name"] == "n".repeat(256));
}
