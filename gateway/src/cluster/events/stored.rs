//! An Event about a stored object, for a command that has no queues.

use admission_gateway_backends::ownership::{Marks, ObjectId};
use admission_gateway_config::Events;
use kube::Client;
use serde::Deserialize;
use serde_json::Value;

use super::notice::{Notice, Reason};
use super::{owners, publish, trust};

/// Warns the GitOps owner that the object's marks name, and returns whether its inventory lists the
/// object. Nobody is told otherwise.
pub(crate) async fn tell_owner(
    client: &Client,
    settings: &Events,
    object: &Value,
    text: &str,
) -> anyhow::Result<bool> {
    let field = |pointer| (object.pointer(pointer).and_then(Value::as_str)).unwrap_or_default();
    let (group, _) = field("/apiVersion").split_once('/').unwrap_or_default();
    let id = ObjectId {
        group: group.into(),
        kind: field("/kind").into(),
        namespace: field("/metadata/namespace").into(),
        name: field("/metadata/name").into(),
    };
    let claims = trust::marked(settings, &Marks::deserialize(&object["metadata"])?, &id);
    let Some((claim, owner)) = owners::confirm_any(client, claims, &id).await? else {
        return Ok(false);
    };
    let notice = Notice::new(claim, id, Reason::Warning, text);
    publish::write(client, &owner, &notice, 1).await?;
    Ok(true)
}
