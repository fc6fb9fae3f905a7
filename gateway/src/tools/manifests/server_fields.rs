//! The metadata that the API server sets after the mutators and before the validators.

use admission_gateway_backends::{Review, json};
use admission_gateway_config::builtin;
use jiff::Timestamp;
use serde_json::Value;

use super::kinds::{kind_of, text};
use super::requests::{fill, new_uid};

/// Stands for the five random characters after a `generateName`, so that results are repeatable.
const NAME_SUFFIX: &str = "x7k2p";
/// The API server cuts a `generateName` so that the whole name fits a DNS label.
const MAX_PREFIX: usize = 58;

/// The review of a manifest as validators get it.
pub(crate) fn for_validators(review: &Review, now: Timestamp) -> anyhow::Result<Review> {
    let mut body = json::parse(review.body())?;
    let request = &mut body["request"];
    let old = request["oldObject"].clone();
    let object = &mut request["object"];
    if object["metadata"].is_object() {
        if old.is_null() {
            create(object, now);
        } else {
            update(object, &old);
        }
        request["name"] = object["metadata"]["name"].clone();
    }
    Ok(Review::parse(body.to_string().into())?)
}

/// Gives an old object what every stored object has, unless it has it already.
pub(super) fn mark_stored(object: &mut Value, now: Timestamp) {
    let generation = has_generation(object).then_some(1);
    let metadata = &mut object["metadata"];
    fill(metadata, "uid", new_uid());
    fill(metadata, "creationTimestamp", format!("{now:.0}"));
    fill(metadata, "resourceVersion", "1");
    if let Some(generation) = generation {
        fill(metadata, "generation", generation);
    }
}

fn create(object: &mut Value, now: Timestamp) {
    if has_generation(object) {
        object["metadata"]["generation"] = 1.into();
    }
    let metadata = &mut object["metadata"];
    let prefix = text(&metadata["generateName"]).chars().take(MAX_PREFIX);
    let generated = prefix.collect::<String>() + NAME_SUFFIX;
    fill(metadata, "name", generated);
    metadata["uid"] = new_uid().into();
    metadata["creationTimestamp"] = format!("{now:.0}").into();
}

fn update(object: &mut Value, old: &Value) {
    let is_changed = object["spec"] != old["spec"];
    let (metadata, old) = (&mut object["metadata"], &old["metadata"]);
    for key in ["uid", "creationTimestamp", "resourceVersion"] {
        metadata[key] = old[key].clone();
    }
    if let Some(generation) = old["generation"].as_i64() {
        metadata["generation"] = generation.saturating_add(is_changed.into()).into();
    }
}

/// Custom resources count their generations, and so do most built-in kinds that have a `spec`.
fn has_generation(object: &Value) -> bool {
    kind_of(object).is_ok_and(|kind| match kind.group.as_str() {
        "" => ["Pod", "PodTemplate", "ReplicationController"].contains(&&*kind.kind),
        group => !builtin::is_group(group) || object["spec"].is_object(),
    })
}
