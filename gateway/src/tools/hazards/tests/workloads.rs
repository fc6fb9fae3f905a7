//! Hazards of `workloads` and shadows, and notes.

use super::*;

fn judging(clauses: Value, workloads: &str) -> Value {
    let config = single(json!({}), pods(), clauses);
    with(&config, "/routes/0", json!({"workloads": workloads}))
}

fn notes(config: &Value) -> String {
    let text = config.to_string();
    let checked = Checked::parse(Path::new("test"), text.as_bytes(), &Overrides::default());
    let found = super::super::notes::of(&checked.unwrap().config).into_iter();
    let lines = found.map(|fault| format!("{}: {}", fault.place, fault.message));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn workloads_lose_a_routes_object_selector_and_conditions() {
    assert_clean(&judging(json!({}), "Deny"));
    let warning = [("/routes/0", json!({"workloads": "Warn"}))];
    let opt_in = judging(
        json!({"objectSelector": {"matchLabels": {"a": "b"}}}),
        "Deny",
    );
    assert_hazard(
        &opt_in,
        "routes[0].workloads: the API server can't apply",
        &warning,
    );

    let conditions = json!({"matchConditions": [{"name": "c", "expression": "true"}]});
    let found = hazards(&judging(conditions, "Deny"));
    assert!(
        found.iter().all(|one| !one.contains("apiServerConditions")),
        "{found:#?}"
    );
    assert!(
        found
            .iter()
            .any(|one| one.contains("can't apply this route's matchConditions"))
    );
}

#[test]
fn workloads_can_lock_the_gateway_out_where_pods_would_not() {
    let opt_in = judging(
        json!({"objectSelector": {"matchLabels": {"a": "b"}}}),
        "Deny",
    );
    let locks_out = |config: &Value| hazards(config).concat().contains("namespace kube-system");
    assert!(!locks_out(&opt_in));
    let exposed = merged(
        opt_in,
        json!({"registration": {"exempt": {"namespaces": []}}}),
    );
    assert!(locks_out(&exposed));
    assert!(!locks_out(&with(
        &exposed,
        "/routes/0",
        json!({"workloads": "Warn"})
    )));
}

#[test]
fn an_exempt_workload_is_never_judged() {
    let exempt = json!({"registration": exempting("jobs.batch")});
    let config = merged(judging(json!({}), "Warn"), exempt);
    let remedy = ("/routes/0", json!({"workloads": null}));
    assert_hazard(&config, "routes[0].workloads: jobs are exempt", &[remedy]);
}

#[test]
fn a_shadow_is_in_use_and_is_sent_secrets_only_if_it_asks() {
    let shadowed = |rule| {
        let mut config = on(rule);
        config["backends"] = json!([
            backend(
                "a",
                json!({"view": {"redactSecrets": true}, "failurePolicy": "Ignore"})
            ),
            backend("next", json!({"shadowOf": "a"})),
        ]);
        config
    };
    assert_clean(&shadowed(pods()));
    let wildcard = shadowed(rule("", "v1", &["*/*"]));
    assert_clean(&wildcard);
    let remedy = ("/backends/1", json!({"view": {"redactSecrets": true}}));
    assert_hazard(
        &with(
            &wildcard,
            "/backends/1",
            json!({"view": {"redactSecrets": false}}),
        ),
        "Secrets to next",
        &[remedy],
    );
}

#[test]
fn a_pod_route_without_workloads_gets_a_note_if_they_would_help() {
    let config = on(pods());
    assert!(notes(&config).starts_with("routes[0].name: the route a judges Pods"));
    for quiet in [
        judging(json!({}), "Warn"),
        with(&config, "/routes/0", json!({"action": "Audit"})),
        with(&config, "/backends/0", json!({"mutating": true})),
        on(rule("*", "*", &["*"])),
        on(rule("", "v1", &["services"])),
    ] {
        assert_eq!(notes(&quiet), "", "{quiet}");
    }
}

#[test]
fn a_milder_route_inside_a_stricter_one_and_an_empty_view_get_notes() {
    let in_a = json!({"namespaceSelector": {"matchLabels": {"team": "a"}}});
    let mut config = on(rule("apps", "*", &["*"]));
    let milder = route("a", rule("apps", "v1", &["deployments"]), in_a);
    let milder = merged(milder, json!({"name": "milder", "action": "Audit"}));
    config["routes"].as_array_mut().unwrap().push(milder);
    let found = notes(&config);
    assert!(
        found.starts_with("routes[1].action") && found.ends_with("`exceptions`"),
        "{found}"
    );
    for (pointer, change) in [
        (
            "/routes/0/match",
            json!({"namespaceSelector": {"matchLabels": {"team": "b"}}}),
        ),
        ("/routes/0/match/rules/0", json!({"operations": ["CREATE"]})),
        ("/routes/0", json!({"action": "Audit"})),
    ] {
        assert_eq!(notes(&with(&config, pointer, change)), "");
    }

    let blind = single(
        json!({"view": {"only": []}}),
        rule("", "v1", &["services"]),
        json!({}),
    );
    assert!(notes(&blind).starts_with("backends[0].view.only: the list is empty"));
}
