//! The status page.

use admission_gateway_tests::browser::{Browser, ENTER};
use admission_gateway_tests::{
    Backend, Client, Gateway, Reply, Response, Scrape, merged, route_all,
};
use serde_json::json;

use super::setup::{Setup, pod, route};

const MARKUP: &str = "<img src=x onerror=alert(1)><u>x</u>";

#[tokio::test]
#[ignore = "needs chromium, chromedriver"]
async fn an_operator_can_follow_a_decision_by_keyboard_and_markup_stays_text() {
    let mut setup = Setup::start().await;
    let browser = Browser::open(&setup.gateway.admin_url()).await;
    browser
        .wait_for("#decisions", "No review has arrived yet")
        .await;
    setup.send_reviews().await;
    let name = format!("unlabelled{MARKUP}");
    let by = json!({"request": {"userInfo": {"username": MARKUP}}});
    setup.gateway.validate(&merged(pod(&name), by)).await;

    browser
        .wait_for("#totals", "Reviews 7 Patched 1 Denied 1 Failed closed 1")
        .await;
    assert!(
        browser.texts("#backends tbody tr").await[0]
            .starts_with("scanner HTTP · 10s · policy Ignore failing")
    );
    assert!(
        browser
            .texts("#backends .hits")
            .await
            .contains(&"17%".into())
    );
    browser
        .wait_for("#routes tr", "trial CREATE pods Warn labels 6")
        .await;
    browser
        .wait_for("#would-deny tr", "trial Warn 2 objects in 6 calls")
        .await;
    browser
        .wait_for("#would-deny tr", &format!("labels: {name} has no team"))
        .await;

    browser.press("", "/ONERROR").await;
    let rows = browser.texts("summary").await;
    assert!(
        rows.len() == 1 && rows[0].contains(&format!("Pod shop/{name}")),
        "{rows:?}"
    );
    browser.press("summary", ENTER).await;
    browser
        .wait_for(".call", &format!("Warning: {name} is old"))
        .await;
    assert_eq!(
        browser.texts(".call b").await,
        ["images", "labels", "scanner"]
    );
    assert_eq!(
        browser.texts(".call .badge").await,
        ["allowed", "would deny", "failed open"]
    );
    assert!(
        browser
            .evaluate("document.querySelectorAll('.bar')[1].offsetWidth")
            .await
            .as_u64()
            > Some(0)
    );
    assert_eq!(browser.texts("main img, main u").await, [""; 0]);

    // What is being read, and the focus, survive an update.
    browser.press("#would-deny .name", "").await;
    setup.gateway.validate(&pod(&name)).await;
    browser.wait_for("#would-deny tr", "in 7 calls").await;
    assert_eq!(browser.texts(":focus").await, ["trial"]);
    assert_eq!(browser.texts("details[open]").await.len(), 1);

    browser.resize(340, 700).await;
    browser.press("", ENTER).await;
    assert_eq!(browser.texts("#routes .lead").await, ["trial"]);
    assert_eq!(
        browser
            .evaluate("document.documentElement.scrollWidth <= innerWidth")
            .await,
        true
    );
    browser.press("#show", "Wo").await;
    assert_eq!(
        browser.evaluate("location.search").await,
        "?show=would_deny&route=trial"
    );

    for (scheme, background) in [("dark", "rgb(15, 18, 24)"), ("light", "rgb(244, 245, 248)")] {
        browser
            .emulate(
                "setEmulatedMedia",
                json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
            )
            .await;
        assert_eq!(
            browser
                .evaluate("getComputedStyle(document.body).backgroundColor")
                .await,
            background
        );
    }
    assert_eq!(browser.complaints().await, json!([]));

    setup.cause_every_metric().await;
    browser
        .wait_for("#problems", "Reloading the configuration failed")
        .await;
    browser.wait_for("#problems", "gateway.yaml:1:").await;
    browser
        .wait_for(
            "#problems",
            "may not reach this gateway: it could not be read",
        )
        .await;
    setup.gateway.kill();
    browser.wait_for("#problems", "does not answer").await;
    assert_ne!(browser.complaints().await, json!([]));
}

