//! What a careless configuration must not let through, lose or leak.

use admission_gateway_tests::{
    Backend, Ca, Call, Gateway, Reply, Scrape, Workdir, eventually, examples, fixture, merged,
    read, route_all, within,
};
use serde_json::{Value, json};

fn rule(operations: &[&str], resources: &[&str]) -> Value {
    json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": operations, "resources": resources})
}

fn route(backend: &str, rules: &[Value]) -> Value {
    json!({"name": backend, "backends": [backend], "match": {"rules": rules}})
}

fn secret() -> Value {
    let object = json!({"metadata": {"annotations": {"note": "open"}}, "data": {"password": "aHVudGVyMg=="}});
    merged(
        fixture("secret-create"),
        json!({"request": {"object": object}}),
    )
}

async fn password_sent_to(backend: &Backend) -> Value {
    eventually("a call", async || backend.count() > 0).await;
    backend.calls()[0].object()["data"]["password"].clone()
}

async fn hazards(config: Value) -> Vec<String> {
    let checked = Workdir::new(config).run("check -o json").await.json();
    assert_eq!(checked["valid"], true, "{checked}");
    let hazards = checked["hazards"].as_array().unwrap().iter();
    hazards
        .map(|one| format!("{} {}", one["name"], one["message"]))
        .collect()
}

#[tokio::test]
async fn a_patch_can_not_read_what_its_view_withholds() {
    let mutator = Backend::http(|call: &Call| {
        let operation = serde_json::from_str::<Value>(call.request()["name"].as_str().unwrap());
        Reply::allow().patch(json!([operation.unwrap()]))
    })
    .await;
    let settings = json!({"mutating": true, "view": {"redactSecrets": true}});
    let gateway = Gateway::start(
        json!({"backends": [mutator.config_with("m", settings)], "routes": [route_all(&["m"])]}),
    )
    .await;
    let taking = |op, from| json!({"op": op, "from": from, "path": "/metadata/annotations/copy"});
    let testing = |path, value| json!({"op": "test", "path": path, "value": value});
    for (operation, is_valid) in [
        (taking("copy", "/data/password"), false),
        (taking("copy", "anything/data/password"), false),
        (taking("move", "/data"), false),
        (testing("/data/password", json!("aHVudGVyMg==")), false),
        (testing("/data/password", json!("a wrong guess")), false),
        (testing("", json!({})), false),
        (
            json!({"op": "replace", "path": "/data", "value": {"password": "", "more": "YQ=="}}),
            false,
        ),
        (taking("copy", "/metadata/annotations/note"), true),
        (json!({"op": "remove", "path": "/data/password"}), true),
    ] {
        let review = merged(
            secret(),
            json!({"request": {"name": operation.to_string()}}),
        );
        let verdict = gateway.mutate(&review).await;
        let is_withheld = ["view withholds", "a withheld value"]
            .iter()
            .any(|words| verdict.message().contains(words));
        assert_eq!(
            (verdict.allowed(), is_withheld),
            (is_valid, !is_valid),
            "{operation}: {verdict:?}"
        );
    }
}

#[tokio::test]
async fn a_shadow_sees_no_more_of_a_secret_than_its_primary() {
    let allowing = || Backend::http(|_| Reply::allow());
    let (primary, plain, narrowed) = (allowing().await, allowing().await, allowing().await);
    let backends = [
        primary.config_with(
            "primary",
            json!({"view": {"redactSecrets": true, "omit": ["/userInfo"]}}),
        ),
        plain.config_with("plain", json!({"shadowOf": "primary"})),
        narrowed.config_with(
            "narrowed",
            json!({"shadowOf": "primary", "view": {"only": ["/object"]}}),
        ),
    ];
    let routes = [route("primary", &[rule(&["CREATE"], &["secrets"])])];
    let gateway = Gateway::start(json!({"backends": backends, "routes": routes})).await;
    assert!(gateway.validate(&secret()).await.allowed());
    for shadow in [&plain, &narrowed] {
        assert_eq!(password_sent_to(shadow).await, "");
    }
    assert_eq!(plain.calls()[0].request()["userInfo"], json!({}));
}

#[tokio::test]
async fn a_secret_goes_unencrypted_only_to_a_backend_that_asks_for_it() {
    let ca = Ca::generate();
    let trusting = json!({"http": {"caBundle": ca.pem()}});
    for (builder, settings, resources, gets_value) in [
        (Backend::builder(), json!({}), "*", false),
        (Backend::builder().grpc(), json!({}), "*/*", false),
        (Backend::builder(), json!({}), "secrets", true),
        (
            Backend::builder(),
            json!({"view": {"redactSecrets": false}}),
            "*",
            true,
        ),
        (Backend::builder().tls(&ca), trusting, "*", true),
    ] {
        let backend = builder.start(|_| Reply::allow()).await;
        let routes = [route("b", &[rule(&["CREATE"], &[resources])])];
        let gateway = Gateway::start(
            json!({"backends": [backend.config_with("b", settings)], "routes": routes}),
        )
        .await;
        assert!(gateway.validate(&secret()).await.allowed());
        assert_eq!(
            password_sent_to(&backend).await != "",
            gets_value,
            "{} on {resources}",
            backend.url()
        );
    }
}

