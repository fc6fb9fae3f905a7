//! The page and `decisions` tell all that happened to a write, and nothing that did not.

use admission_gateway_tests::browser::{Browser, ENTER};
use admission_gateway_tests::{Backend, Cluster, Gateway, Reply, Scrape, cli, eventually, merged};
use serde_json::{Value, json};

use super::questions::{denying, picky, pod_in};
use super::setup::{pod, route};
use super::would_deny::{reload, view};

const PODS: &str = "/api/v1/namespaces/default/pods";

#[tokio::test]
#[ignore = "needs chromium, chromedriver"]
async fn a_shadows_differences_outlast_noise_and_start_again_with_another_policy() {
    let backend = picky().await;
    let shadow = merged(denying(&backend, "new"), json!({"shadowOf": "old"}));
    let mut config = json!({
        "backends": [denying(&backend, "old"), shadow, denying(&backend, "noise")],
        "routes": [route("pods", "old", "Deny"), route("trial", "noise", "Warn")],
    });
    let gateway = Gateway::start(config.clone()).await;
    let differing = ["old-1", "new-1", "new-2", "new-noise"].map(String::from);
    for name in differing
        .into_iter()
        .chain((0..420).map(|n| format!("noise-{n}")))
    {
        gateway.validate(&pod_in("shop", &name)).await;
    }
    let browser = Browser::open(&gateway.admin_url()).await;
    browser.wait_for("#shadows tr", "420 of 424").await;
    browser.press("#shadows [data-expand]", ENTER).await;
    let mut listed = browser.texts("#shadows .finding time ~ div").await;
    listed.sort();
    listed.dedup();
    let expected = [
        "new allowed",
        "new denied: new-1 won't do",
        "new denied: new-2 won't do",
        "new denied: new-noise won't do",
        "old allowed",
        "old denied: old-1 won't do",
    ];
    assert_eq!(listed, expected);

    // Both spellings find an object in every section, and the list says what it has forgotten.
    for spelling in ["Pod/new-noise", "shop/new-noise"] {
        browser
            .visit(&format!("{}?filter={spelling}", gateway.admin_url()))
            .await;
        for section in ["#shadows", "#would-deny"] {
            browser.wait_for(section, "shop Pod/new-noise").await;
        }
        browser.wait_for("#decisions", "Nothing matches").await;
        browser
            .wait_for("#reach", "are forgotten, but no refusal")
            .await;
    }
    for spelling in ["Pod/old-1", "shop/old-1"] {
        browser
            .visit(&format!("{}?filter={spelling}", gateway.admin_url()))
            .await;
        browser.wait_for("summary", "Pod shop/old-1").await;
    }

    let calls = async || {
        let view = view(&gateway).await;
        let of = |backend: &Value| {
            json!([
                backend["effects"] != json!({}),
                backend["differences"].as_array().unwrap().len()
            ])
        };
        json!([
            of(&view["backends"][0]),
            of(&view["backends"][1]),
            view["routes"][1]["objects"] != json!([])
        ])
    };
    config["backends"][0]["timeout"] = "5s".into();
    reload(&gateway, &config).await;
    assert_eq!(calls().await, json!([[true, 0], [true, 4], true]));
    config["backends"][1]["shadowOf"] = "noise".into();
    reload(&gateway, &config).await;
    assert_eq!(calls().await, json!([[true, 0], [false, 0], true]));
    config["backends"][2]["http"] = denying(&backend, "quiet")["http"].take();
    reload(&gateway, &config).await;
    assert_eq!(calls().await, json!([[true, 0], [false, 0], false]));
    let counted = Scrape::of(&gateway)
        .await
        .sum("backend_calls_total", &["noise"]);
    assert_eq!(counted, 424.0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl, chromium, chromedriver"]
async fn one_write_is_one_row_through_however_many_entries_it_went() {
    let (cluster, backend, mut down) = tokio::join!(Cluster::start(), picky(), picky());
    down.stop().await;
    let adding = Backend::http(|_| {
        Reply::allow().patch(json!([{"op": "add", "path": "/spec/hostname", "value": "h"}]))
    })
    .await;
    let when = |name, backend| {
        let condition =
            json!({"name": "outage", "expression": "object.metadata.name.startsWith('outage')"});
        merged(
            route(name, backend, "Deny"),
            json!({"match": {"matchConditions": [condition]}}),
        )
    };
    let gateway = Gateway::start(json!({
        "backends": [
            denying(&backend, "hard"), denying(&backend, "firm"), denying(&backend, "soft"),
            merged(denying(&backend, "next"), json!({"shadowOf": "hard"})),
            adding.config_with("adding", json!({"mutating": true})),
            down.config("needed"), down.config_with("optional", json!({"failurePolicy": "Ignore"})),
        ],
        "routes": [
            route("a", "hard", "Deny"), route("b", "firm", "Deny"), route("c", "soft", "Warn"), route("d", "adding", "Deny"),
            when("e", "needed"), when("f", "optional"),
        ],
        "decisionLog": {"path": "log"},
    }))
    .await;
    cluster.register(&gateway).await;
    let names = ["fine", "next", "soft", "soft-hard-firm"].map(String::from);
    for name in names.into_iter().chain((0..8).map(|_| "outage".into())) {
        let pod = json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
        cluster.api().post(PODS, &pod).await;
    }

    let expected = json!([
        ["Pod/fine", "patched", 1, []],
        ["Pod/next", "patched", 1, ["next"]],
        ["Pod/soft", "would_deny", 1, ["soft"]],
        [
            "Pod/soft-hard-firm",
            "denied",
            1,
            ["firm", "hard", "soft", "next"]
        ],
        ["Pod/outage", "failed_closed", 8, ["needed", "optional"]],
    ]);
    let summary = |lines: Vec<Value>| {
        let backends = |line: &Value| {
            Value::from_iter(
                line["reasons"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|one| one["backend"].clone()),
            )
        };
        Value::from_iter(lines.iter().map(|line| {
            json!([
                line["object"],
                line["outcome"],
                line["count"],
                backends(line)
            ])
        }))
    };
    eventually("the log's lines", async || {
        let found = cli(["decisions", "--all", "-o", "json", "--log"])
            .arg(gateway.path("log"))
            .run()
            .await;
        summary(found.json()["decisions"].as_array().unwrap().clone()) == expected
    })
    .await;
    let rows = view(&gateway).await["decisions"].take();
    assert_eq!(
        summary(rows.as_array().unwrap().iter().rev().cloned().collect()),
        expected
    );

    let browser = Browser::open(&gateway.admin_url()).await;
    browser
        .wait_for("#backends [data-key=needed]", "8 writes blocked")
        .await;
    let optional = browser
        .texts("#backends [data-key=optional]")
        .await
        .remove(0);
    assert!(!optional.contains("let through"), "{optional}");
    assert_eq!(browser.texts("summary").await.len(), 5);
    browser.wait_for("summary", "1 of 2 reasons").await;
    assert_eq!(browser.complaints().await, json!([]));
}

#[tokio::test]
#[ignore = "needs chromium, chromedriver"]
async fn a_row_says_that_its_pods_had_several_reasons_however_often_they_are_retried() {
    let backend = Backend::http(|call| match call.request()["name"].as_str().unwrap() {
        "db-0" => Reply::deny("db-0 has no limits"),
        name => Reply::deny(format!("{name} runs as root")),
    })
    .await;
    let gateway = Gateway::start(json!({"backends": [backend.config("policy")], "routes": [route("pods", "policy", "Deny")]})).await;
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "1", "controller": true});
    let request = json!({
        "userInfo": {"username": "system:serviceaccount:kube-system:statefulset-controller"},
        "object": {"metadata": {"ownerReferences": [owner]}},
    });
    for number in 0..300 {
        gateway
            .validate(&merged(
                pod(&format!("db-{number}")),
                json!({"request": request}),
            ))
            .await;
    }
    let browser = Browser::open(&gateway.admin_url()).await;
    browser
        .wait_for("summary", "of StatefulSet/db 300 times")
        .await;
    browser
        .wait_for("summary", "1 of 2 reasons policy: db-299 runs as root")
        .await;
    browser.press("summary", ENTER).await;
    browser
        .wait_for(".said", "An earlier try, policy: db-0 has no limits")
        .await;

    // A pause longer than data stays fresh is no outage.
    browser.press("#pause", ENTER).await;
    eventually("old data", async || {
        let age = browser.texts("#age").await.remove(0);
        age.split(|c: char| !c.is_ascii_digit())
            .any(|seconds| seconds.parse().is_ok_and(|seconds: u32| seconds > 8))
    })
    .await;
    let on_resuming =
        "(document.getElementById('pause').click(), document.getElementById('age').textContent)";
    assert!(
        browser
            .evaluate(on_resuming)
            .await
            .as_str()
            .unwrap()
            .starts_with("Resuming")
    );
}

