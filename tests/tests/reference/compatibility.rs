//! The files in `tests/fixtures/compat` are never edited. A later release may only add to them.

use std::path::Path;

use admission_gateway_config::{Include, IncludedFile, Loaded, Overrides};
use admission_gateway_tests::{cli, read, repository, tool};
use regex::Regex;
use serde_json::Value;

use super::generate;

/// Whether `now` has everything that `then` had.
fn keeps(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(members) => {
            members
                .iter()
                .for_each(|(key, then)| keeps(&now[key], then, &format!("{place}.{key}")));
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{place}");
            items
                .iter()
                .enumerate()
                .for_each(|(i, then)| keeps(&now[i], then, &format!("{place}[{i}]")));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

fn assert_keeps_lines(now: &[String], frozen: &str) {
    let frozen = read(&format!("tests/fixtures/compat/{frozen}"));
    assert!(frozen.lines().count() > 20);
    let lost: Vec<_> = frozen
        .lines()
        .filter(|line| !now.iter().any(|n| n == line))
        .collect();
    assert!(lost.is_empty(), "no longer there: {lost:?}");
}

#[tokio::test]
async fn the_first_releases_configuration_means_what_it_meant() {
    let path = "tests/fixtures/compat/config-0.1.yaml";
    cli(["check", "--config"])
        .arg(repository().join(path))
        .run()
        .await
        .success();
    let (name, content) = (Path::new("etc/gateway.yaml"), read(path));
    let loaded = Loaded::parse(name, content.as_bytes(), &Overrides::default(), |_| {
        Vec::new()
    });
    let now = serde_json::to_value(loaded.unwrap().config).unwrap();
    let then = serde_json::from_str(&read("tests/fixtures/compat/config-0.1.json")).unwrap();
    keeps(&now, &then, "");
}

#[test]
fn every_proto_field_keeps_its_name_type_and_number() {
    let (mut scope, mut declarations) = ("", Vec::new());
    let proto = read("backends/proto/admission/gateway/v1/backend.proto");
    for line in proto
        .lines()
        .map(str::trim)
        .filter(|line| !line.starts_with("//"))
    {
        if let Some(opened) = line.strip_suffix(" {") {
            scope = opened;
        } else if line.ends_with(';') {
            declarations.push(format!("{scope}: {line}"));
        }
    }
    assert_keeps_lines(&declarations, "proto-v1.txt");
}

#[tokio::test]
async fn every_command_keeps_its_flags() {
    let flag = Regex::new(r"(?m)^  (?:-\w, |    )(--[a-z-]+)").unwrap();
    let mut flags = Vec::new();
    for command in generate::command_names().await {
        let help = generate::help(Some(&command)).await;
        flags.extend(
            flag.captures_iter(&help)
                .map(|found| format!("{command} {}", &found[1])),
        );
    }
    assert_keeps_lines(&flags, "flags-0.1.txt");
    assert_keeps_lines(&flags, "flags-installed-gateway.txt");
    assert_keeps_lines(&flags, "flags-life-cycle.txt");
}

#[test]
fn the_keys_for_teams_and_a_policys_life_mean_what_they_meant() {
    let directory = "tests/fixtures/compat/teams";
    let mut included = |include: &Include| {
        let files = ["platform/owners.yaml", "shop/policy.yaml"].into_iter();
        let files = files
            .filter(|file| include.matches(Path::new(file)))
            .map(|file| IncludedFile {
                file: file.into(),
                text: read(&format!("{directory}/{file}")),
            });
        Some(Ok(files.collect()))
    };
    let (name, content) = (
        Path::new("gateway.yaml"),
        read(&format!("{directory}/gateway.yaml")),
    );
    let loaded = Loaded::parse_including(
        name,
        content.as_bytes(),
        &Overrides::default(),
        &mut included,
        |_| Vec::new(),
    );
    let now = serde_json::to_value(loaded.unwrap().config).unwrap();
    let then = serde_json::from_str(&read(&format!("{directory}/gateway.json"))).unwrap();
    keeps(&now, &then, "");
}

#[tokio::test]
#[ignore = "needs helm"]
async fn the_chart_takes_its_released_values() {
    let values = "tests/fixtures/compat/teams/values.yaml";
    let helm = tool("helm").args(["template", "deploy/chart", "--values", values]);
    let rendered = helm.current_dir(repository()).run().await.success();
    for part in [
        "config/teams/shop",
        "\"shop-policies\", optional: true",
        "name: b",
        "widgets",
        "hostNetwork: true",
    ] {
        assert!(rendered.contains(part), "{part}");
    }
    cli(["check", "--values", values])
        .current_dir(repository())
        .run()
        .await
        .success();
}