#[tokio::test]
async fn a_validation_without_a_reason_is_forbidden_and_not_invalid() {
    let backend = json!({"name": "b", "cel": {"validations": [{"expression": "false"}]}});
    let gateway =
        Gateway::start(json!({"backends": [backend], "routes": [route_all(&["b"])]})).await;
    let verdict = gateway.validate(&fixture("pod-create")).await;
    assert_eq!(
        (verdict.code(), &verdict.0["status"]["reason"]),
        (403, &json!("Forbidden"))
    );
}

#[tokio::test]
async fn a_pod_route_that_an_update_gets_round_is_a_hazard() {
    let with = |expression: &str, rules: &[Value]| {
        let backend = json!({"name": "b", "cel": {"validations": [{"expression": expression}]}});
        json!({"backends": [backend], "routes": [route("b", rules)]})
    };
    let limits = "object.spec.containers.all(c, has(c.resources.limits))";
    let writes = |resources| [rule(&["CREATE", "UPDATE"], resources)];
    let no_updates = [
        rule(&["CREATE"], &["pods"]),
        rule(&["UPDATE"], &["pods/ephemeralcontainers"]),
    ];
    for (config, way_round) in [
        (with("true", &no_updates), Some("kubectl set image")),
        (
            with("true", &writes(&["pods", "pods/ephemeralcontainers"])),
            None,
        ),
        (
            with(limits, &writes(&["pods", "pods/ephemeralcontainers"])),
            Some("pods/resize"),
        ),
        (
            with(
                limits,
                &writes(&["pods", "pods/ephemeralcontainers", "pods/resize"]),
            ),
            None,
        ),
    ] {
        let found = hazards(config).await;
        let is_named =
            |words| found.len() == 1 && found[0].contains("Bypass") && found[0].contains(words);
        assert!(way_round.map_or(found.is_empty(), is_named), "{found:?}");
    }
}

#[tokio::test]
async fn no_example_can_be_got_round() {
    let pages = [
        "docs/concepts.md",
        "docs/backends.md",
        "docs/policies.md#your-own-cel",
        "docs/rollout.md",
        "docs/rollout.md#exceptions",
        "docs/rollout.md#workloads",
    ];
    let shown = pages.map(|page| {
        examples(page, "yaml")
            .into_iter()
            .find(|text| text.contains("routes:"))
            .unwrap()
    });
    let shown = shown.map(|text| {
        (
            text.replace("action: Warn", "action: Deny"),
            "check -o json",
        )
    });
    let quick_start = (
        read("deploy/examples/quick-start.yaml"),
        "check -o json --values gateway.yaml",
    );
    for (text, command) in shown.into_iter().chain([quick_start]) {
        let checked = Workdir::new(&text).run(command).await.json();
        assert!(
            checked["valid"] == true && !checked["hazards"].to_string().contains("Bypass"),
            "{text}\n{checked}"
        );
    }
}

#[tokio::test]
async fn an_exemption_is_not_dropped_by_adding_another() {
    let exempting =
        |exempt: &Value| json!({"backends": [], "routes": [], "registration": {"exempt": exempt}});
    let accepting =
        json!({"acceptedHazards": [{"name": "Lockout", "reason": "it has been weighed"}]});
    for (exempt, dropped) in [
        (json!({"namespaces": ["policy"]}), "kube-system"),
        (json!({"namespaces": ["kube-node-lease"]}), "kube-system"),
        (
            json!({"namespaces": ["kube-system", "policy"]}),
            "kube-node-lease",
        ),
        (
            json!({"resources": ["widgets.example.com"]}),
            "leases.coordination.k8s.io",
        ),
    ] {
        let checked = Workdir::new(exempting(&exempt)).run("check").await;
        assert!(
            checked.status == 1 && checked.stdout.contains(dropped),
            "{checked:?}"
        );
        let accepted = Workdir::new(merged(exempting(&exempt), accepting.clone()));
        assert!(accepted.run("check").await.success().contains("accepted: "));
    }
}

