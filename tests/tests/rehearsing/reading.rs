//! `review` sends a manifest as kubectl and the API server would.

use std::collections::BTreeMap;

use admission_gateway_tests::{Backend, Cluster, Gateway, Reply, fixture};
use fastrand::Rng;
use serde_json::{Value, json};

use super::support::{Workdir, assert_has, route};

const DEFINITION: &str = "---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusters.zoo.example}
spec:
  group: zoo.example
  scope: Namespaced
  names: {kind: Cluster, plural: clusters}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
";
const WORDS: &str = "y n yes No YES yEs on Off oN true False tRUE null Null nULL 100.0 1e3 08 1E400 \
    0644 0o17 0O17 0x1F 0X_f -0x1f 0b101 -0b11 0b-1 1_000 _1 +1 -0 -0.0 .5 ._5 .5_5 5. 1.10 1e-7 1e21 \
    123456789.0 0.1e+3 12:30 1:20:30 2027-01-24 2027-01-24T12:00:00Z 9223372036854775807 \
    -9223372036854775809 1234567890123456789012 1.2345678901234567e18 inf NaN -inf .iNf 1e 0x 1.2.3 \
    100m é = a#b";
/// Keys that kubectl can't make text of, and values whose meaning depends on where they stand.
const VALUES: [&str; 10] = [
    "~",
    "9223372036854775808",
    "18446744073709551615",
    "!!str 1",
    "!!int '7'",
    "!!float 1",
    "!!binary aGk=",
    "!custom 1",
    "<<",
    r#""a\tb\u00e9\x41""#,
];

fn word(rng: &mut Rng) -> String {
    if rng.bool() {
        return rng
            .choice(Vec::from_iter(WORDS.split_whitespace()))
            .unwrap()
            .into();
    }
    let mut pick = |from: &str| rng.choice(from.as_bytes()).map(|&c| char::from(c)).unwrap();
    let mut word = String::from_iter([pick("0001789+-."), pick("0011789._exbo")]);
    for _ in 0..rng.usize(..4) {
        word.push(char::from(*rng.choice(b"00123789._eE-+").unwrap()));
    }
    word
}

fn value(rng: &mut Rng, depth: usize) -> String {
    match rng.usize(..if depth == 0 { 6 } else { 11 }) {
        0 => format!("'{}'", word(rng)),
        1 => rng.choice(VALUES).unwrap().into(),
        2..6 => word(rng),
        6 => format!("[{} , {} ]", value(rng, depth - 1), value(rng, depth - 1)),
        7 => "*shared ".into(),
        _ => format!("{{{} }}", entries(rng, depth - 1).join(" , ")),
    }
}

/// Of two spellings of one key kubectl takes either, so a map has at most one unusual key.
fn entries(rng: &mut Rng, depth: usize) -> Vec<String> {
    let usual = [
        "a",
        "a",
        "b",
        "labels",
        "annotations",
        "nodeSelector",
        "matchLabels",
    ];
    let mut keys: Vec<String> = (0..rng.usize(1..4))
        .map(|_| rng.choice(usual).unwrap().into())
        .collect();
    keys.extend(Some(word(rng)).filter(|key| !["null", "Null"].contains(&&**key)));
    let mut entries: Vec<_> = keys
        .iter()
        .map(|key| format!("{key}: {}", value(rng, depth)))
        .collect();
    let merges = ["<<: *shared ", "<<: [{a: first}, *shared ]", "'<<': 1"];
    entries.extend(rng.choice(merges).filter(|_| rng.bool()).map(String::from));
    rng.shuffle(&mut entries);
    entries
}

fn manifest(name: impl std::fmt::Display, spec: &str) -> String {
    format!(
        "---\napiVersion: zoo.example/v1\nkind: Cluster\nmetadata: {{name: c{name}}}\nspec:{spec}\n"
    )
}

