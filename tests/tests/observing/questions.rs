//! The questions that an operator brings to the status page.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use admission_gateway_tests::browser::{Browser, ENTER, TAB};
use admission_gateway_tests::{Backend, Gateway, Reply, Signal, eventually, merged};
use serde_json::{Value, json};

use super::setup::{pod, route};

/// A Pod that a person creates, so that it belongs to no workload.
pub fn pod_in(namespace: &str, name: &str) -> Value {
    let request = json!({"namespace": namespace, "userInfo": {"username": "kube-system-admin"}});
    merged(pod(name), json!({"request": request}))
}

/// A backend that denies the Pods whose names have its URL's path in them.
pub async fn picky() -> Backend {
    Backend::http(|call| {
        let name = call.request()["name"].as_str().unwrap();
        match name.contains(&call.path[1..]) {
            true => Reply::deny(format!("{name} won't do")),
            false => Reply::allow(),
        }
    })
    .await
}

pub fn denying(backend: &Backend, word: &str) -> Value {
    json!({"name": word, "http": {"url": format!("{}/{word}", backend.url().trim_end_matches('/'))}})
}

async fn create(gateway: &Gateway, namespace: &str, name: &str, count: usize) {
    for number in 0..count {
        let review = pod_in(namespace, &format!("{name}-{number}"));
        gateway.validate(&review).await;
    }
}

fn named(section: &str, name: &str) -> String {
    format!("#{section} [data-name='{name}']")
}

#[tokio::test]
#[ignore = "needs chromium, chromedriver"]
async fn each_route_lists_its_own_objects_and_filters_apply_to_one_call() {
    let backend = picky().await;
    let mut backends = ["red", "blue", "noisy", "hard", "firm"].map(|word| denying(&backend, word));
    backends[0]["owner"] = "<u>team-red</u>".into();
    let mut routes = ["first", "red-2", "red-3", "fourth"]
        .map(|name| route(name, "red", "Warn"))
        .to_vec();
    routes.extend([
        merged(
            route("second", "blue", "Warn"),
            json!({"owner": "paint", "description": "No blues"}),
        ),
        merged(
            route("both", "red", "Warn"),
            json!({"backends": ["red", "blue"]}),
        ),
        route("loud", "noisy", "Audit"),
        route("hard", "hard", "Deny"),
        route("firm", "firm", "Deny"),
    ]);
    let mut config = json!({"backends": backends, "routes": routes});
    let gateway = Gateway::start(config.clone()).await;
    for _ in 0..2 {
        create(&gateway, "team1", "red", 5).await;
    }
    create(&gateway, "team10", "blue", 7).await;
    create(&gateway, "kube-system", "hard", 2).await;
    create(&gateway, "shop", "firm", 3).await;
    create(&gateway, "shop", "noisy", 510).await;
    create(&gateway, "team10", "red-blue", 1).await;

    let browser = Browser::open(&gateway.admin_url()).await;
    for answer in [
        "both Warn 13 objects",
        "first Warn 6 objects",
        "fourth Warn 6 objects",
        "second Warn owner: paint 8 objects",
        "loud Audit at least 500 objects",
    ] {
        browser.wait_for("#would-deny tr", answer).await;
    }
    browser
        .wait_for("#backends", "owner: <u>team-red</u>")
        .await;
    browser.wait_for("#routes", "No blues").await;
    let cut = browser.texts("#would-deny tbody tr").await;
    assert_eq!(cut.iter().filter(|row| row.contains("is cut")).count(), 1);
    browser.press("[data-expand=fourth]", ENTER).await;
    assert_eq!(browser.texts("[data-key=fourth] .finding").await.len(), 6);
    assert_eq!(browser.texts(":focus").await, ["List fewer"]);

    // Each of these Pods passes both routes. A retried one is one row.
    let rows = async || browser.texts("summary .object").await;
    browser.press(&named("routes", "first"), ENTER).await;
    browser.press("#show", "Wo").await;
    assert_eq!(rows().await.len(), 6, "{:?}", rows().await);
    assert!(rows().await.iter().all(|row| row.contains("/red-")));
    browser.press("#chosen button", ENTER).await;
    browser.press("#filter", "second").await;
    assert_eq!(rows().await.len(), 8);
    assert!(rows().await.iter().all(|row| row.contains("blue-")));
    browser
        .visit(&format!("{}?show=denied", gateway.admin_url()))
        .await;
    browser.wait_for("summary", "firm-2").await;
    assert_eq!(rows().await.len(), 5);
    browser.press(&named("backends", "hard"), ENTER).await;
    assert_eq!(rows().await.len(), 2);

    // Every user's name has `kube-system` in it.
    for (namespace, expected) in [("kube-system", 2), ("team1", 5)] {
        browser.visit(&gateway.admin_url()).await;
        browser.wait_for("#namespace", namespace).await;
        browser.press("#namespace", namespace).await;
        assert_eq!(rows().await.len(), expected, "{namespace}");
    }
    browser.wait_for("#would-deny tr", "5 of 13 match").await;

    config["routes"][0]["action"] = "Deny".into();
    gateway.write_config(config);
    browser
        .wait_for("#routes tr", "first CREATE pods Deny")
        .await;
    eventually("the enforced route's list to go", async || {
        browser
            .texts(&named("would-deny", "first"))
            .await
            .is_empty()
    })
    .await;
    browser
        .wait_for("#would-deny tr", "fourth Warn 6 objects")
        .await;
    assert_eq!(browser.complaints().await, json!([]));
}

