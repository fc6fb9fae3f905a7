//! What the page says that `Deny` would refuse, beside what `Deny` then refuses.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use admission_gateway_config::Until;
use admission_gateway_tests::{Backend, Gateway, Reply, Scrape, eventually, merged};
use fastrand::Rng;
use serde_json::{Value, json};

use super::questions::pod_in;
use super::setup::route;

const NAMESPACES: [&str; 2] = ["shop", "bank"];
const USERS: [&str; 3] = ["ann", "bob", "ci"];
const IMAGES: [&str; 3] = ["good", "old", "unsigned"];
const PODS: usize = 12;

pub async fn view(gateway: &Gateway) -> Value {
    gateway.admin("/status/view.json").await.success()["figures"].take()
}

/// Returns once the gateway runs it.
pub async fn reload(gateway: &Gateway, config: &Value) {
    let hash = async || gateway.admin("/status/view.json").await.success()["about"]["hash"].take();
    let before = hash().await;
    gateway.write_config(config.clone());
    eventually("the reload", async || hash().await != before).await;
    let logged = format!(
        "reloaded the configuration\",\"configuration\":{}",
        hash().await
    );
    eventually("its end", async || gateway.logs().contains(&logged)).await;
}

/// The objects that the page counts against the first route.
async fn said(gateway: &Gateway) -> BTreeSet<String> {
    let view = view(gateway).await;
    let objects = view["routes"][0]["objects"].as_array().unwrap().iter();
    let blocked = objects.filter(|one| one["blocked"] == true);
    blocked
        .map(|one| {
            format!(
                "{} {}",
                one["namespace"].as_str().unwrap(),
                one["object"].as_str().unwrap()
            )
        })
        .collect()
}

async fn images() -> Backend {
    Backend::http(|call| {
        match call.object()["spec"]["containers"][0]["image"]
            .as_str()
            .unwrap()
        {
            "good" => Reply::allow(),
            image => Reply::deny(format!("the image is {image}")),
        }
    })
    .await
}

/// A Pod written by a person. With a `stored` image it is an update.
fn write(
    namespace: &str,
    name: &str,
    user: &str,
    tier: &str,
    image: &str,
    stored: Option<&str>,
) -> Value {
    let object = |image| json!({"metadata": {"name": name, "labels": {"tier": tier}}, "spec": {"containers": [{"name": "app", "image": image}]}});
    let mut review = merged(
        pod_in(namespace, name),
        json!({"request": {"userInfo": {"username": user}}}),
    );
    let request = &mut review["request"];
    (request["object"], request["oldObject"]) = (object(image), stored.map(object).into());
    request["operation"] = if stored.is_some() { "UPDATE" } else { "CREATE" }.into();
    review
}

fn config(backend: &Backend, action: &str, existing: &str, exceptions: Vec<Value>) -> Value {
    let mut route = merged(
        route("pods", "images", action),
        json!({"existingViolations": existing, "workloads": "Deny"}),
    );
    route["match"]["rules"][0]["operations"] = json!(["CREATE", "UPDATE"]);
    json!({"backends": [backend.config("images")], "routes": [route], "exceptions": exceptions})
}

fn exception(name: &str, more: Value) -> Value {
    merged(
        json!({"name": name, "backends": ["images"], "namespaces": ["shop"], "reason": "test"}),
        more,
    )
}

