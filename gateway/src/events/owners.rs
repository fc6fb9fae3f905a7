//! Finding an owner in the cluster, and an object in its inventory.

use admission_gateway_backends::ownership::{ObjectId, Tool};
use http::StatusCode;
use serde::Serialize;
use serde_json::Value;

use super::api::{self, ApiError, Verb};
use super::trust::Claim;
use crate::cluster::Cluster;

/// An owner that exists. Without the uid, `kubectl describe` would not show its Events.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Reference {
    api_version: &'static str,
    kind: &'static str,
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) uid: String,
}

/// `None` if there is no such owner, or if it had to list the object and does not.
pub(super) async fn confirm(
    cluster: &Cluster,
    claim: &Claim,
    object: &ObjectId,
) -> Result<Option<Reference>, ApiError> {
    let owner = &claim.owner;
    let (api_version, resource) = match owner.tool {
        Tool::FluxKustomize => ("kustomize.toolkit.fluxcd.io/v1", "kustomizations"),
        Tool::FluxHelm => ("helm.toolkit.fluxcd.io/v2", "helmreleases"),
        Tool::ArgoCd => ("argoproj.io/v1alpha1", "applications"),
        Tool::Helm => return Ok(None),
    };
    let verb = if claim.needs_inventory {
        Verb::Get
    } else {
        Verb::GetMetadata
    };
    let path = api::path(api_version, &owner.namespace, resource, &owner.name);
    let reply = api::send(cluster, verb, &path).await?;
    if reply.status == StatusCode::NOT_FOUND {
        return Ok(None);
    }
    let found: Value = reply.json()?;
    let confirmed = !claim.needs_inventory || lists(owner.tool, &found["status"], object);
    let uid = found["metadata"]["uid"].as_str().filter(|_| confirmed);
    Ok(uid.map(|uid| Reference {
        api_version,
        kind: owner.tool.kind(),
        namespace: owner.namespace.clone(),
        name: owner.name.clone(),
        uid: uid.to_owned(),
    }))
}

fn lists(tool: Tool, status: &Value, object: &ObjectId) -> bool {
    let ObjectId {
        group,
        kind,
        namespace,
        name,
    } = object;
    if tool == Tool::ArgoCd {
        let wanted = [
            ("group", group),
            ("kind", kind),
            ("namespace", namespace),
            ("name", name),
        ];
        let mut resources = status["resources"].as_array().into_iter().flatten();
        return resources.any(|entry| {
            (wanted.iter()).all(|(key, value)| entry[key].as_str().unwrap_or_default() == *value)
        });
    }
    // Flux spells the colons of an RBAC object's name as `__`.
    let ids = [name.clone(), name.replace(':', "__")];
    let ids = ids.map(|name| format!("{namespace}_{name}_{group}_{kind}"));
    let mut entries = status["inventory"]["entries"]
        .as_array()
        .into_iter()
        .flatten();
    entries.any(|entry| ids.iter().any(|id| entry["id"] == *id))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_inventory_must_list_the_very_object() {
        let object = |namespace: &str| ObjectId {
            group: "rbac.authorization.k8s.io".into(),
            kind: "Role".into(),
            namespace: namespace.into(),
            name: "a:b".into(),
        };
        let status = json!({
            "inventory": {"entries": [{"id": "t_a__b_rbac.authorization.k8s.io_Role", "v": "v1"}]},
            "resources": [
                {"group": "rbac.authorization.k8s.io", "kind": "Role", "namespace": "t", "name": "a:b"},
            ],
        });
        for tool in [Tool::FluxKustomize, Tool::FluxHelm, Tool::ArgoCd] {
            assert!(lists(tool, &status, &object("t")));
            assert!(!lists(tool, &status, &object("other")));
            assert!(!lists(tool, &Value::Null, &object("t")));
        }
    }
}
