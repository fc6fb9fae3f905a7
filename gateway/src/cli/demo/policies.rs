//! The demo's policies, each a function of a Pod.

use serde_json::{Value, json};

/// Why a Pod is refused, if it is.
pub(super) type Objection = Option<String>;

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    let lists = ["initContainers", "containers", "ephemeralContainers"]
        .map(|key| pod["spec"][key].as_array());
    lists.into_iter().flatten().flatten()
}

fn name(container: &Value) -> &str {
    container["name"].as_str().unwrap_or_default()
}

pub(super) fn images(pod: &Value) -> Objection {
    let is_pinned = |image: &str| {
        // A registry's port is not a tag.
        let last = image.rsplit('/').next().unwrap_or(image);
        last.contains('@') || last.split_once(':').is_some_and(|(_, tag)| tag != "latest")
    };
    let mut images = containers(pod).filter_map(|container| container["image"].as_str());
    let image = images.find(|image| !is_pinned(image))?;
    Some(format!("{image} is not pinned to a version"))
}

pub(super) fn security(pod: &Value) -> Objection {
    let container = containers(pod).find(|c| c["securityContext"]["privileged"] == true)?;
    Some(format!("container {} is privileged", name(container)))
}

pub(super) fn limits(pod: &Value) -> Objection {
    let container = containers(pod).find(|c| c["resources"]["limits"]["memory"].is_null())?;
    Some(format!("container {} has no memory limit", name(container)))
}

pub(super) fn owners(pod: &Value) -> Objection {
    let unowned = pod.is_object() && pod["metadata"]["labels"]["team"].is_null();
    unowned.then(|| "the label team is missing".into())
}

/// A Pod gets an API token only if it asks for one.
pub(super) fn defaults(pod: &Value) -> Option<Value> {
    let spec = pod["spec"].as_object()?;
    (!spec.contains_key("automountServiceAccountToken")).then(
        || json!([{"op": "add", "path": "/spec/automountServiceAccountToken", "value": false}]),
    )
}