#[tokio::test]
#[ignore = "needs chromium, chromedriver"]
async fn a_refusal_and_its_reason_outlast_any_noise() {
    let backend = picky().await;
    let wordy = Backend::http(|call| match call.request()["name"].as_str().unwrap() {
        "crash-0" => Reply::raw(500, ""),
        _ => (0..5).fold(Reply::allow(), |reply, _| reply.warn("w".repeat(1000))),
    })
    .await;
    let gateway = Gateway::start(json!({
        "backends": [wordy.config("wordy"), denying(&backend, "soft"), denying(&backend, "hard")],
        "routes": [route("a", "wordy", "Deny"), route("b", "soft", "Warn"), route("c", "hard", "Deny")],
    }))
    .await;
    create(&gateway, "shop", "soft-hard", 1).await;
    create(&gateway, "shop", "crash", 1).await;
    create(&gateway, "shop", "soft", 210).await;
    for number in 0..210 {
        gateway.validate(&pod(&format!("hard-{number}"))).await;
    }

    let browser = Browser::open(&format!("{}?show=denied", gateway.admin_url())).await;
    browser
        .wait_for("summary", "of Deployment/web 210 times")
        .await;
    assert_eq!(
        browser.texts("summary .verdict").await,
        ["denied", "failed", "denied"]
    );
    browser.press("details:last-child summary", ENTER).await;
    browser.wait_for(".call", "Warning: www").await;
    assert_eq!(browser.texts(".call b").await, ["hard", "wordy", "soft"]);
    assert_eq!(browser.texts(".said").await[0], "soft-hard-0 won't do");
}

#[tokio::test]
#[ignore = "needs chromium, chromedriver"]
async fn health_says_what_became_of_the_writes() {
    let is_down = Arc::new(AtomicBool::new(true));
    let flag = is_down.clone();
    let cached = Backend::http(move |_| match flag.load(Relaxed) {
        true => Reply::raw(500, ""),
        false => Reply::allow(),
    })
    .await;
    let (backend, mut down) = (picky().await, picky().await);
    down.stop().await;
    let condition =
        json!({"name": "odd", "expression": "request.name == 'fine' || object.nothing"});
    let gateway = Gateway::start(json!({
        "backends": [
            denying(&backend, "guarded"),
            cached.config_with("cached", json!({"cache": {"ttl": "1h"}})),
            down.config("down"),
            down.config_with("optional", json!({"failurePolicy": "Ignore"})),
        ],
        "routes": [
            merged(route("a", "guarded", "Deny"), json!({"match": {"matchConditions": [condition]}})),
            route("b", "cached", "Deny"),
            route("trial", "down", "Warn"),
            route("lenient", "optional", "Warn"),
        ],
    }))
    .await;
    gateway.validate(&pod_in("shop", "fine")).await;
    create(&gateway, "shop", "odd", 20).await;
    let browser = Browser::open(&gateway.admin_url()).await;
    for (row, text) in [
        (
            "#backends [data-key=guarded]",
            "failing 20 writes blocked, last ",
        ),
        (
            "#backends [data-key=cached]",
            "failing 21 writes blocked, last ",
        ),
        (
            "#would-deny [data-key=trial]",
            "21 objects in 21 calls · 21 failed 21 only by failed calls",
        ),
        (
            "#would-deny [data-key=lenient]",
            "none known in 21 calls · 21 failed",
        ),
    ] {
        browser.wait_for(row, text).await;
    }

    // Other backends refused each of the writes that its failures would have let through.
    let down = "#backends [data-key=down]";
    assert!(!browser.texts(down).await.concat().contains("let through"));

    // One call reaches it, and the cache answers the others.
    is_down.store(false, Relaxed);
    for _ in 0..20 {
        assert!(gateway.validate(&pod_in("shop", "fine")).await.allowed());
    }
    let row = "#backends [data-key=cached]";
    browser.wait_for(row, "healthy 21 writes blocked").await;
    browser.wait_for(down, "20 writes let through, last ").await;
}

