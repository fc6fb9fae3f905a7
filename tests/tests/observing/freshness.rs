//! What is out of date shows in a metric.

use admission_gateway_tests::{
    Backend, Gateway, Reply, Scrape, eventually, merged, route_all, within,
};
use serde_json::json;

use super::setup::pod;

async fn becomes(gateway: &Gateway, series: &str, value: f64) {
    let has_value = async || Scrape::of(gateway).await.get(series) == Some(value);
    eventually(&format!("{series} to be {value}"), has_value).await;
}

#[tokio::test]
async fn a_change_that_needs_a_restart_is_reported_until_it_is_undone() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let config =
        json!({"backends": [backend.config("policy")], "routes": [route_all(&["policy"])]});
    let gateway = Gateway::start(config.clone()).await;
    becomes(&gateway, "restart_required", 0.0).await;
    let limits = json!({"server": {"limits": {"maxConnections": 77}}});
    gateway.write_config(merged(config.clone(), limits));
    becomes(&gateway, "restart_required", 1.0).await;
    gateway.write_config(config);
    becomes(&gateway, "restart_required", 0.0).await;
}

#[tokio::test]
async fn a_token_file_that_goes_bad_is_reported_while_the_last_token_is_sent() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let entry = backend.config_with("policy", json!({"http": {"tokenFile": "token"}}));
    let config = json!({"backends": [entry], "routes": [route_all(&["policy"])]});
    let builder = Gateway::builder(config).file("token", "first");
    let (gateway, series) = (
        builder.start().await,
        r#"last_reload_successful{source="token"}"#,
    );
    becomes(&gateway, series, 1.0).await;
    gateway.write("token", "\n");
    becomes(&gateway, series, 0.0).await;
    gateway.validate(&pod("web")).await;
    let authorization = Some("Bearer first");
    assert_eq!(backend.calls()[0].header("authorization"), authorization);
    gateway.write("token", "second");
    within(1, "the new token", async || {
        gateway.validate(&pod("web")).await;
        backend.calls().last().unwrap().header("authorization") == Some("Bearer second")
    })
    .await;
    becomes(&gateway, series, 1.0).await;
}
