//! What the gateway knows of Kubernetes' types, against the schemas that an API server publishes.

use std::collections::BTreeMap;

use admission_gateway_tests::Cluster;
use serde_json::{Map, Value};

const PATH: &str = "config/src/builtin/types.txt";

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn the_known_fields_are_the_published_ones() {
    let cluster = Cluster::start().await;
    let api = cluster.api();
    let mut schemas = Map::new();
    let index = api.get("/openapi/v3").await.success();
    for path in index["paths"].as_object().unwrap().keys() {
        // Custom resources of an earlier test may linger, and their names tell them apart below.
        let document = api.get(&format!("/openapi/v3/{path}")).await;
        if document.status == 200 {
            let own = document.json()["components"]["schemas"].take();
            schemas.extend(own.as_object().cloned().unwrap_or_default());
        }
    }
    let is_kind = |schema: &Value| {
        let metadata = reference(&schema["properties"]["metadata"]);
        schema.get("x-kubernetes-group-version-kind").is_some()
            && metadata.is_some_and(|name| name.ends_with(".ObjectMeta"))
    };
    let kinds = schemas.iter().filter(|(name, schema)| {
        let packages = ["api.", "apiextensions-apiserver.", "kube-aggregator."];
        packages
            .iter()
            .any(|one| name.starts_with(&format!("io.k8s.{one}")))
            && is_kind(schema)
    });
    let (mut waiting, mut lines) = (
        Vec::from_iter(kinds.map(|(name, _)| &**name)),
        BTreeMap::new(),
    );
    while let Some(name) = waiting.pop() {
        lines.entry(short(name)).or_insert_with(|| {
            let fields = schemas[name]["properties"].as_object().unwrap().iter();
            let fields = fields.map(|(field, schema)| {
                format!(" {field}:{}", type_of(schema, &schemas, &mut waiting))
            });
            String::from_iter(fields)
        });
    }
    let version = api.get("/version").await.success();
    let mut text = format!(
        "# From the OpenAPI schemas of Kubernetes 1.{}, which are under Apache-2.0.\n",
        version["minor"].as_str().unwrap()
    );
    text.extend(
        lines
            .iter()
            .map(|(name, fields)| format!("{name}{fields}\n")),
    );
    super::assert_current(PATH, &text);
}

fn reference(schema: &Value) -> Option<&str> {
    let own = schema.pointer("/allOf/0").unwrap_or(schema);
    own["$ref"].as_str()?.rsplit('/').next()
}

/// As in `core.v1.Pod`.
fn short(name: &str) -> String {
    let parts = Vec::from_iter(name.split('.'));
    parts[parts.len() - 3..].join(".")
}

/// Adds the objects that it names to `waiting`.
fn type_of<'a>(
    schema: &'a Value,
    all: &'a Map<String, Value>,
    waiting: &mut Vec<&'a str>,
) -> String {
    if let Some(name) = reference(schema) {
        let named = &all[name];
        if named.get("properties").is_some() {
            waiting.push(name);
            return short(name);
        }
        let is_scalar = named["type"] == "string" || named.get("oneOf").is_some();
        return if is_scalar {
            name.rsplit('.').next().unwrap()
        } else {
            "?"
        }
        .into();
    }
    match (schema["type"].as_str(), schema.get("additionalProperties")) {
        (Some("array"), _) => format!("[{}", type_of(&schema["items"], all, waiting)),
        (Some("object"), Some(values)) => format!("{{{}", type_of(values, all, waiting)),
        (Some("object") | None, _) => "?".into(),
        (Some(scalar), _) => scalar.into(),
    }
}
