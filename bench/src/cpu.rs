//! CPU time for each review, with 16 connections each sending as fast as they are answered.

use std::path::Path;

use serde_json::{Value, json};

use admission_gateway_tests::{Gateway, merged};

use crate::Bench;
use crate::backend::FORBIDDEN;
use crate::contender::{Contender, OTHER_BUILD, config, http, rule};
use crate::figures::{Series, mebibytes};
use crate::load::Review;
use crate::report::Report;

async fn in_turns(bench: &Bench, contenders: &[Contender]) -> Vec<Series> {
    let mut all = vec![Series::default(); contenders.len()];
    for _ in 0..bench.rounds {
        for (contender, series) in contenders.iter().zip(&mut all) {
            series.0.push(contender.cpu_per_review(bench.turn).await);
        }
    }
    all
}

fn with_routes(mut config: Value, matcher: impl Fn(usize) -> Value) -> Value {
    let route =
        |n| json!({"name": format!("other-{n}"), "match": matcher(n), "backends": ["backend-0"]});
    config["routes"]
        .as_array_mut()
        .unwrap()
        .extend((0..1000).map(route));
    config
}

/// Each is for a workload in the Pod's own namespace, so that the namespace rules none out.
fn with_exceptions(config: Value, count: usize) -> Value {
    let exception = |n| {
        json!({
            "name": format!("legacy-{n}"), "backends": ["backend-0"], "namespaces": ["shop"],
            "workloads": [format!("Deployment/legacy-{n}")], "reason": "legacy",
        })
    };
    merged(
        config,
        json!({"exceptions": Vec::from_iter((0..count).map(exception))}),
    )
}

/// Each has a policy on the Pods of a namespace of its own.
fn with_teams(config: Value, directory: &Path) -> Value {
    let policy = json!({"cel": {"validations": [{"expression": "false"}]}});
    let file = directory.join("team.yaml");
    std::fs::write(&file, self::config([policy]).to_string()).unwrap();
    let team = |n| json!({"name": format!("team-{n}"), "files": file, "namespaces": [format!("team-{n}")]});
    merged(
        config,
        json!({"include": Vec::from_iter((0..40).map(team))}),
    )
}

pub async fn beside_nginx(bench: &Bench, report: &mut Report) {
    let backends = &bench.backends;
    let one = |more: Value| config([merged(http(backends, "check"), more)]);
    let plain = one(json!({}));
    let cache = json!({"ttl": "1h"});
    let view = json!({"only": ["/namespace", "/object/spec/containers/*/image"]});
    let grpc = json!({"grpc": {"url": format!("http://127.0.0.1:{}", backends.grpc_port)}});
    let mutator = |label| {
        merged(
            http(backends, &format!("mutate/{label}")),
            json!({"mutating": true}),
        )
    };
    let with_condition = |expression: &str| {
        let mut config = plain.clone();
        config["routes"][0]["match"]["matchConditions"] =
            json!([{"name": "c", "expression": expression}]);
        config
    };
    let other_resources = with_routes(
        plain.clone(),
        |n| json!({"rules": [rule(&format!("kind{n}s"))]}),
    );
    let other_labels = with_routes(
        plain.clone(),
        |n| json!({"rules": [rule("pods")], "objectSelector": {"matchLabels": {"team": format!("t{n}")}}}),
    );

    let validators = config(["a", "b", "c"].map(|path| http(backends, path)));
    let mutators = config(["a", "b", "c"].map(mutator));

    let directory = tempfile::tempdir().unwrap();
    let teams = with_teams(plain.clone(), directory.path());

    let (nginx, http) = ("nginx", "1 HTTP backend");
    let (mut contenders, mut baselines) = (vec![Contender::nginx(backends).await], vec![nginx]);
    for (name, config, calls, baseline) in [
        (http, plain.clone(), 1, nginx),
        ("cache hit", one(json!({"cache": cache})), 0, nginx),
        (
            "cache hit with a view",
            one(json!({"cache": cache, "view": view})),
            0,
            nginx,
        ),
        ("1 gRPC backend", config([grpc]), 1, http),
        (
            "1,000 more routes, on other resources",
            other_resources,
            1,
            http,
        ),
        (
            "1,000 more routes, on Pods with other labels",
            other_labels,
            1,
            http,
        ),
        (
            "1,000 exceptions for other workloads",
            with_exceptions(plain.clone(), 1000),
            1,
            http,
        ),
        ("40 teams in other namespaces", teams, 1, http),
        (
            "CEL on the request",
            with_condition("request.userInfo.username != 'x'"),
            1,
            http,
        ),
        (
            "CEL over the containers",
            with_condition("object.spec.containers.all(c, c.image != '')"),
            1,
            http,
        ),
        ("3 validators", validators, 3, http),
        ("3 mutators", mutators.clone(), 3, "3 validators"),
        // Only a denial, a failure or a patch is checked against exceptions.
        (
            "3 mutators and those exceptions",
            with_exceptions(mutators, 1000),
            3,
            "3 mutators",
        ),
    ] {
        let is_compared = [
            http,
            "cache hit",
            "CEL over the containers",
            "3 validators",
            "3 mutators",
        ]
        .contains(&name);
        contenders.push(Contender::gateway(name, backends, config.clone(), calls).await);
        baselines.push(baseline);
        if is_compared {
            contenders.extend(Contender::other_build(bench, name, config, calls).await);
            baselines.resize(contenders.len(), name);
        }
    }
    let cpu = in_turns(bench, &contenders).await;

    report.table("Beside nginx", &["", "CPU per review, µs", "Ratio", "To"]);
    for ((contender, series), baseline) in contenders.iter().zip(&cpu).zip(baselines) {
        let other = contenders.iter().position(|other| other.name == baseline);
        let ratio = series.over(&cpu[other.unwrap()]);
        report.row(&[&contender.name, series, &ratio, &baseline]);
    }
    let bars = contenders
        .iter()
        .zip(&cpu)
        .filter(|(one, _)| !one.name.ends_with(OTHER_BUILD))
        .take(5)
        .map(|(c, series)| (c.name.clone(), series.median()));
    report.panel("CPU per review, µs", bars);
}

