//! What the API server makes of a custom resource, by the schema in its CustomResourceDefinition.

use serde_json::Value;

/// What every object has, whatever its schema says.
const ENVELOPE: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// Drops the fields that the schema does not know and the nulls that it does not allow, and adds
/// its defaults. Returns the places of the unknown fields.
pub fn conform(object: &mut Value, schema: &Value) -> Vec<String> {
    let mut unknown = Vec::new();
    if schema.is_object() {
        walk(object, schema, true, false, &mut unknown);
    }
    unknown.iter_mut().for_each(|place| _ = place.remove(0));
    unknown
}

/// The items of a list inherit whether it is open to unknown fields.
fn walk(
    value: &mut Value,
    schema: &Value,
    is_root: bool,
    is_open: bool,
    unknown: &mut Vec<String>,
) {
    let is_open = is_open || schema["x-kubernetes-preserve-unknown-fields"] == true;
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let before = unknown.len();
                replace_null(item, &schema["items"]);
                walk(item, &schema["items"], false, is_open, unknown);
                (unknown[before..].iter_mut())
                    .for_each(|place| *place = format!("[{index}]{place}"));
            }
        }
        Value::Object(members) => {
            let is_whole = is_root || schema["x-kubernetes-embedded-resource"] == true;
            for (key, property) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = property.get("default") {
                    members.entry(key).or_insert_with(|| default.clone());
                }
            }
            members.retain(|key, member| {
                if is_whole && ENVELOPE.contains(&&**key) {
                    return true;
                }
                let named = schema["properties"].get(key);
                let Some(own) = named.or(schema.get("additionalProperties")) else {
                    unknown.extend((!is_open).then(|| format!(".{key}")));
                    return is_open;
                };
                let before = unknown.len();
                replace_null(member, own);
                walk(member, own, false, false, unknown);
                (unknown[before..].iter_mut()).for_each(|place| *place = format!(".{key}{place}"));
                !member.is_null() || own["nullable"] == true || !own.is_object()
            });
        }
        _ => {}
    }
}

fn replace_null(value: &mut Value, schema: &Value) {
    if value.is_null() && schema["nullable"] != true {
        value.clone_from(&schema["default"]);
    }
}
