//! Changes to the configuration file of a running gateway.

use std::fs;

use admission_gateway_tests::{
    Backend, Gateway, Reply, Scrape, Signal, eventually, merged, within,
};
use serde_json::json;

use super::common::{Traffic, logged, named, pod, routed};
use super::mount;

const RELOADED: &str = "reloaded the configuration";

#[tokio::test]
async fn edits_in_place_renames_and_link_swaps_take_effect_under_load() {
    let backend = Backend::builder().unrecorded();
    let backend = backend.start(|_| Reply::allow().annotate("called", "yes"));
    let backend = backend.await;
    let config = |name| routed(&[backend.config(name)]);
    let gateway = Gateway::start(config("first")).await;
    let traffic = Traffic::start(&gateway);
    let in_force = async |name: &str| {
        let key = format!("{name}.called");
        let called = async || gateway.validate(&pod()).await.annotation(&key).is_some();
        within(3, name, called).await;
    };

    fs::write(gateway.path("gateway.yaml"), mount::text(config("edited"))).unwrap();
    in_force("edited").await;
    gateway.write_config(config("renamed"));
    in_force("renamed").await;
    gateway.signal(Signal::HUP);
    for name in ["mounted", "swapped", "swapped-again"] {
        mount::configuration(&gateway, config(name));
        in_force(name).await;
    }
    traffic.finish().await;
}

#[tokio::test]
async fn an_invalid_empty_or_missing_file_leaves_the_last_good_one_denying() {
    let backend = Backend::http(|_| Reply::deny("no")).await;
    let gateway = Gateway::start(routed(&[backend.config("policy")])).await;
    let misspelt = routed(&[backend.config_with("next", json!({"timeot": "1s"}))]);
    let spoilers: [&dyn Fn(); 4] = [
        &|| gateway.write_config(misspelt.clone()),
        &|| gateway.write("gateway.yaml", ""),
        &|| gateway.write("gateway.yaml", "backends: ["),
        &|| fs::remove_file(gateway.path("gateway.yaml")).unwrap(),
    ];
    for spoil in spoilers {
        logged(&gateway, "can't reload the configuration", spoil).await;
        assert_eq!(gateway.validate(&pod()).await.message(), "policy: no");
        assert_eq!(gateway.admin("/readyz").await.status, 200);
    }
    assert!(gateway.logs().contains("timeot"));

    let mend = || gateway.write_config(routed(&[backend.config("next")]));
    logged(&gateway, RELOADED, mend).await;
    assert_eq!(gateway.validate(&pod()).await.message(), "next: no");
}

#[tokio::test]
async fn a_configuration_that_arrives_before_a_file_it_names_is_tried_again() {
    let backend = Backend::http(|_| Reply::deny("no")).await;
    let gateway = Gateway::start(routed(&[backend.config("policy")])).await;
    let next = backend.config_with("next", json!({"http": {"tokenFile": "token"}}));
    let early = || gateway.write_config(routed(&[next]));
    logged(&gateway, "can't reload the configuration", early).await;
    logged(&gateway, RELOADED, || gateway.write("token", "t")).await;
    assert_eq!(gateway.validate(&pod()).await.message(), "next: no");
}

#[tokio::test]
async fn unchanged_backends_keep_their_caches_connections_and_breakers() {
    let kept = Backend::http(|_| Reply::allow()).await;
    let changed = Backend::http(|_| Reply::allow()).await;
    let mut broken = Backend::http(|_| Reply::allow()).await;
    broken.stop().await;
    let cached = json!({"cache": {"ttl": "10m"}});
    let mut entries = [
        kept.config_with("kept", cached.clone()),
        changed.config_with("changed", cached),
        broken.config_with("broken", json!({"failurePolicy": "Ignore"})),
    ];
    let gateway = Gateway::start(routed(&entries)).await;
    for _ in 0..10 {
        gateway.validate(&pod()).await;
    }
    let is_open = async || Scrape::of(&gateway).await.sum("backend_breaker_open", &[]) == 1.0;
    eventually("the breaker to open", is_open).await;

    entries[1] = merged(entries[1].take(), json!({"timeout": "9s"}));
    entries.reverse();
    let reload = || gateway.write_config(routed(&entries));
    logged(&gateway, RELOADED, reload).await;
    let verdict = gateway.validate(&pod()).await;
    assert_eq!((kept.count(), changed.count()), (1, 2));
    let skipped = verdict.annotation("broken.failed-open").unwrap();
    assert!(skipped.contains("breaker is open"), "{skipped}");
    gateway.validate(&named("another")).await;
    assert_eq!((kept.count(), kept.connections()), (2, 1));
}