fn config(backend: &Backend) -> Value {
    let rule = json!({"apiGroups": ["zoo.example"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["clusters"], "scope": "Namespaced"});
    json!({"backends": [backend.config("any")], "routes": [route("any", json!({"match": {"rules": [rule]}}))]})
}

/// The objects by name. Of the metadata that differs between runs, only the presence is kept.
fn received(backend: &Backend) -> BTreeMap<String, Value> {
    let calls = backend.take_calls();
    let objects = calls.iter().map(|call| {
        let mut object = call.object().clone();
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.remove("managedFields");
        for key in ["uid", "creationTimestamp"] {
            metadata[key] = metadata[key].is_string().into();
        }
        (call.request()["name"].to_string(), object)
    });
    objects.collect()
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn validators_get_what_they_get_through_kubectl_and_a_cluster() {
    let mut rng = Rng::with_seed(16);
    let block_scalars = [
        "|\n    a\n\n",
        ">-\n    a\n    b",
        "|+\n    1\n",
        "a\n    b # c",
        "",
    ];
    let manifests = Vec::from_iter((0..250).map(|number| {
        let entries = entries(&mut rng, 3).join("\n  ");
        let text = rng.choice(block_scalars).unwrap();
        let shared = "shared: &shared {a: merged, c: 010}";
        manifest(
            number,
            &format!("\n  {shared}\n  {entries}\n  text: {text}"),
        )
    }));
    let backend = Backend::http(|_| Reply::allow()).await;
    let (cluster, gateway) = tokio::join!(Cluster::start(), Gateway::start(config(&backend)));
    cluster.apply(DEFINITION).await;
    let established = [
        "wait",
        "--for=condition=Established",
        "crd/clusters.zoo.example",
    ];
    cluster.kubectl(established).run().await.success();
    cluster.register(&gateway).await;

    let create = cluster.kubectl(["create", "--dry-run=server", "--validate=false", "-f", "-"]);
    create.stdin(manifests.concat()).run().await.success();
    let through_kubectl = received(&backend);
    let workdir = Workdir::new(config(&backend)).with("all.yaml", manifests.concat());
    workdir.command("review all.yaml").run().await.success();
    let through_review = received(&backend);
    for (number, manifest) in manifests.iter().enumerate() {
        let name = format!("\"c{number}\"");
        assert_eq!(through_review[&name], through_kubectl[&name], "{manifest}");
    }
}

#[tokio::test]
async fn what_update_writes_is_read_back_as_the_same_object() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let mut rng = Rng::with_seed(16);
    let words = (0..2000)
        .map(|_| word(&mut rng))
        .chain(["<<".into(), "a\n".into()]);
    let spec = Value::from_iter(words.map(|word| (word.clone(), word)));
    let cases = "cases: [{name: a, object: a.yaml, expect: {verdict: allowed, patched: b.yaml}}]";
    let workdir = Workdir::new(config(&backend)).with("a.test.yaml", cases);
    let workdir = workdir.with("a.yaml", manifest(0, &format!(" {spec}")));
    workdir.command("test . --update").run().await.success();
    workdir.command("test .").run().await.success();
}

#[tokio::test]
async fn values_keys_and_scope_are_those_of_kubectl() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let workdir = Workdir::new(config(&backend));
    let values = json!({"annotations": {"enabled": true}, "nodeSelector": {"maxItems": 8}});
    for (spec, sent, note) in [
        (
            "{annotations: {enabled: true}, nodeSelector: {maxItems: 8}}",
            values,
            "namespaced",
        ),
        (
            "{a: 100.0, b: 1e3, c: 08, d: 1E400, on: 1}",
            json!({"a": 100, "b": 1000, "c": 8, "d": "1E400", "true": 1}),
            "namespaced",
        ),
        (
            "{app: a, app: b}",
            json!({"app": "b"}),
            "5:16: the key \"app\" appears twice",
        ),
    ] {
        let review = workdir
            .command("review")
            .stdin(manifest(0, &format!(" {spec}")));
        assert_has(&review.run().await.stderr, &[note]);
        let calls = backend.take_calls();
        assert_eq!(calls[0].object()["spec"], sent);
        assert_eq!(calls[0].request()["namespace"], "default");
    }
    for (manifest, cause) in [
        (
            manifest("0, labels: {a: no}", ""),
            "`metadata.labels.a` must be text",
        ),
        (manifest(0, " .inf"), "JSON has no number .inf"),
        (manifest(0, " {{ .Values.spec }}"), "render the template"),
        (manifest(0, " &a [*a]"), "inside its own anchor"),
    ] {
        let output = workdir.command("review").stdin(manifest).run().await;
        assert_has(&output.stderr, &[cause]);
        assert_eq!(output.status, 2);
    }
}

#[tokio::test]
async fn only_validators_see_what_the_api_server_sets() {
    let mutator = Backend::http(|_| Reply::allow()).await;
    let validator = Backend::http(|_| Reply::allow()).await;
    let is_new = "timestamp(object.metadata.creationTimestamp) > timestamp('2027-01-01T00:00:00Z')";
    let condition = json!({"matchConditions": [{"name": "is-new", "expression": is_new}]});
    let workdir = Workdir::new(json!({
        "backends": [mutator.config_with("first", json!({"mutating": true})), validator.config("then")],
        "routes": [route("first", json!({})), route("then", json!({"match": condition}))],
    }));
    let pod = "{apiVersion: v1, kind: Pod, metadata: {generateName: web-}}";
    for now in ["2026-12-31", "2027-01-02T00:00:00+01:00"] {
        let review = workdir.command(&format!("review --now {now}"));
        review.stdin(pod).run().await.success();
    }
    let unnamed = json!({"generateName": "web-", "namespace": "default"});
    assert_eq!(mutator.calls()[0].object()["metadata"], unnamed);
    assert_eq!(validator.count(), 1);
    assert_eq!(validator.calls()[0].request()["name"], "web-xxxxx");
}

#[tokio::test]
async fn a_bare_request_is_reviewed_like_its_admission_review() {
    let backend = Backend::http(|_| Reply::allow()).await;
    let config = json!({"backends": [backend.config("any")], "routes": [route("any", json!({}))]});
    let (workdir, review) = (Workdir::new(config), fixture("pod-exec"));
    for input in [&review, &review["request"]] {
        let command = workdir.command("review").stdin(input.to_string());
        command.run().await.success();
    }
    let calls = backend.calls();
    assert_eq!(calls[0].json(), calls[1].json());
}
