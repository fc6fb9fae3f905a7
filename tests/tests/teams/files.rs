//! Reading and following included files.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use admission_gateway_tests::{
    Backend, Gateway, Reply, Workdir, eventually, merged, repository, route_all,
};
use serde_json::json;

use super::support::*;

#[tokio::test]
async fn every_error_is_at_its_own_file_and_line() {
    let config = including(&[json!({"files": "platform/**/*.yaml"}), team("a"), team("b")]);
    let output = Workdir::new(config)
        .with("platform/deep/one.yaml", "backends:\n  - {name: x, ownership: {}}\n  - {name: x, ownership: {}}\n")
        .with("teams/a/1.yaml", policy(&[denying("no")]))
        .with("teams/a/2.yaml", "# A second file.\nbackends:\n  - name: other\n    cel: {validations: [{expression: '1 +'}]}\n")
        .with("teams/b/1.yaml", "backends:\n  - name: rule\n    timeuot: 1s\n")
        .with("teams/b/.swap.yaml", "[")
        .with("teams/b/empty.yaml", "# Nothing yet.\n")
        .run("check")
        .await;
    let starts = [
        "error: platform/deep/one.yaml:3:12: backends[1].name: \"x\" is already taken",
        "error: teams/a/2.yaml:4:38: backends[0].cel.validations[0].expression: ",
        "error: teams/b/1.yaml:3:5: backends[0].timeuot: unknown key",
    ];
    let lines: Vec<_> = output.stdout.lines().collect();
    assert_eq!((output.status, lines.len()), (1, 3), "{output:?}");
    for (line, start) in lines.iter().zip(starts) {
        assert!(line.starts_with(start), "{line}");
    }
}

#[tokio::test]
async fn a_slip_in_an_entry_never_frees_a_team_or_drops_the_admins_policies() {
    let with = |changes| merged(team("a"), changes);
    for (entries, error) in [
        (vec![with(json!({"name": null}))], "needs the team's `name`"),
        (
            vec![with(json!({"namespaces": []}))],
            "either `namespaces` or a `namespaceSelector`",
        ),
        (
            vec![with(json!({"namespaces": ["a-*"]}))],
            "there are no wildcards",
        ),
        (
            vec![with(json!({"allow": {"hosts": ["http://a.test"]}}))],
            "is not `host` or `host:port`",
        ),
        (
            vec![with(json!({"files": "teams/*/*.yaml"}))],
            "lie in one directory",
        ),
        (vec![team("a"), team("a")], "is already taken"),
        (
            vec![team("a"), json!({"files": "teams/*/*.yaml"})],
            "could take a file of team a",
        ),
        (
            vec![json!({"files": "plattform/*.yaml"})],
            "there is no such directory",
        ),
        (vec![json!({"files": "platform.yaml"})], "can't read it"),
    ] {
        let workdir =
            Workdir::new(including(&entries)).with(&file_of("a"), policy(&[denying("no")]));
        let output = workdir.run("check").await;
        assert!(
            output.status == 1 && output.stdout.contains(error),
            "{error}: {output:?}"
        );
    }
}

#[tokio::test]
async fn files_come_and_go_and_an_invalid_one_fails_alone() {
    let config = including(&[json!({"files": "platform/*.yaml"}), team("a"), team("b")]);
    let gateway = Gateway::builder(merged(config, json!({"decisionLog": {"path": "log"}})))
        .file("platform/none.yaml", "routes: []")
        .file(&file_of("a"), policy(&[denying("first")]))
        .start()
        .await;
    says(&gateway, "a", "a.rule: first").await;
    says(&gateway, "b", "").await;

    gateway.write(&file_of("a"), "backends: 7");
    teams_are_valid(&gateway, false).await;
    gateway.write(&file_of("b"), policy(&[denying("new")]));
    says(&gateway, "b", "b.rule: new").await;
    says(&gateway, "a", "a.rule: first").await;
    assert_eq!(gateway.cli("check").run().await.status, 1);
    let page = gateway.admin("/status/activity.json").await.body;
    assert!(
        page.contains("teams/a/policy.yaml:1:11: backends"),
        "{page}"
    );

    gateway.write("platform/all.yaml", policy(&[denying("admin")]));
    says(&gateway, "c", "rule: admin").await;
    fs::remove_file(gateway.path("platform/all.yaml")).unwrap();
    fs::remove_dir_all(gateway.path("teams/b")).unwrap();
    says(&gateway, "b", "").await;

    gateway.write(&file_of("a"), policy(&[denying("mended")]));
    says(&gateway, "a", "a.rule: mended").await;
    teams_are_valid(&gateway, true).await;
    let checked = gateway.cli("check").args(["-o", "json"]).run().await.json();
    let hash = checked["hash"].as_str().unwrap();
    eventually("a record with the hash that check prints", async || {
        fs::read_to_string(gateway.path("log"))
            .unwrap()
            .contains(hash)
    })
    .await;
}

