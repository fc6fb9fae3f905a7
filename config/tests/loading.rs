//! Files as people write them, through the whole loader.
#![allow(clippy::unwrap_used)]

use std::path::Path;

use admission_gateway_config::{Config, Loaded, Overrides, Problems};

const CLEAN: &str = r#"backends:
  - name: images
    http: {url: "http://images.policy.svc/check"}
    timeout: 90ms
routes:
  - name: pods
    match:
      rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
      objectSelector: {matchLabels: {a: "no", b: "1.10", c: "010"}}
    backends: [images]
"#;

fn load(content: impl AsRef<[u8]>) -> Result<Config, Problems> {
    let (path, overrides) = (Path::new("etc/g.yaml"), Overrides::default());
    Loaded::parse(path, content.as_ref(), &overrides, |_| Vec::new()).map(|loaded| loaded.config)
}

fn errors(content: impl AsRef<[u8]>) -> String {
    load(content).unwrap_err().to_string()
}

#[test]
fn every_way_of_saving_a_file_gives_the_same_configuration() {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
        text.encode_utf16().flat_map(unit).collect()
    };
    let marked = format!("\u{FEFF}{CLEAN}");
    let documents = admission_gateway_config::yaml::documents("", CLEAN.as_bytes()).unwrap();
    let variants: Vec<Vec<u8>> = vec![
        marked.clone().into(),
        utf16(&marked.replace('\n', "\r\n"), u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(CLEAN, u16::to_le_bytes),
        format!("---\n# only a comment\n---\n{CLEAN}---\n").into(),
        format!("# é\nserver:\nadmin: ~\nevents: {{}}\ndecisionLog:\n{CLEAN}").into(),
        format!("# é\n{CLEAN}")
            .replace(r#""no""#, "no")
            .replace(r#""1.10""#, "1.10")
            .replace(r#""010""#, "010")
            .into(),
        CLEAN.replace("90ms", "0.09s").into(),
        CLEAN
            .replace("name: images", "name: &n images")
            .replace("[images]", "[*n]")
            .replace("timeout: 90ms", "<<: {timeout: 90ms}")
            .into(),
        format!("{:#}", documents[0].to_json())
            .replace("  ", "\t")
            .into(),
    ];
    let clean = load(CLEAN).unwrap();
    for variant in variants {
        let shown = String::from_utf8_lossy(&variant).into_owned();
        assert_eq!(load(variant).as_ref(), Ok(&clean), "{shown}");
    }
}

#[test]
fn all_errors_are_reported_with_their_positions() {
    let file = CLEAN
        .replace("timeout: 90ms", "timeuot: 1s\n    retry: maybe")
        .replace("[images]", "[imagse]");
    assert_eq!(
        errors(format!("{file}server: {{shutdownDelay: 5}}\n")),
        r#"etc/g.yaml:4:5: backends[0].timeuot: unknown key "timeuot"; did you mean `timeout`?
etc/g.yaml:5:12: backends[0].retry: expected true or false
etc/g.yaml:11:16: routes[0].backends[0]: no backend is named "imagse"; did you mean `images`?
etc/g.yaml:12:25: server.shutdownDelay: 5 needs a unit: 5s or 5ms?"#
    );
}

#[test]
fn hedging_is_refused_where_it_is_unsafe_or_would_never_happen() {
    let with = |keys: &str| CLEAN.replace("timeout: 90ms", &format!("timeout: 90ms\n    {keys}"));
    assert!(load(with("hedgeAfter: 89ms")).is_ok());
    let local = with("hedgeAfter: 5ms").replace(
        r#"http: {url: "http://images.policy.svc/check"}"#,
        "ownership: {}",
    );
    for (file, hint) in [
        (with("hedgeAfter: 90ms"), "less than `timeout`"),
        (with("hedgeAfter: 0ms"), "at least 1ms"),
        (
            with("hedgeAfter: 5ms\n    sideEffects: NoneOnDryRun"),
            "`sideEffects: None`",
        ),
        (local, "is for `http`"),
    ] {
        let message = errors(file);
        assert!(
            message.starts_with("etc/g.yaml:5:17: backends[0].hedgeAfter"),
            "{message}"
        );
        assert!(message.contains(hint), "{message}");
    }
}

#[test]
fn a_rule_that_would_match_nothing_is_refused_with_what_was_meant() {
    for (right, wrong, hint) in [
        ("[pods]}", "[Pod]}", "`pods`"),
        ("[pods]}", "[Pods]}", "`pods`"),
        ("[pods]}", "[pod]}", "`pods`"),
        ("[pods]}", "[po]}", "`pods`"),
        ("[pods]}", "[secerts]}", "`secrets`"),
        ("[pods]}", "[pods/Exec]}", "`pods/exec`"),
        ("[pods]}", "[pods/exec]}", "CONNECT"),
        ("[pods]}", "[pods/log]}", "reads are not reviewed"),
        ("[pods]}", "[pods/evictions]}", "`eviction`"),
        ("[pods]}", "[deployments]}", "\"apps\""),
        ("[pods]}", "[deployments.apps]}", "`apiGroups`"),
        ("[pods]}", "[pod*]}", "plural"),
        ("[pods]}", "[]}", "matches nothing"),
        ("[pods]}", "[pods], scope: Cluster}", "never have the scope"),
        ("[pods]}", "[pods, \"*\"]}", "covered"),
        ("[pods]}", "[*]}", "quote it"),
        ("[pods]}", "pods}", "expected a list"),
        ("[CREATE]", "[create]", "`CREATE`"),
        ("[v1]", "[V1]", "`v1`"),
        ("[v1]", "[apps/v1]", "`v1`"),
        ("[\"\"]", "[core]", "mean \"\""),
        ("[\"\"]", "[apps/v1]", "\"apps\""),
        ("[\"\"]", "[networking]", "\"networking.k8s.io\""),
    ] {
        let message = errors(CLEAN.replace(right, wrong));
        assert!(message.starts_with("etc/g.yaml:8:"), "{wrong}: {message}");
        assert!(message.contains(hint), "{wrong}: {message}");
    }
}

#[test]
fn a_selector_that_no_namespace_can_meet_is_refused() {
    let with = |selector: &str| {
        let line = format!("      namespaceSelector: {selector}\n      objectSelector");
        CLEAN.replace("      objectSelector", &line)
    };
    for (selector, hint) in [
        ("{matchLabels: {metadata.name: prod}}", "not a label"),
        (
            "{matchLabels: {kubernetes.io/metadata.name: Prod}}",
            "lower-case",
        ),
        (
            "{matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [a_b]}]}",
            "name of a namespace",
        ),
    ] {
        let message = errors(with(selector));
        assert!(message.starts_with("etc/g.yaml:9:"), "{message}");
        assert!(message.contains(hint), "{message}");
    }
    load(with(
        "{matchLabels: {kubernetes.io/metadata.name: prod, env: Prod}}",
    ))
    .unwrap();
}

fn with_view(only: &str, resources: &str) -> String {
    CLEAN
        .replace("timeout: 90ms", &format!("view: {{only: [{only}]}}"))
        .replace("[\"\"]", "[\"\", apps, batch]")
        .replace("[pods]}", &format!("[{resources}]}}"))
}

#[test]
fn a_pointer_that_would_match_nothing_is_refused_with_what_was_meant() {
    for (wrong, meant) in [
        ("/spec/hostPID", "/object/spec/hostPID"),
        ("/request/object/spec", "/object/spec"),
        ("/object/Spec/hostPID", "/object/spec/hostPID"),
        ("/object/spec.hostPID", "/object/spec/hostPID"),
        ("/oldObject/metadata/lables", "/oldObject/metadata/labels"),
        (
            "/object/spec/containers/image",
            "/object/spec/containers/*/image",
        ),
        ("/userInfo/userName", "/userInfo/username"),
        (
            "/object/metadata/labels/app.kubernetes.io/name",
            "/object/metadata/labels/app.kubernetes.io~1name",
        ),
        (
            "/object/spec/template/metadata/annotations/a.io/b",
            "/object/spec/template/metadata/annotations/a.io~1b",
        ),
    ] {
        let message = errors(with_view(wrong, "pods"));
        assert!(message.starts_with("etc/g.yaml:4:"), "{message}");
        assert!(message.contains(&format!("mean {meant}?")), "{message}");
    }
    for glob in ["/object/**/image", "/object/metadata/labels/app*"] {
        assert!(errors(with_view(glob, "pods")).contains("one whole step"));
    }
    for right in [
        "/*/metadata/labels/*",
        "/object/*/name",
        "/object/metadata/uid",
        "/object/metadata/ownerReferences/0/name",
        "/object/spec/containers/0/image",
        "/object/spec/labels/a/b",
        "/object/data/spec.yaml",
        "/object/specs",
        "/userInfo/extra/a.io~1b/*",
    ] {
        load(with_view(right, "pods")).unwrap();
    }
}

#[test]
fn a_view_that_looks_for_containers_where_a_routed_resource_has_none_is_refused() {
    let pod = "/object/spec/containers/*/image";
    let template = "/object/spec/template/spec/containers/*/image";
    let job = "/object/spec/jobTemplate/spec/template/spec/containers/*/image";
    for (only, resources, missing) in [
        (pod, "deployments", template),
        (pod, "pods, jobs", template),
        (template, "pods", pod),
        (template, "deployments, cronjobs", job),
    ] {
        let message = errors(with_view(only, resources));
        assert!(message.contains(&format!("add {missing}")), "{message}");
    }
    for (only, resources) in [
        (format!("{pod}, {template}"), "pods"),
        (format!("{pod}, {template}"), "pods, deployments, services"),
        (format!("{pod}, /object/spec/replicas"), "pods, deployments"),
        (pod.into(), "pods, deployments/scale"),
        ("/object/metadata".into(), "deployments"),
    ] {
        load(with_view(&only, resources)).unwrap();
    }
}

#[test]
fn doubtful_files_are_refused_by_cause() {
    let bomb: String = (1..12)
        .map(|level| {
            format!(
                "a{level}: &a{level} [{}]\n",
                format!("*a{},", level - 1).repeat(9)
            )
        })
        .collect();
    for (content, cause) in [
        (String::new(), "the file is empty"),
        ("# nothing\n".into(), "the file is empty"),
        ("backends: []\n".into(), "`routes` is required"),
        (
            format!("{CLEAN}---\n{CLEAN}"),
            "g.yaml:12:1: a second document",
        ),
        (
            format!("{CLEAN}routes: []\n"),
            "g.yaml:11:1: the key \"routes\" appears twice",
        ),
        ("kind: ConfigMap\n".into(), "a Kubernetes manifest"),
        (format!("a0: &a0 [x]\n{bomb}"), "aliases expand"),
        (
            format!("a: {}{}", "[".repeat(200), "]".repeat(200)),
            "nested more than",
        ),
    ] {
        let message = errors(&content);
        assert!(message.contains(cause), "{cause}: {message}");
    }
    let pasted = CLEAN.replace("name: images", "name:\u{A0}images");
    assert!(errors(pasted).contains("line 2 has a no-break space"));
    assert!(errors(b"a: b\n# caf\xe9\n").contains(":2:6: not valid UTF-8"));
}

#[test]
fn an_empty_ownership_or_cache_section_is_present() {
    let config = load("backends:\n- name: a\n  ownership:\n  cache:\nroutes: []").unwrap();
    assert!(config.backends[0].ownership.is_some());
    assert!(config.backends[0].cache.is_some());
}

#[test]
fn paths_are_relative_to_the_file() {
    let config = load(format!(
        "{CLEAN}server: {{tls: {{certFile: a, keyFile: /b}}}}"
    ))
    .unwrap();
    assert_eq!(config.server.tls.cert_file.unwrap(), Path::new("etc/a"));
    assert_eq!(config.server.tls.key_file.unwrap(), Path::new("/b"));
}

#[test]
fn a_password_in_a_url_is_refused_without_being_shown() {
    let message = errors(CLEAN.replace("http://", "http://me:hunter2@"));
    assert!(message.contains("password") && !message.contains("hunter2"));
}
