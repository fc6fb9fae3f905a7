//! Finding an owner in the cluster, and an object in its inventory.

use admission_gateway_backends::ownership::{ObjectId, Tool};
use http::StatusCode;
use kube::Client;
use serde::Serialize;
use serde_json::Value;

use super::api::{self, ApiError, Verb};
use super::trust::Claim;

/// An owner that exists. Without the uid, `kubectl describe` would not show its Events.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Reference {
    pub(super) api_version: &'static str,
    pub(super) kind: &'static str,
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) uid: String,
    #[serde(skip)]
    pub(super) annotations: Value,
}

/// `None` if there is no such owner, or if the claim needs its inventory and the object is not in it.
pub(super) async fn confirm(
    client: &Client,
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
    let reply = api::send(client, verb, &path).await?;
    if reply.status == StatusCode::NOT_FOUND {
        return Ok(None);
    }
    let found: Value = reply.json()?;
    let destination = &found["spec"]["destination"]["namespace"];
    let confirmed = !claim.needs_inventory
        || lists(owner.tool, &found["status"], object)
        || (claim.account_namespace.as_ref()).is_some_and(|namespace| destination == namespace);
    let uid = found["metadata"]["uid"].as_str().filter(|_| confirmed);
    Ok(uid.map(|uid| Reference {
        api_version,
        kind: owner.tool.kind(),
        namespace: owner.namespace.clone(),
        name: owner.name.clone(),
        uid: uid.to_owned(),
        annotations: found["metadata"]["annotations"].clone(),
    }))
}

/// The first of the claims that is confirmed, with its owner.
pub(super) async fn confirm_any(
    client: &Client,
    claims: Vec<Claim>,
    object: &ObjectId,
) -> Result<Option<(Claim, Reference)>, ApiError> {
    for claim in claims {
        if let Some(owner) = confirm(client, &claim, object).await? {
            return Ok(Some((claim, owner)));
        }
    }
    Ok(None)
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
