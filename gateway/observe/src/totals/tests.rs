use super::*;

fn totals() -> Totals {
    let route = |name: String| json!({"name": name, "backends": ["policy"], "action": "Warn"});
    let names = ["quiet".into(), "down".into()]
        .into_iter()
        .chain((0..6).map(|n| format!("noisy-{n}")));
    let config = json!({"backends": [{"name": "policy", "ownership": {}}], "routes": Vec::from_iter(names.map(route))});
    let config = Arc::new(serde_json::from_value(config).unwrap());
    Totals::new(
        InForce {
            config,
            hash: "1".into(),
            exceptions: Arc::default(),
        },
        Box::new(|| unreachable!()),
    )
}

fn objection(route: &str, number: u64, failed: bool) -> Record {
    let call = json!({
        "backend": "policy", "routes": [route], "action": "Warn", "cache": "off", "elapsedMs": 1,
        "effect": if failed { "failed_open" } else { "would_deny" }, "cause": failed.then_some("timeout"),
        "objectsTo": admission_gateway_record::Identity::default(),
    });
    let record = json!({
        "version": 1, "time": "2020-01-01T00:00:00Z", "configuration": "1", "phase": "validate", "uid": "1",
        "operation": "CREATE", "kind": "Pod", "resource": {}, "name": number.to_string(), "allowed": true, "elapsedMs": 1, "calls": [call],
    });
    serde_json::from_str(&record.to_string()).unwrap()
}

#[test]
fn noisy_routes_and_outages_are_bounded_and_push_out_no_quiet_denial() {
    let totals = totals();
    let add = |route: &str, number, failed| totals.count(&objection(route, number, failed));
    let routes = || totals.backend("policy", |backend| backend.routes.clone());
    add("quiet", 0, false);
    add("quiet", 0, false);
    add("down", 0, false);
    (1..600).for_each(|number| add("down", number, true));
    assert_eq!(routes()["down"].objections.kept.len(), 500);
    (1..3000).for_each(|number| add(&format!("noisy-{}", number % 6), number, false));

    let routes = routes();
    let total: usize = routes
        .values()
        .map(|route| route.objections.kept.len())
        .sum();
    assert_eq!(total, MAX_OF_ALL_LISTS);
    assert_eq!(routes["quiet"].objections.kept.len(), 1);
    assert_eq!(routes["down"].objections.kept[0].record.about.name, "0");
    assert!(
        routes
            .iter()
            .all(|(name, route)| route.objections.is_cut == (&**name != "quiet"))
    );
}
