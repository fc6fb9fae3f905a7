//! A reviewed write, turned back into a request.

use admission_gateway_backends::ownership::ObjectId;
use admission_gateway_backends::{Resource, Review, json};
use kube::Client;
use serde_json::{Map, Value};

use crate::cluster::events::api::{self, ApiError, ApiResponse, Verb};

/// What the API server adds, and refuses or takes as a precondition if it is sent back.
const ASSIGNED: [&str; 5] = [
    "uid",
    "resourceVersion",
    "creationTimestamp",
    "generation",
    "managedFields",
];

/// Holds copies, so that the review's bytes stop counting as in flight.
pub(super) struct DryRunWrite {
    pub(super) object: ObjectId,
    pub(super) requester: String,
    resource: Resource,
    new: Vec<u8>,
    /// Absent for a create.
    old: Option<Vec<u8>>,
}

impl DryRunWrite {
    pub(super) fn of(review: &Review) -> Self {
        Self {
            object: ObjectId::of(review),
            requester: review.user.username.clone(),
            resource: review.resource.clone(),
            new: review.object().unwrap_or_default().to_vec(),
            old: review.old_object().map(|old| old.to_vec()),
        }
    }

    pub(super) fn key(&self) -> blake3::Hash {
        blake3::hash(&self.new)
    }

    pub(super) fn size(&self) -> usize {
        self.new.len() + self.old.as_ref().map_or(0, Vec::len) + self.object.name.len()
    }

    pub(super) async fn send(&self, client: &Client) -> Result<ApiResponse, ApiError> {
        let Resource {
            group,
            version,
            resource,
        } = &self.resource;
        let api_version = format!("{group}/{version}");
        let path = |name| {
            let api_version = api_version.trim_start_matches('/');
            let path = api::path(api_version, &self.object.namespace, resource, name);
            path + "?dryRun=All&fieldManager=admission-gateway-probe"
        };
        let mut new = as_written(&self.new)?;
        match &self.old {
            // Unlike the whole object, the change applies whether or not it has been stored yet.
            Some(old) => {
                let change = merge_patch(&as_written(old)?, &new);
                api::send(client, Verb::MergePatch(&change), &path(&self.object.name)).await
            }
            None => {
                match (group.as_str(), resource.as_str()) {
                    ("batch", "jobs") => forget_generated_selector(&mut new),
                    ("", "services") => forget_allocations(&mut new),
                    _ => {}
                }
                api::send(client, Verb::Create(&new), &path("")).await
            }
        }
    }
}

fn as_written(object: &[u8]) -> Result<Value, ApiError> {
    let mut object = json::parse(object)
        .map_err(|error| ApiError::Unusable(format!("the object can't be repeated: {error}")))?;
    remove(&mut object, "", &["status"]);
    remove(&mut object, "/metadata", &ASSIGNED);
    Ok(object)
}

/// A Job's selector holds its uid, and with another uid it fails validation before any warning.
fn forget_generated_selector(job: &mut Value) {
    if job["spec"]["manualSelector"] != true {
        let labels = ["controller-uid", "batch.kubernetes.io/controller-uid"];
        remove(job, "/spec", &["selector"]);
        remove(job, "/spec/template/metadata/labels", &labels);
    }
}

/// The Service itself holds its addresses and ports by now, so asking for them again would fail.
fn forget_allocations(service: &mut Value) {
    if service["spec"]["clusterIP"] != "None" {
        remove(service, "/spec", &["clusterIP", "clusterIPs"]);
    }
    remove(service, "/spec", &["healthCheckNodePort"]);
    let ports = service.pointer_mut("/spec/ports");
    for port in ports.and_then(Value::as_array_mut).into_iter().flatten() {
        remove(port, "", &["nodePort"]);
    }
}

fn remove(object: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(Value::Object(members)) = object.pointer_mut(pointer) {
        members.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

/// The JSON merge patch from `old` to `new`.
fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return new.clone();
    };
    let gone = old.keys().filter(|key| !new.contains_key(*key));
    let mut patch: Map<_, _> = gone.map(|key| (key.clone(), Value::Null)).collect();
    for (key, value) in new {
        let before = old.get(key).unwrap_or(&Value::Null);
        if before != value {
            patch.insert(key.clone(), merge_patch(before, value));
        }
    }
    patch.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(random: &mut fastrand::Rng, depth: u8) -> Value {
        let members = (0..random.u8(..4)).map(|_| {
            let value = match random.u8(..3) {
                0 if depth > 0 => object(random, depth - 1),
                1 => vec![random.u8(..2)].into(),
                _ => random.u8(..2).into(),
            };
            (random.char('a'..='c').to_string(), value)
        });
        members.collect::<Map<_, _>>().into()
    }

    #[test]
    fn the_change_gives_the_new_object_before_and_after_the_write_is_stored() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (old, new) = (object(&mut random, 3), object(&mut random, 3));
            let change = merge_patch(&old, &new);
            for mut stored in [old, new.clone()] {
                json_patch::merge(&mut stored, &change);
                assert_eq!(stored, new);
            }
        }
    }
}