#[tokio::test]
async fn a_backend_is_healthy_once_its_breaker_has_closed() {
    let mut backend = picky().await;
    let settings = merged(
        denying(&backend, "soft"),
        json!({"failurePolicy": "Ignore"}),
    );
    let gateway =
        Gateway::start(json!({"backends": [settings], "routes": [route("pods", "soft", "Deny")]}))
            .await;
    let health = async || view(&gateway).await["backends"][0]["health"].take();
    backend.stop().await;
    eventually("an open breaker", async || {
        gateway.validate(&pod("web")).await;
        health().await == "breaker_open"
    })
    .await;
    backend.restart().await;
    eventually("a closed breaker", async || {
        health().await != "breaker_open"
    })
    .await;
    assert_eq!(health().await, "healthy");
}

#[tokio::test]
async fn a_write_that_an_override_left_unchecked_is_listed_as_skipped() {
    let call = json!({"backend": "images", "routes": ["pods"], "action": "Audit", "exception": "(override)", "effect": "skipped", "cache": "off", "elapsedMs": 0});
    let log = super::decisions::record(1, json!({"allowed": true, "calls": [call]}));
    let listed = cli(["decisions", "--log", "-"])
        .stdin(log)
        .run()
        .await
        .success();
    assert!(
        listed.contains("skipped") && listed.contains("images (override): not called"),
        "{listed}"
    );
}