fn random_exceptions(random: &mut Rng) -> Vec<Value> {
    let one = |number| {
        let mut exception = exception(
            &format!("e{number}"),
            json!({"namespaces": [random.choice(NAMESPACES)]}),
        );
        let pods = Vec::from_iter((0..4).map(|_| format!("Pod/p{}", random.usize(..PODS))));
        for (key, value) in [
            ("objects", json!(BTreeSet::from_iter(pods))),
            ("users", json!([random.choice(USERS)])),
            ("objectSelector", json!({"matchLabels": {"tier": "a"}})),
            ("message", json!(".* old")),
            ("until", json!(random.choice(["2001-01-01", "2999-01-01"]))),
            ("action", json!("Audit")),
        ] {
            if random.u8(..3) == 0 {
                exception[key] = value;
            }
        }
        exception
    };
    (0..4).map(one).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn what_the_page_says_deny_would_refuse_is_what_deny_then_refuses() {
    let backend = &images().await;
    let run = async |seed| {
        let random = &mut Rng::with_seed(seed);
        let (action, existing) = (
            random.choice(["Warn", "Audit"]).unwrap(),
            random.choice(["Warn", "Warn", "Deny"]).unwrap(),
        );
        let gateway =
            Gateway::start(config(backend, action, existing, random_exceptions(random))).await;
        let writes = Vec::from_iter((0..60).map(|_| {
            let mut pick = |all: &[&'static str]| *random.choice(all).unwrap();
            let (namespace, user, tier, image, stored) = (
                pick(&NAMESPACES),
                pick(&USERS),
                pick(&["a", "b"]),
                pick(&IMAGES),
                pick(&IMAGES),
            );
            write(
                namespace,
                &format!("p{}", random.usize(..PODS)),
                user,
                tier,
                image,
                (random.u8(..4) > 0).then_some(stored),
            )
        }));
        for review in &writes {
            assert!(gateway.validate(review).await.allowed());
        }
        Scrape::after(&gateway, writes.len() as u32).await;
        // The exceptions are others by now, and the route may have stopped tolerating anything.
        let (exceptions, existing) = (
            random_exceptions(random),
            if random.u8(..4) == 0 {
                "Deny"
            } else {
                existing
            },
        );
        reload(
            &gateway,
            &config(backend, action, existing, exceptions.clone()),
        )
        .await;
        let said = said(&gateway).await;

        reload(&gateway, &config(backend, "Deny", existing, exceptions)).await;
        let mut refused = BTreeSet::new();
        for review in &writes {
            let [namespace, name] =
                ["namespace", "name"].map(|key| review["request"][key].as_str().unwrap());
            refused.extend(
                (!gateway.validate(review).await.allowed())
                    .then(|| format!("{namespace} Pod/{name}")),
            );
        }
        assert_eq!(said, refused, "seed {seed}");
        refused.len()
    };
    let refused = futures_util::future::join_all((0..10).map(run)).await;
    assert!(refused.iter().sum::<usize>() > 50, "{refused:?}");
}

#[tokio::test]
async fn the_answer_goes_by_todays_exceptions_and_by_every_writer() {
    let backend = images().await;
    let soon = Until::Time(
        (SystemTime::now() + Duration::from_secs(10))
            .try_into()
            .unwrap(),
    );
    let ending = exception("ending", json!({"objects": ["Pod/a"], "until": soon}));
    let for_ci = exception("ci", json!({"objects": ["Pod/c"], "users": ["ci"]}));
    let exceptions = vec![
        ending.clone(),
        for_ci.clone(),
        exception("deleted", json!({"objects": ["Pod/b"]})),
    ];
    let gateway = Gateway::start(config(&backend, "Warn", "Warn", exceptions)).await;
    for (name, user, stored) in [
        ("a", "ann", None),
        ("b", "ann", None),
        ("c", "ann", None),
        ("c", "ci", None),
        ("d", "ann", Some("old")),
    ] {
        gateway
            .validate(&write("shop", name, user, "a", "old", stored))
            .await;
    }
    let blocked = async |names: &[&str]| {
        let expected = BTreeSet::from_iter(names.iter().map(|name| format!("shop Pod/{name}")));
        eventually(&format!("{expected:?}"), async || {
            said(&gateway).await == expected
        })
        .await;
    };
    blocked(&["a", "c"]).await;
    reload(
        &gateway,
        &config(&backend, "Warn", "Warn", vec![ending, for_ci]),
    )
    .await;
    blocked(&["a", "b", "c"]).await;
    reload(
        &gateway,
        &config(
            &backend,
            "Warn",
            "Deny",
            vec![exception("later", json!({"objects": ["Pod/b", "Pod/c"]}))],
        ),
    )
    .await;
    blocked(&["a", "d"]).await;
}

#[tokio::test]
async fn the_page_gives_no_all_clear_for_what_it_has_not_kept() {
    let backend = images().await;
    let by_message = |pattern| vec![exception("known", json!({"message": pattern}))];
    let gateway = Gateway::start(config(&backend, "Warn", "Deny", by_message(".* x+"))).await;
    let many = (0..17).map(|number| ("many", format!("v{number}")));
    for (name, image) in many.chain([("long", "x".repeat(2000))]) {
        gateway
            .validate(&write("shop", name, "ann", "a", &image, None))
            .await;
    }
    Scrape::after(&gateway, 18).await;
    assert_eq!(said(&gateway).await, ["shop Pod/many".to_owned()].into());

    // This covers all that is kept of the one, and under its old name no longer covers the other.
    reload(
        &gateway,
        &config(&backend, "Warn", "Deny", by_message(".* v[1-9].?")),
    )
    .await;
    let view = view(&gateway).await;
    let objects = view["routes"][0]["objects"].as_array().unwrap().iter();
    let summary = |one: &Value| {
        json!([
            one["object"],
            one["blocked"],
            one["isCut"],
            one["reasons"][0]["mayBeExcepted"]
        ])
    };
    assert_eq!(
        Value::from_iter(objects.map(summary)),
        json!([
            ["Pod/long", true, false, true],
            ["Pod/many", false, true, false]
        ])
    );
}

#[tokio::test]
async fn a_later_write_settles_whether_a_violation_is_an_existing_one() {
    let (backend, update) = (
        images().await,
        write("shop", "a", "ann", "a", "old", Some("old")),
    );
    let gateway = Gateway::start(config(&backend, "Warn", "Deny", vec![])).await;
    gateway.validate(&update).await;
    reload(&gateway, &config(&backend, "Warn", "Warn", vec![])).await;
    assert_eq!(said(&gateway).await.len(), 1);
    gateway.validate(&update).await;
    Scrape::after(&gateway, 2).await;
    assert_eq!(said(&gateway).await.len(), 0);
}
