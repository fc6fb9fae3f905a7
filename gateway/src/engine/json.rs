//! Edits JSON whose shape a tenant chose. What has the wrong type is replaced, where indexing would panic.

use serde_json::{Map, Value};

/// The value at this path of keys, made on the way if need be.
pub(crate) fn at<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(value, |value, key| {
        if !value.is_object() {
            *value = Map::new().into();
        }
        &mut value[*key]
    })
}

pub(crate) fn set(value: &mut Value, path: &[&str], to: impl Into<Value>) {
    *at(value, path) = to.into();
}

pub(crate) fn set_metadata(object: &mut Value, key: &str, to: impl Into<Value>) {
    set(object, &["metadata", key], to);
}

pub(crate) fn set_default(value: &mut Value, key: &str, to: impl Into<Value>) {
    let place = at(value, &[key]);
    if place.is_null() {
        *place = to.into();
    }
}

/// The items of a list, or none.
pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

/// The objects in the list under this key.
pub(crate) fn items_mut<'a>(
    value: &'a mut Value,
    key: &str,
) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    let list = value.get_mut(key).and_then(Value::as_array_mut);
    list.into_iter().flatten().filter(|item| item.is_object())
}

/// Adds to the list under this key, unless it has an item that `is_same`.
pub(crate) fn add_unless(
    value: &mut Value,
    key: &str,
    item: Value,
    is_same: impl Fn(&Value) -> bool,
) {
    match at(value, &[key]) {
        Value::Array(list) if list.iter().any(is_same) => {}
        Value::Array(list) => list.push(item),
        other => *other = vec![item].into(),
    }
}

pub(crate) fn remove(value: &mut Value, key: &str) -> Option<Value> {
    value.as_object_mut()?.remove(key)
}

/// Text, or nothing.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The members of a map that are text, as labels are.
pub(crate) fn labels(map: &Value) -> admission_gateway_backends::Labels {
    members(map)
        .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into())))
        .collect()
}

/// The keys and values of a map, or none.
pub(crate) fn members(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}
