//! Lays a manifest over the stored object, as applying it does.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::engine::json::{items, members, set_metadata};

/// What the server keeps for every object, whatever the manifest says.
pub(super) const SERVER_METADATA: [&str; 7] = [
    "uid",
    "creationTimestamp",
    "resourceVersion",
    "generation",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
];

/// Adds to the manifest what others have set in the stored object. The manager that owns the most of
/// the manifest's fields is taken for the one that applies it. With no managers, the manifest replaces all.
pub(super) fn apply(manifest: &mut Value, stored: &Value) {
    let managers = items(&stored["metadata"]["managedFields"]);
    let managers = managers.filter(|manager| manager["subresource"].is_null());
    let mut others = Vec::from_iter(managers.map(|manager| &manager["fieldsV1"]));
    others.sort_by_cached_key(|fields| overlap(manifest, fields));
    if let Some(own) = others.pop() {
        keep_others(manifest, stored, &Owners { own, others });
    }
    for key in SERVER_METADATA {
        set_metadata(manifest, key, stored["metadata"][key].clone());
    }
}

fn overlap(written: &Value, own: &Value) -> usize {
    let owned =
        members(written).filter_map(|(key, value)| Some((value, own.get(format!("f:{key}"))?)));
    owned.map(|(value, own)| 1 + overlap(value, own)).sum()
}

/// One value's part of each manager's `fieldsV1`.
struct Owners<'a> {
    own: &'a Value,
    others: Vec<&'a Value>,
}

impl Owners<'_> {
    fn of(&self, key: &str) -> Self {
        let others = self.others.iter().filter_map(|fields| fields.get(key));
        Self {
            own: &self.own[key],
            others: others.collect(),
        }
    }
}

fn keep_others(written: &mut Value, stored: &Value, owners: &Owners) {
    // A value with no parts listed is owned whole.
    if owners.own.as_object().is_some_and(Map::is_empty) {
        return;
    }
    match (written, stored) {
        (Value::Object(written), Value::Object(stored)) => {
            for (key, value) in stored {
                let owners = owners.of(&format!("f:{key}"));
                match written.get_mut(key).filter(|member| !member.is_null()) {
                    // An empty map says nothing that could keep what the applier had there.
                    Some(member)
                        if *member == json!({})
                            && owners.others.is_empty()
                            && members(owners.own).next().is_some() =>
                    {
                        written.remove(key);
                    }
                    Some(member) => keep_others(member, value, &owners),
                    None => {
                        written.extend(remainder(value, &owners).map(|rest| (key.clone(), rest)))
                    }
                }
            }
        }
        (Value::Array(written), Value::Array(stored)) => keep_others_items(written, stored, owners),
        _ => {}
    }
}

/// What is left of a value that the manifest does not have.
fn remainder(stored: &Value, owners: &Owners) -> Option<Value> {
    let mut rest = match stored {
        _ if owners.own.is_null() => return Some(stored.clone()),
        _ if owners.others.is_empty() => return None,
        Value::Object(_) => Value::Object(Map::new()),
        Value::Array(_) => Value::Array(Vec::new()),
        _ => return Some(stored.clone()),
    };
    keep_others(&mut rest, stored, owners);
    Some(rest)
}

/// Items are told apart by the fields that `k:{...}` names, or by their values after `v:`.
fn keep_others_items(written: &mut Vec<Value>, stored: &[Value], owners: &Owners) {
    let listed = owners
        .others
        .iter()
        .chain([&owners.own])
        .flat_map(|fields| members(fields));
    let listed = listed.filter_map(|(key, _)| Some((key.get(2..)?.parse::<Value>().ok()?, key)));
    let listed = HashMap::<_, _>::from_iter(listed);
    let Some(model) = listed.keys().next() else {
        return;
    };
    let key_of = |item: &Value| match model {
        Value::Object(names) => Value::from_iter(names.keys().map(|name| {
            // A port's protocol is part of its key before it gets its default.
            let absent = Value::from((name == "protocol").then_some("TCP"));
            (name.clone(), item.get(name).cloned().unwrap_or(absent))
        })),
        _ => item.clone(),
    };
    let positions = HashMap::<_, _>::from_iter(written.iter().map(key_of).zip(0..));
    for item in stored {
        let key = key_of(item);
        let owners = owners.of(listed.get(&key).map_or("", |key| key));
        match positions.get(&key) {
            Some(&at) => keep_others(&mut written[at], item, &owners),
            None => written.extend(owners.own.is_null().then(|| item.clone())),
        }
    }
}