#[tokio::test]
async fn an_empty_file_of_the_admins_is_an_error() {
    let config = json!({"backends": [], "routes": [], "include": [{"files": "platform/*.yaml"}]});
    for text in ["", "\n", "# Gone.\n", "---\n"] {
        let checked = Workdir::new(&config)
            .with("platform/pods.yaml", text)
            .run("check")
            .await;
        assert!(
            checked.status == 1
                && checked
                    .stdout
                    .contains("platform/pods.yaml: the file is empty"),
            "{checked:?}"
        );
    }
    let emptied =
        json!({"config": config, "directories": {"platform": {"files": {"pods.yaml": ""}}}});
    assert_eq!(
        Workdir::new(emptied)
            .run("check --values gateway.yaml")
            .await
            .status,
        1
    );
    Workdir::new(&config)
        .with("platform/pods.yaml", "routes: []")
        .run("check")
        .await
        .success();
}

#[tokio::test]
async fn a_last_good_copy_opens_with_slips_that_are_errors_in_a_new_file() {
    let exempt = json!({"exempt": {"namespaces": ["policy"]}});
    let tls = json!({"tls": {"certFile": "../tls.crt", "keyFile": "../tls.key"}});
    let kept = json!({"server": tls, "backends": [], "routes": [], "registration": exempt, "include": [{"files": "*.yml"}]});
    let copy = json!({"hash": "", "included": {":*.yml": [{"file": "empty.yml", "text": ""}]}});
    let builder = Gateway::builder("[").file("kept/gateway.yaml", kept.to_string());
    let builder = builder.file("kept/gateway.included.json", copy.to_string());
    let gateway = builder
        .after_shell("export ADMISSION_GATEWAY_LAST_GOOD=$PWD/kept/gateway.yaml")
        .start()
        .await;
    assert!(gateway.validate(&fixture("pod-create")).await.allowed());
}

#[tokio::test]
async fn a_reload_refuses_what_a_start_would_refuse() {
    let valid = json!({"backends": [], "routes": []});
    let gateway = Gateway::start(valid.clone()).await;
    let loads = async |expected: f64| {
        let series = r#"last_reload_successful{source="configuration"}"#;
        eventually(series, async || {
            Scrape::of(&gateway).await.get(series) == Some(expected)
        })
        .await;
    };
    for (change, cause) in [
        (
            json!({"decisionLog": {"path": "missing/log"}}),
            "can't open decisionLog.path",
        ),
        (
            json!({"server": {"tls": null}}),
            "serving needs a certificate",
        ),
    ] {
        let mut config = valid.clone();
        config
            .as_object_mut()
            .unwrap()
            .extend(change.as_object().unwrap().clone());
        gateway.write_config(config);
        loads(0.0).await;
        assert!(
            gateway
                .admin("/status/activity.json")
                .await
                .body
                .contains(cause)
        );
        gateway.write_config(valid.clone());
        loads(1.0).await;
    }
}

#[tokio::test]
async fn a_hung_shadow_holds_up_no_record_and_no_metric() {
    let (primary, shadow) = (
        Backend::http(|_| Reply::deny("no")).await,
        Backend::http(|_| Reply::hang()).await,
    );
    let review = fixture("pod-create");
    let gateway = Gateway::start(json!({
        "backends": [primary.config("b"), shadow.config_with("next", json!({"shadowOf": "b", "timeout": "30s", "maxConcurrency": 1}))],
        "routes": [route_all(&["b"])],
        "exceptions": [{"name": "e", "backends": ["b"], "namespaces": [review["request"]["namespace"]], "reason": "r"}],
        "decisionLog": {"path": "log"},
    }))
    .await;
    for _ in 0..10 {
        assert!(gateway.validate(&review).await.allowed());
    }
    let recorded = || {
        std::fs::read_to_string(gateway.path("log"))
            .unwrap()
            .matches(r#""exception":"e""#)
            .count()
    };
    within(20, "all ten to be recorded and counted", async || {
        recorded() == 10 && Scrape::of(&gateway).await.sum("waived_calls_total", &["e"]) == 10.0
    })
    .await;
}

#[tokio::test]
async fn credentials_that_any_caller_can_borrow_are_a_hazard() {
    for credentials in [
        json!({"tokenFile": "token"}),
        json!({"certFile": "a.crt", "keyFile": "a.key"}),
    ] {
        let backend =
            json!({"name": "b", "http": merged(json!({"url": "https://b.test"}), credentials)});
        let config = json!({"backends": [backend], "routes": [route("b", &[rule(&["CREATE"], &["services"])])]});
        let found = hazards(config.clone()).await;
        assert!(
            found.len() == 1 && found[0].contains("Forgery"),
            "{found:?}"
        );
        let authenticated = json!({"server": {"tls": {"clientCaFile": "callers.crt"}}});
        assert_eq!(hazards(merged(config, authenticated)).await, [""; 0]);
    }
}