#[tokio::test]
#[ignore = "needs chromium, chromedriver"]
async fn exceptions_overrides_shadows_and_workloads_show_once_there_are_any() {
    let setup = Setup::start().await;
    let browser = Browser::open(&setup.gateway.admin_url()).await;
    browser.wait_for("#routes", "signed").await;
    assert_eq!(browser.texts("section:not([hidden])").await.len(), 4);
    setup.cause_every_metric().await;
    setup.gateway.validate(&pod("bad-last")).await;
    for (selector, text) in [
        (
            "#problems",
            "Override: labels only warns until 2999-01-02 00:00 UTC. Reason: <u>INC-7</u>",
        ),
        ("#problems", "the override of images is ignored"),
        ("#backends tr", "overridden"),
        ("#backends tr", "shadow of images"),
        (
            "#exceptions tr",
            "legacy <u>SEC-412</u> in shop Deployment/web message bad-last is unsigned images Warn",
        ),
        ("#exceptions .badge", "3.0 d left"),
        ("#would-deny tr", "bad-last is unsigned · exception legacy"),
        (
            "#shadows .finding",
            "images denied: bad-last is unsigned images-next allowed",
        ),
        ("#problems", "A restart is needed"),
    ] {
        browser.wait_for(selector, text).await;
    }
    assert_eq!(browser.texts("#exceptions td.number").await, ["1"]);
    assert_eq!(
        browser
            .texts("#exceptions [data-label='Last used'] time")
            .await
            .len(),
        1
    );
    browser.resize(380, 700).await;
    let broken =
        "[...document.querySelectorAll('.date, time')].map(one => one.getClientRects().length > 1)";
    let broken = browser.evaluate(broken).await;
    assert!(broken[2] == false && !broken.as_array().unwrap().contains(&json!(true)));
    browser.resize(1280, 900).await;
    browser
        .press("#filter", "bad-last deployment/web legacy")
        .await;
    let rows = browser.texts("summary .object").await;
    assert!(
        rows.len() == 1 && rows[0].contains("of Deployment/web"),
        "{rows:?}"
    );
    assert!(rows[0].ends_with("waivedshadow differs"), "{rows:?}");
    browser.press("summary", ENTER).await;
    browser
        .wait_for(".call", "Warn via signed · exception legacy")
        .await;
    browser
        .wait_for(".call", "shadow of images: other verdict")
        .await;
    assert_eq!(browser.texts("main u").await, [""; 0]);
    assert_eq!(browser.complaints().await, json!([]));
}

#[tokio::test]
#[ignore = "needs chromium, chromedriver"]
async fn a_thousand_routes_come_a_page_at_a_time_and_a_reload_shows() {
    let config = |count| {
        let routes: Vec<_> = (0..count)
            .map(|n| route(&format!("route-{n}"), "own", "Audit"))
            .collect();
        json!({"backends": [{"name": "own", "ownership": {}}], "routes": routes})
    };
    let gateway = Gateway::start(config(1000)).await;
    gateway.validate(&pod("web")).await;
    let browser = Browser::open(&gateway.admin_url()).await;
    browser.wait_for("#routes footer", "10 of 1,000").await;
    browser.press("#routes footer button", ENTER).await;
    assert_eq!(browser.texts("#routes .lead").await.len(), 110);
    browser.press("#filter", "route-999").await;
    assert_eq!(browser.texts("#routes .lead").await, ["route-999"]);
    gateway.write_config(config(3));
    browser.wait_for("#routes footer", "Nothing matches").await;
    assert_eq!(browser.complaints().await, json!([]));
}

#[tokio::test]
async fn the_page_needs_a_loopback_host_and_metrics_do_not() {
    let setup = Setup::start().await;
    let client = Client::plain(&setup.gateway.admin_url());
    let get = async |path, (name, value): (&str, &str)| {
        Response::of(client.request(http::Method::GET, path).header(name, value))
            .await
            .unwrap()
    };
    for outside in [
        ("host", "gateway.example"),
        ("x-forwarded-for", "192.0.2.1"),
    ] {
        for path in [
            "/",
            "/status/main.js",
            "/status/view.json",
            "/status/activity.json",
            "/status/configuration.json",
        ] {
            assert_eq!(get(path, outside).await.status, 403, "{path}");
            let local = get(path, ("host", "localhost:9090")).await;
            assert_eq!(local.status, 200, "{path}");
            assert!(
                local.headers["content-security-policy"]
                    .as_bytes()
                    .starts_with(b"default-src 'none'")
            );
            assert!(
                !local.body.contains("http://") && !local.body.contains("https://"),
                "{path}"
            );
        }
        assert_eq!(get("/metrics", outside).await.status, 200);
    }
}

#[tokio::test]
async fn what_is_kept_is_bounded_and_a_flood_does_not_push_out_a_denial() {
    let backend = Backend::http(|call| match call.request()["name"].as_str() {
        Some("good") => Reply::allow(),
        _ => (0..50).fold(Reply::deny("é".repeat(20_000)), |reply, _| {
            reply.warn("w".repeat(2000))
        }),
    })
    .await;
    let gateway = Gateway::start(
        json!({"backends": [backend.config("policy")], "routes": [route_all(&["policy"])]}),
    )
    .await;
    gateway.validate(&pod(&"n".repeat(20_000))).await;
    for _ in 0..250 {
        gateway.validate(&pod("good")).await;
    }
    Scrape::after(&gateway, 251).await;
    let activity = gateway.admin("/status/activity.json").await.success();
    let decisions = activity["decisions"].as_array().unwrap();
    assert_eq!(decisions.len(), 201);
    assert_eq!(decisions[200]["record"]["allowed"], false);
    assert!(decisions[200].to_string().len() < 6000);
}
