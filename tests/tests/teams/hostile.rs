//! Teams that write the worst that their limits allow.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use admission_gateway_tests::{
    Backend, Gateway, Reply, Scrape, Workdir, eventually, merged, route_all, within,
};
use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::support::*;

const MIB: u64 = 1 << 20;
/// The chart's.
const MEMORY_LIMIT: u64 = 512 * MIB;

/// Each takes far more time or memory than its cost suggests. `object.text` is up to 1 MB long.
const COSTLY: [&str; 13] = [
    "object.text.matches('[ab]*a[ab]{900}[ab]{900}c')",
    "object.text.findAll('.*c|[ab]').size() == 0",
    "object.text.split('').size() == 0",
    "lists.range(400).all(n, lists.range(20000).size() > 0)",
    "lists.range(900000).map(n, object).size() == 0",
    "lists.range(20000).map(n, object.list) == lists.range(20000).map(n, object.list)",
    "lists.range(20000).map(n, object.list).flatten().size() == 0",
    "'%s'.format([lists.range(20000).map(n, object)]) == ''",
    "'%s'.format([lists.range(200000).map(n, 1e308)]) == ''",
    "lists.range(9000).all(n, object.text.indexOf(object.text.substring(size(object.text) / 2) + 'c') < 0)",
    "lists.range(9000).all(n, !(-1 in object.list))",
    "'a'.matches(object.text)",
    r"'a'.matches('(?i)' + lists.range(1000).map(n, r'\p{Any}').join())",
];

fn validating(name: &str, expression: &str) -> Value {
    json!({"name": name, "timeout": "30s", "cel": {"validations": [{"expression": expression}]}})
}

/// Variables that are each made of the one before, which is `@`.
fn chained(name: &str, first: &str, next: &str, count: usize) -> Value {
    let variable = |n: usize| match n {
        0 => json!({"name": "v0", "expression": first}),
        _ => {
            json!({"name": format!("v{n}"), "expression": next.replace('@', &format!("variables.v{}", n - 1))})
        }
    };
    let variables = json!({"cel": {"variables": Vec::from_iter((0..count).map(variable))}});
    merged(
        validating(name, &format!("size(variables.v{}) > 0", count - 1)),
        variables,
    )
}

fn hanging(name: &str, hung: &Backend) -> Value {
    hung.config_with(name, json!({"timeout": "30s", "breaker": false}))
}

fn under(action: &str, backends: &[Value]) -> String {
    let mut file: Value = policy(backends).parse().unwrap();
    file["routes"][0]["action"] = action.into();
    file.to_string()
}

fn write(namespace: &str, random: &mut Rng, text: usize, list: usize) -> Value {
    let text: String = (0..text)
        .map(|_| if random.bool() { 'a' } else { 'b' })
        .collect();
    let object = json!({"text": text, "list": Vec::from_iter(0..list)});
    merged(
        review("pod-create", namespace),
        json!({"request": {"object": object}}),
    )
}

/// The admin and the team `good` each have a policy that needs a thread for an object of some size.
async fn beside_others(files: &[String]) -> Gateway {
    let names: Vec<_> = (0..files.len()).map(|n| format!("t{n}")).collect();
    let teams: Vec<_> = names
        .iter()
        .map(String::as_str)
        .chain(["good"])
        .map(team)
        .collect();
    let brief = merged(
        validating("brief", "size(object.text) > 0"),
        json!({"timeout": "10s"}),
    );
    let admins = json!({"backends": [brief], "routes": [route_all(&["brief"])]});
    let mut builder = Gateway::builder(merged(including(&teams), admins));
    for (name, file) in names.iter().zip(files) {
        builder = builder.file(&file_of(name), file);
    }
    let builder = builder.file(&file_of("good"), policy(&[brief]));
    builder.after_shell("ulimit -n 4096").start().await
}

async fn others_are_served(gateway: &Gateway, bytes: usize) {
    for namespace in ["good", "elsewhere"] {
        let verdict = gateway
            .validate(&write(namespace, &mut Rng::with_seed(0), bytes, 0))
            .await;
        assert!(verdict.allowed(), "{namespace}: {}", verdict.message());
    }
    assert_eq!(gateway.admin("/healthz").await.status, 200);
}

