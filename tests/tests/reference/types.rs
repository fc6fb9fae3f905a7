//! What the gateway knows of Kubernetes' types, against what an API server publishes and sends.

mod encoding;

use std::collections::BTreeMap;

use admission_gateway_tests::Cluster;
use serde_json::{Map, Value};

const PATH: &str = "config/src/builtin/types.txt";

/// The names and types of each type's fields.
type Types = BTreeMap<String, Vec<(String, String)>>;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn the_known_fields_are_the_api_servers() {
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
    let mut waiting = Vec::from_iter(kinds.map(|(name, _)| &**name));
    let mut types = Types::new();
    while let Some(name) = waiting.pop() {
        types.entry(short(name)).or_insert_with(|| {
            let fields = schemas[name]["properties"].as_object().unwrap().iter();
            let typed = |(field, schema): (&String, _)| {
                (field.clone(), type_of(schema, &schemas, &mut waiting))
            };
            fields.map(typed).collect()
        });
    }
    let version = api.get("/version").await.success();
    let mut text = format!(
        "# From Kubernetes 1.{}: its OpenAPI schemas, which are under Apache-2.0, and what it sends a webhook.\n",
        version["minor"].as_str().unwrap()
    );
    let marks = encoding::observe(&cluster, &types).await;
    for (name, fields) in &types {
        text += name;
        for (index, (field, of)) in fields.iter().enumerate() {
            // What no webhook is ever sent stays as it was written.
            let mark = marks.get(name).map_or("*", |marks| &marks[index]);
            text += &format!(" {field}:{of}{mark}");
        }
        text += "\n";
    }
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
        (Some(_), _) if schema["format"] == "byte" => "bytes".into(),
        (Some(scalar), _) => scalar.into(),
    }
}
