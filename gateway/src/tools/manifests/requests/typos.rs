//! Refuses typos that would make every route miss a request, which would then count as allowed.

use admission_gateway_backends::Resource;
use admission_gateway_config::{View, builtin, did_you_mean};
use serde_json::Value;

use crate::engine::json::text;
use crate::tools::manifests::kinds::is_plain;

const RESOURCE: [&str; 3] = ["group", "version", "resource"];
const METADATA: [&str; 6] = [
    "name",
    "generateName",
    "namespace",
    "labels",
    "annotations",
    "generation",
];

pub(super) fn check_manifest(object: &Value) -> Result<(), String> {
    check_keys(object, "", &["metadata"])?;
    check_metadata(&object["metadata"], "metadata")?;
    let names = ["name", "generateName"].map(|key| text(&object["metadata"][key]));
    if names == ["", ""] {
        return Err("`metadata.name` is missing".into());
    }
    Ok(())
}

pub(super) fn check_request(request: &Value) -> Result<(), String> {
    if !request.is_object() {
        return Err("an AdmissionReview needs a `request`".into());
    }
    let fields = [&View::ALWAYS_SENT[..], &View::OPTIONAL].concat();
    let (user, resource) = (&request["userInfo"], &request["resource"]);
    check_keys(request, "request.", &fields)?;
    check_keys(user, "request.userInfo.", &["username", "groups"])?;
    check_keys(resource, "request.resource.", &RESOURCE)?;
    for key in ["object", "oldObject"] {
        let place = format!("request.{key}.metadata");
        check_metadata(&request[key]["metadata"], &place)?;
    }
    check_name(&request["subResource"], "request.subResource")?;
    check_name(&request["namespace"], "request.namespace")
}

/// A policy that is sent what no API server sends would be blamed for its answer.
pub(super) fn check_objects(operation: &str, has_new_and_old: [bool; 2]) -> Result<(), String> {
    let cause = match (operation, has_new_and_old) {
        ("CREATE", [false, _] | [_, true]) => "a CREATE has an `object`, and no `oldObject`",
        ("UPDATE", [false, _] | [_, false]) => "an UPDATE needs `object` and `oldObject`",
        ("DELETE", [true, _] | [_, false]) => "a DELETE has an `oldObject`, and no `object`",
        _ => return Ok(()),
    };
    Err(cause.into())
}

pub(super) fn check_resource(written: &Resource) -> Result<(), String> {
    let (group, version, resource) = (&written.group, &written.version, &written.resource);
    for (key, name) in RESOURCE.into_iter().zip([group, version, resource]) {
        check_name(&name.as_str().into(), &format!("request.resource.{key}"))?;
    }
    let known = || builtin::all().iter();
    let is_custom = group.contains('.') && !builtin::is_group(group);
    if is_custom || known().any(|known| known.group == group && known.name == resource) {
        return Ok(());
    }
    let meant = did_you_mean(resource, known().map(|known| known.name));
    match known().find(|known| Some(known.name) == meant) {
        Some(meant) => Err(format!(
            "there is no resource {resource:?} in the group {group:?}; did you mean {} in {:?}?",
            meant.name, meant.group
        )),
        None => Ok(()),
    }
}

fn check_metadata(metadata: &Value, place: &str) -> Result<(), String> {
    check_keys(metadata, &format!("{place}."), &METADATA)?;
    if !(metadata["name"].is_null() || metadata["name"].is_string()) {
        return Err(format!("`{place}.name` must be text; quote it"));
    }
    let is_text = |value: &Value| value.is_string() || value.is_null();
    for key in ["labels", "annotations"] {
        let map = &metadata[key];
        if !map.is_null() && !map.is_object() {
            return Err(format!("`{place}.{key}` must be a map of text"));
        }
        let mut members = map.as_object().into_iter().flatten();
        if let Some((name, _)) = members.find(|(_, value)| !is_text(value)) {
            return Err(format!("`{place}.{key}.{name}` must be text; quote it"));
        }
    }
    check_name(&metadata["namespace"], &format!("{place}.namespace"))
}

fn check_name(name: &Value, place: &str) -> Result<(), String> {
    match name {
        Value::Null => Ok(()),
        Value::String(name) if is_plain(name) => Ok(()),
        Value::String(name) => Err(format!(
            "`{place}` is {name:?}, but may hold only lower-case letters, digits and dashes"
        )),
        _ => Err(format!("`{place}` must be text; quote it")),
    }
}

/// Unknown keys are fine, unless they are nearly a known one that is absent.
fn check_keys(map: &Value, place: &str, known: &[&str]) -> Result<(), String> {
    let keys = map.as_object().into_iter().flat_map(|map| map.keys());
    for key in keys.filter(|key| !known.contains(&key.as_str())) {
        let absent = known.iter().copied().filter(|key| map.get(key).is_none());
        if let Some(meant) = did_you_mean(key.trim(), absent) {
            return Err(format!(
                "unknown field `{place}{key}`; did you mean `{meant}`?"
            ));
        }
    }
    Ok(())
}