fn assert_peak_below(gateway: &Gateway, limit: u64) {
    let peak = gateway.process().peak_memory();
    println!("peak memory: {} MiB", peak / MIB);
    assert!(peak < limit, "{} MiB", peak / MIB);
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_teams_at_their_worst_cost_no_other_namespace_a_write() {
    let seed = std::env::var("HOSTILE_SEED").map_or(22, |seed| seed.parse().unwrap());
    let random = &mut Rng::with_seed(seed);
    let hung = Backend::builder()
        .unrecorded()
        .start(|_| Reply::hang())
        .await;
    let mut file = |_| {
        let (mut backends, mut routes) = (Vec::new(), Vec::new());
        for name in (0..random.u8(3..=20)).map(|n| format!("b{n}")) {
            let costly = random.choice(COSTLY).unwrap();
            let action = random.choice(["Deny", "Warn", "Audit"]).unwrap();
            let mut route = merged(route_all(&[&name]), json!({"action": action}));
            backends.push(match random.u8(..10) {
                0 => chained(&name, "[1]", "[@, @]", 40),
                1 => chained(&name, "object.text + 'a'", "@ + @", 40),
                2 => chained(
                    &name,
                    "lists.range(9)",
                    "size(@) > 0 ? lists.range(900000) : []",
                    100,
                ),
                3 => merged(validating(&name, costly), json!({"cache": {}})),
                4 => {
                    route["match"]["matchConditions"] =
                        json!([{"name": "c", "expression": costly}]);
                    validating(&name, "true")
                }
                5 | 6 => validating(&name, costly),
                _ => hanging(&name, &hung),
            });
            routes.push(route);
        }
        json!({"backends": backends, "routes": routes}).to_string()
    };
    let gateway = &beside_others(&Vec::from_iter((0..10).map(&mut file))).await;
    teams_are_valid(gateway, true).await;

    let answered = &AtomicUsize::new(0);
    let callers = (0..60).map(|caller| {
        let (text, list) = random
            .choice([(900_000, 0), (100, 100_000), (50_000, 5000), (100, 100)])
            .unwrap();
        let body = write(&format!("t{}", caller % 10), random, text, list).to_string();
        async move {
            loop {
                gateway.post("/validate?timeout=3s", body.clone()).await;
                answered.fetch_add(1, Relaxed);
                tokio::time::sleep(std::time::Duration::from_millis(500)).await;
            }
        }
    });
    let others = async {
        let mut sizes = [100, 50_000, 1_000_000].into_iter().cycle();
        for _ in 0..6 {
            let enough = answered.load(Relaxed) + 40;
            eventually("the teams' writes", async || {
                others_are_served(gateway, sizes.next().unwrap()).await;
                answered.load(Relaxed) >= enough
            })
            .await;
        }
    };
    tokio::select! {
        _ = join_all(callers) => unreachable!(),
        () = others => {}
    }
    assert_peak_below(gateway, MEMORY_LIMIT);
}

#[tokio::test]
async fn values_that_outgrow_their_memory_fail_that_call() {
    let large =
        json!({"cel": {"variables": [{"name": "v0", "expression": "[lists.range(200000)]"}]}});
    let with_large = |backend| merged(backend, large.clone());
    let backends = [
        chained("doubling", "[1]", "[@, @]", 26),
        chained(
            "ranges",
            "[1]",
            "size(@) > 0 ? lists.range(900000) : []",
            100,
        ),
        validating("letters", "object.text.split('').size() > 0"),
        with_large(validating(
            "loops",
            &format!(
                "{}0{} == []",
                "variables.v0.map(a, ".repeat(60),
                ")".repeat(60)
            ),
        )),
        with_large(validating(
            "errors",
            &format!(
                "{}false{}",
                "variables.v0 - dyn(1) == 0 || (".repeat(100),
                ")".repeat(100)
            ),
        )),
    ];
    let teams = policy(&backends);
    let admins: Value = teams.parse().unwrap();
    let builder = Gateway::builder(merged(including(&[team("a")]), admins));
    let gateway = builder.file(&file_of("a"), teams).start().await;
    let verdict = gateway
        .validate(&write("a", &mut Rng::with_seed(0), 1_000_000, 0))
        .await;
    assert_eq!(
        verdict.message().matches("memory").count(),
        10,
        "{}",
        verdict.message()
    );
    assert_peak_below(&gateway, 256 * MIB);
}

#[tokio::test]
async fn an_expression_stops_at_its_deadline_whatever_it_is_doing() {
    let slow =
        [0, 1, 5, 9].map(|n| merged(validating("slow", COSTLY[n]), json!({"timeout": "1s"})));
    let gateway = &beside_others(&slow.map(|one| policy(&[one]))).await;
    let random = &mut Rng::with_seed(0);
    let threads = format!("/proc/{}/task", gateway.process().pid());
    // One team at a time, or a quick expression could take the thread and leave the slow ones unstarted.
    for team in ["t0", "t1", "t2", "t3"] {
        let writes = [(); 2].map(|()| write(team, random, 900_000, 10_000));
        for verdict in join_all(writes.iter().map(|write| gateway.validate(write))).await {
            let message = verdict.message();
            // The last two are charged as they go, so a fast machine reaches the cost limit first.
            let spent = team >= "t2" && message.contains("exceeded the cost limit");
            assert!(message.contains("ran out of time") || spent, "{message}");
        }
        within(3, "the evaluations to end", async || {
            let mut names = std::fs::read_dir(&threads).unwrap().flatten();
            !names.any(|task| {
                std::fs::read_to_string(task.path().join("comm")).is_ok_and(|name| name == "cel\n")
            })
        })
        .await;
    }
    others_are_served(gateway, 900_000).await;
}

#[tokio::test]
async fn a_teams_expression_has_a_size_limit() {
    for (items, status) in [(3000, 0), (30_000, 1)] {
        let looping = format!(
            "lists.range(400).all(n, [{}].size() > 0)",
            "0,".repeat(items)
        );
        let workdir = Workdir::new(including(&[team("a")]));
        let output = workdir
            .with(&file_of("a"), policy(&[validating("b", &looping)]))
            .run("check")
            .await;
        assert_eq!(
            (output.status, output.stdout.contains("8000 characters")),
            (status, status == 1)
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_that_hang_are_capped_and_counted() {
    let hung = Backend::builder()
        .unrecorded()
        .start(|_| Reply::hang())
        .await;
    let file = under(
        "Audit",
        &Vec::from_iter((0..20).map(|n| hanging(&format!("b{n}"), &hung))),
    );
    let gateway = &beside_others(&[file.clone(), file]).await;
    for number in 0..600 {
        let write = write(&format!("t{}", number % 2), &mut Rng::with_seed(0), 1, 0);
        assert!(gateway.validate(&write).await.allowed());
    }
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", gateway.process().pid()));
    assert!((64..200).contains(&descriptors.unwrap().count()));
    assert!(
        Scrape::of(gateway)
            .await
            .sum("memory_used_bytes", &["Audit"])
            > (8 * MIB) as f64
    );
    others_are_served(gateway, 100).await;
    assert_peak_below(gateway, 160 * MIB);
}

#[tokio::test]
async fn calls_that_outlive_a_reload_keep_little_of_its_configuration() {
    let hung = Backend::builder()
        .unrecorded()
        .start(|_| Reply::hang())
        .await;
    let exception = |n| json!({"name": format!("e{n}"), "backends": ["a.rule"], "namespaces": ["b"], "message": format!(r"\w+ {n}"), "reason": "r"});
    let exceptions = json!({"exceptions": Vec::from_iter((0..100).map(exception))});
    let gateway = Gateway::start(merged(including(&[team("a")]), exceptions)).await;
    let mut after_two = 0;
    for edit in 0..10 {
        let audit = merged(route_all(&["hung"]), json!({"action": "Audit"}));
        let backends = [hanging("hung", &hung), denying(&edit.to_string())];
        gateway.write(
            &file_of("a"),
            json!({"backends": backends, "routes": [audit, route_all(&["rule"])]}).to_string(),
        );
        says(&gateway, "a", &format!("a.rule: {edit}")).await;
        if edit == 1 {
            after_two = gateway.process().peak_memory();
        }
    }
    assert_peak_below(&gateway, after_two + 40 * MIB);
}

#[tokio::test]
async fn the_admins_names_have_series_first_and_dead_names_have_none() {
    let twenty = |prefix: &str| {
        policy(&Vec::from_iter((0..20).map(
            |n| json!({"name": format!("{prefix}{n}"), "ownership": {}}),
        )))
    };
    let gateway = &beside_others(&vec![twenty("old"); 25]).await;
    let write = write("t0", &mut Rng::with_seed(0), 1, 0);
    let has = async |series: &str| {
        gateway.validate(&write).await;
        Scrape::of(gateway)
            .await
            .sum("backend_duration_seconds_count", &[series])
            > 0.0
    };
    eventually("the first names", async || has("t0.old0").await).await;
    assert!(has("brief").await);
    gateway.write(&file_of("t0"), twenty("new"));
    eventually("the new names", async || has("t0.new0").await).await;
    assert!(!Scrape::of(gateway).await.0.contains("t0.old0"));
}