#[tokio::test]
#[ignore = "needs chromium, chromedriver"]
async fn the_page_follows_the_keyboard_and_the_url_and_says_when_it_is_old() {
    let backend = picky().await;
    let routes = (0..200).map(|n| route(&format!("route-{n}"), &format!("b{}", n % 60), "Warn"));
    let backends = (0..60).map(|n| denying(&backend, &format!("b{n}")));
    let config =
        json!({"backends": Value::from_iter(backends), "routes": Value::from_iter(routes)});
    let mut gateway = Gateway::start(config.clone()).await;
    create(&gateway, "shop", "b7", 8).await;
    let dry_run = merged(
        pod_in("shop", "trial"),
        json!({"request": {"dryRun": true}}),
    );
    gateway.validate(&dry_run).await;

    let browser = Browser::open(&format!("{}/#decisions", gateway.admin_url())).await;
    browser.wait_for("summary", "shop/trial dry run").await;
    assert!(browser.is_in_view("#decisions").await);
    let time = browser.texts("summary time").await.remove(0);
    let dated = regex::Regex::new(r"^\d+ [A-Z]\w+ \d\d:\d\d:\d\d$").unwrap();
    assert!(dated.is_match(&time), "{time}");
    browser.press("", &[TAB, TAB].concat()).await;
    assert!(browser.texts(":focus").await[0].contains("shop/trial"));

    // The button goes, since there is no more to show.
    browser.press("#backends footer button", ENTER).await;
    assert_eq!(browser.texts(":focus").await, ["b10"]);
    browser.press(&named("routes", "route-8"), ENTER).await;
    assert_eq!(browser.texts("#routes :focus").await, ["route-8"]);
    assert!(browser.is_in_view(":focus").await);
    assert_eq!(browser.texts("#routes .lead").await.len(), 1);
    browser.command("/back", json!({})).await;
    browser.wait_for("#routes footer", "of 200").await;
    browser.command("/forward", json!({})).await;
    browser.wait_for("#chosen", "route route-8").await;
    browser.press("#chosen button", ENTER).await;
    assert_eq!(
        browser.evaluate("document.activeElement.id").await,
        "filter"
    );

    gateway.write_config("backends: []\nroutes: []\ntimeuot: 1s");
    browser.wait_for("#problems", "gateway.yaml:3:1: ").await;
    browser.wait_for("#problems", "timeuot").await;
    let own = json!({"backends": [{"name": "own", "ownership": {}}], "routes": [route("own", "own", "Warn")]});
    gateway.write("shop.yaml", own.to_string());
    gateway.write("bank.yaml", "routes: []\nbackends: 7");
    let teams = ["shop", "bank"]
        .map(|name| json!({"name": name, "files": format!("{name}.yaml"), "namespaces": [name]}));
    gateway.write_config(merged(config, json!({"include": teams})));
    browser.wait_for("#problems", "bank.yaml:2:").await;
    browser.press("#filter", "shop").await;
    let confined = "shop.own CREATE pods only in shop Warn";
    browser.wait_for("#routes tr", confined).await;

    browser.press("summary", ENTER).await;
    browser.wait_for("#age", "Held while you read").await;
    gateway.signal(Signal::STOP);
    browser.wait_for("#age", "No answer: data is").await;
    for width in [1280, 380] {
        browser.resize(width, 700).await;
        browser.evaluate("scrollTo(0, 1e6)").await;
        assert!(browser.is_in_view("#age").await && !browser.is_in_view("#about").await);
        let fits = "document.documentElement.scrollWidth <= innerWidth";
        assert_eq!(browser.evaluate(fits).await, true);
    }
    gateway.restart().await;
    browser
        .wait_for("#decisions", "No review has arrived yet")
        .await;
    browser.wait_for("#age", "Live").await;
}
