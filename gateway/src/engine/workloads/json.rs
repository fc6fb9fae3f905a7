//! Edits JSON whose shape a tenant chose. What has the wrong type is replaced, where indexing would panic.

use serde_json::{Map, Value};

const MAX_CONTAINERS: usize = 256;

/// The value at this path of keys, made on the way if need be.
pub(super) fn at<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(value, |value, key| {
        if !value.is_object() {
            *value = Map::new().into();
        }
        &mut value[*key]
    })
}

pub(super) fn set(value: &mut Value, path: &[&str], to: impl Into<Value>) {
    *at(value, path) = to.into();
}

pub(super) fn set_metadata(object: &mut Value, key: &str, to: impl Into<Value>) {
    set(object, &["metadata", key], to);
}

pub(super) fn set_default(value: &mut Value, key: &str, to: impl Into<Value>) {
    let place = at(value, &[key]);
    if place.is_null() {
        *place = to.into();
    }
}

/// The items of a list, or none.
pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

/// The objects in the list under this key.
pub(super) fn items_mut<'a>(
    value: &'a mut Value,
    key: &str,
) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    let list = value.get_mut(key).and_then(Value::as_array_mut);
    list.into_iter().flatten().filter(|item| item.is_object())
}

/// Adds to the list under this key, unless it has an item that `is_same`.
pub(super) fn add_unless(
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

/// The init containers and the containers of a Pod's spec. Each grows far beyond the memory that
/// was reserved for it, so only so many are completed.
pub(super) fn containers(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let lists = spec.as_object_mut().into_iter().flatten();
    let lists = lists.filter(|(key, _)| ["containers", "initContainers"].contains(&key.as_str()));
    let lists = lists.filter_map(|(_, list)| list.as_array_mut());
    lists.flatten().take(MAX_CONTAINERS)
}