#[tokio::test]
async fn nothing_that_a_team_writes_stops_a_start_or_a_reload() {
    let selecting = json!({"match": {"namespaceSelector": {"matchLabels": {"env": "prod"}}}});
    let bomb = (0..9).fold("a0: &a0 [x]\n".to_owned(), |text, n| {
        format!(
            "{text}a{}: &a{0} [{}]\n",
            n + 1,
            vec![format!("*a{n}"); 9].join(", ")
        )
    });
    let bad_ca =
        json!({"name": "x", "http": {"url": "https://127.0.0.1:1", "caBundle": "bm90IFBFTQ=="}});
    let shadow = merged(
        denying("no"),
        json!({"name": "excepted", "shadowOf": "rule"}),
    );
    let files = [
        vec![0xFF; 100],
        bomb.into(),
        vec![b'#'; 200_000],
        policy(&[bad_ca]).into(),
        // There is no cluster to read labels from.
        json!({"backends": [denying("no")], "routes": [merged(route_all(&["rule"]), selecting)]})
            .to_string()
            .into(),
        json!({"backends": [denying("no"), shadow]})
            .to_string()
            .into(),
    ];
    let names: Vec<_> = (0..files.len()).map(|n| format!("t{n}")).collect();
    let entries: Vec<_> = (names.iter().map(String::as_str))
        .chain(["good", "restless"])
        .map(team)
        .collect();
    let exception = json!({"name": "e", "backends": ["t5.excepted", "t0.gone"], "namespaces": ["t5"], "reason": "r"});
    let mut builder = Gateway::builder(merged(
        including(&entries),
        json!({"exceptions": [exception]}),
    ));
    for (name, content) in names.iter().zip(files) {
        builder = builder.file(&file_of(name), content);
    }
    let gateway = builder.start().await;
    fs::write(
        gateway.path("teams/t0").join(OsStr::from_bytes(b"caf\xe9")),
        "",
    )
    .unwrap();
    teams_are_valid(&gateway, false).await;
    gateway.write(&file_of("good"), policy(&[denying("heard")]));
    let mut version = 0;
    eventually("the good team's reload", async || {
        version += 1;
        gateway.write(
            &file_of("restless"),
            policy(&[denying(&version.to_string())]),
        );
        gateway
            .validate(&review("pod-create", "good"))
            .await
            .message()
            == "good.rule: heard"
    })
    .await;
    says(&gateway, "elsewhere", "").await;
}

#[tokio::test]
async fn a_team_loses_at_once_what_the_admin_no_longer_allows() {
    let backend = Backend::http(|_| Reply::deny("no")).await;
    let builder = Gateway::builder(including(&[team("a")]));
    let gateway = builder
        .file(&file_of("a"), policy(&[backend.config("b")]))
        .start()
        .await;
    says(&gateway, "a", "a.b: no").await;
    gateway.write_config(including(&[merged(team("a"), json!({"allow": null}))]));
    teams_are_valid(&gateway, false).await;
    backend.take_calls();
    let verdict = gateway.validate(&review("pod-create", "a")).await;
    assert!(
        verdict.message().contains("teams/a/policy.yaml:1:"),
        "{verdict:?}"
    );
    assert_eq!(backend.take_calls().len(), 0);
}

#[tokio::test]
async fn a_teams_last_good_files_go_by_its_name() {
    let builder = Gateway::builder(including(&[team("a")]));
    let gateway = builder
        .file(&file_of("a"), policy(&[denying("kept")]))
        .start()
        .await;
    gateway.write(&file_of("a"), "backends: 7");
    teams_are_valid(&gateway, false).await;
    gateway.write(&file_of("b"), policy(&[denying("added")]));
    gateway.write_config(including(&[
        merged(team("a"), json!({"files": "teams/a/*"})),
        team("b"),
    ]));
    says(&gateway, "b", "b.rule: added").await;
    assert_eq!(
        gateway.validate(&review("pod-create", "a")).await.message(),
        "a.rule: kept"
    );
}

#[tokio::test]
async fn a_teams_typo_fails_commands_only_in_its_own_namespaces() {
    let config = including(&[team("a"), team("b")]);
    let files = |text: &str| json!({"files": {"policy.yaml": text}});
    let (broken, valid) = ("backends: 7", policy(&[denying("no")]));
    let values = json!({"config": config, "directories": {"teams/a": files(broken), "teams/b": files(&valid)}});
    let workdir = Workdir::new(config)
        .with(&file_of("a"), broken)
        .with(&file_of("b"), &valid);
    let workdir = workdir.with("values.yaml", values.to_string());
    let workdir = workdir.with(
        "map.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: x}}",
    );
    for source in ["-c gateway.yaml", "--values values.yaml"] {
        for (command, statuses) in [("review map.yaml", [2, 1, 0]), ("policies", [2, 0, 0])] {
            for (namespace, status) in ["a", "b", "c"].into_iter().zip(statuses) {
                let output = workdir
                    .run(&format!("{command} {source} -n {namespace}"))
                    .await;
                let names_typo = output.stderr.contains("teams/a/policy.yaml:1:11");
                assert_eq!(
                    (output.status, names_typo),
                    (status, status == 2),
                    "{command}: {output:?}"
                );
                assert!(!output.stderr.contains("no file matches"), "{output:?}");
            }
        }
    }
}

#[tokio::test]
async fn a_start_falls_back_on_a_released_copy_of_a_teams_files() {
    let kept = repository().join("tests/fixtures/compat/teams/gateway.yaml");
    let builder =
        Gateway::builder(including(&[team("a")])).env("ADMISSION_GATEWAY_LAST_GOOD", kept);
    let gateway = builder.file(&file_of("a"), "[").start().await;
    says(&gateway, "a", "a.rule: kept").await;
}

#[tokio::test]
async fn a_pattern_that_matches_nothing_is_a_hazard() {
    let workdir = Workdir::new(including(&[team("a")])).with("teams/a/policy.yml", "");
    let output = workdir.run("check --strict").await;
    assert!(
        output.status == 1 && output.stdout.contains("no file matches"),
        "{output:?}"
    );
}