pub async fn beside_opa(bench: &Bench, report: &mut Report) {
    let backends = &bench.backends;
    let five = config((0..5).map(|n| http(backends, &n.to_string())));
    let rule = format!("object.spec.containers.all(c, !c.image.startsWith('{FORBIDDEN}'))");
    let cel = config([json!({"cel": {"validations": [{"expression": rule, "message": "no"}]}})]);
    let (mut contenders, mut baselines) = (Vec::new(), Vec::new());
    for (opa, policy, name, config, calls) in [
        (
            "OPA http.send, 5 backends",
            include_str!("policy.rego"),
            "gateway, 5 backends",
            five,
            5,
        ),
        (
            "OPA, a rule on images",
            include_str!("images.rego"),
            "gateway, the same rule as a `cel` backend",
            cel,
            0,
        ),
    ] {
        let baseline = contenders.len();
        contenders.push(Contender::opa(opa, backends, policy, calls).await);
        contenders.push(Contender::gateway(name, backends, config.clone(), calls).await);
        contenders.extend(Contender::other_build(bench, name, config, calls).await);
        baselines.resize(contenders.len(), baseline);
    }
    let cpu = in_turns(bench, &contenders).await;
    report.table(
        "Beside OPA",
        &[
            "",
            "CPU per review, µs",
            "Times less than OPA",
            "Peak memory, MiB",
        ],
    );
    for ((contender, series), baseline) in contenders.iter().zip(&cpu).zip(baselines) {
        let opa = &cpu[baseline];
        let memory = mebibytes(contender.process.peak_memory());
        report.row(&[&contender.name, series, &opa.over(series), &memory]);
    }
}

pub async fn scaling(bench: &Bench, report: &mut Report) {
    let backends = &bench.backends;
    let builds = async |name: &str, count: u64| {
        let config = config((0..count).map(|n| http(backends, &n.to_string())));
        let own = Contender::gateway(name, backends, config.clone(), count).await;
        let other = Contender::other_build(bench, name, config, count).await;
        [own].into_iter().chain(other)
    };
    let mut contenders = Vec::new();
    for (name, bytes) in [("50 kB", 50_000), ("500 kB", 500_000), ("5 MB", 5_000_000)] {
        contenders.extend(builds(name, 1).await.map(|build| Contender {
            review: Review::padded_to(bytes),
            connections: 4,
            ..build
        }));
    }
    let sizes = 0..contenders.len();
    contenders.extend(builds("3 backends", 3).await);
    contenders.extend(builds("30 backends", 30).await);
    let counts = sizes.end..contenders.len();
    let cpu = in_turns(bench, &contenders).await;

    report.table(
        "Larger reviews",
        &["Review", "CPU per review, µs", "CPU per byte, ns"],
    );
    for (contender, series) in contenders[sizes.clone()].iter().zip(&cpu[sizes]) {
        let per_byte = series.times(1000.0 / contender.review.0.len() as f64);
        report.row(&[&contender.name, series, &per_byte]);
    }
    report.table(
        "More backends",
        &["", "CPU per review, µs", "CPU per backend, µs"],
    );
    for (contender, series) in contenders[counts.clone()].iter().zip(&cpu[counts]) {
        report.row(&[
            &contender.name,
            series,
            &series.times(1.0 / contender.calls as f64),
        ]);
    }

    report.table(
        "Memory with exceptions",
        &["Exceptions with a `message`", "Peak once ready, MiB"],
    );
    for count in [0, 10_000] {
        let mut config = with_exceptions(config([http(backends, "check")]), count);
        for n in 0..count {
            config["exceptions"][n]["message"] =
                format!(r"container \S+ of legacy-{n} runs as root").into();
        }
        let gateway = Gateway::builder(config).start().await;
        report.row(&[&count, &mebibytes(gateway.process().peak_memory())]);
    }
}
