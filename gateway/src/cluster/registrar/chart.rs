//! The objects that the gateway fills, under the chart.
//!
//! The chart renders none of them, since an installer that replaces objects would empty them. The gateway
//! makes each one, with an owner that the chart does render, so that an uninstall removes it too.

use anyhow::Context;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::api::rbac::v1::{ClusterRole, Role};
use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use super::api::{Names, digest};

/// On an owner: the labels and annotations of what it owns, as JSON.
const METADATA: &str = "admission-gateway.internal/metadata";
/// On what it owns: a hash of the metadata that was last applied.
const OWNED: &str = "admission-gateway.internal/owned";

/// One of the chart's objects.
pub(super) struct Owner {
    metadata: Value,
    hash: String,
}

impl Owner {
    /// `None` if there is no such object of the chart's, as in any other installation.
    async fn read<K>(api: Api<K>, name: &str) -> anyhow::Result<Option<Self>>
    where
        K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + serde::de::DeserializeOwned,
    {
        let Some(object) = visible(&api, name).await? else {
            return Ok(None);
        };
        let written = object.annotations().get(METADATA);
        let metadata = written.and_then(|json| serde_json::from_str(json).ok());
        Ok(metadata.map(Value::Object).map(|mut metadata| {
            metadata["ownerReferences"] = json!([object.owner_ref(&())]);
            let hash = digest(metadata.to_string());
            Self { metadata, hash }
        }))
    }

    /// Makes the object if it was not `found`, and otherwise brings its metadata up to date.
    /// Returns whether it wrote. Unlike a POST, RBAC can limit this to one name.
    pub(super) async fn own(
        &self,
        api: &Api<DynamicObject>,
        mut blank: DynamicObject,
        found: Option<&DynamicObject>,
    ) -> anyhow::Result<bool> {
        if found.is_some_and(|found| found.annotations().get(OWNED) == Some(&self.hash)) {
            return Ok(false);
        }
        let name = blank.name_any();
        blank.metadata = serde_json::from_value(self.metadata.clone())?;
        blank.metadata.name = Some(name.clone());
        // With the uid, what someone has just deleted is not made again.
        blank.metadata.uid = found.and_then(ResourceExt::uid);
        blank
            .annotations_mut()
            .insert(OWNED.into(), self.hash.clone());
        let params = PatchParams::apply("admission-gateway-owner").force();
        let applied = api.patch(&name, &params, &Patch::Apply(&blank)).await;
        let kind = blank.types.unwrap_or_default().kind;
        applied.with_context(|| format!("can't write the {kind} {name}"))?;
        Ok(true)
    }
}

/// `None` if the object does not exist, or the gateway may not know.
async fn visible<K>(api: &Api<K>, name: &str) -> anyhow::Result<Option<K>>
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + serde::de::DeserializeOwned,
{
    match api.get_opt(name).await {
        Err(kube::Error::Api(status)) if status.code == 403 => Ok(None),
        found => found.with_context(|| format!("can't read the {} {name}", K::kind(&()))),
    }
}

pub(super) struct Chart {
    client: kube::Client,
    names: Names,
    /// The name of the chart's Service and of its Role.
    name: String,
}

/// What one pass found of the chart's objects for the registration.
pub(super) struct Installation {
    pub(super) owner: Owner,
    /// The uid of the ConfigMap that shows the chart has been applied since the glass was last broken.
    pub(super) mark: Option<String>,
}

impl Chart {
    pub(super) fn new(client: &kube::Client, names: &Names) -> Option<Self> {
        Some(Self {
            client: client.clone(),
            name: names.service.clone()?,
            names: names.clone(),
        })
    }

    fn api<K: Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>>(
        &self,
    ) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.names.namespace)
    }

    /// The Secret's name, unless someone else's data is in it, which an uninstall must not remove.
    async fn own_secret(&self) -> anyhow::Result<Option<String>> {
        let Some(name) = &self.names.secret else {
            return Ok(None);
        };
        let data = visible(&self.api::<Secret>(), name)
            .await?
            .and_then(|secret| secret.data);
        let is_own = data.is_none_or(|data| data.is_empty() || data.contains_key("format"));
        Ok(is_own.then(|| name.clone()))
    }

    /// Makes sure of the Secret, the Lease and the last good copy.
    pub(super) async fn own_namespaced_objects(&self) -> anyhow::Result<()> {
        let Some(role) = Owner::read(self.api::<Role>(), &self.name).await? else {
            return Ok(());
        };
        for (resource, name) in [
            (ApiResource::erase::<Secret>(&()), self.own_secret().await?),
            (
                ApiResource::erase::<Lease>(&()),
                Some(self.names.registration.clone()),
            ),
            (
                ApiResource::erase::<ConfigMap>(&()),
                Some(format!("{}-last-good", self.name)),
            ),
        ] {
            let Some(name) = name else { continue };
            let api = Api::<DynamicObject>::namespaced_with(
                self.client.clone(),
                &self.names.namespace,
                &resource,
            );
            let blank = DynamicObject::new(&name, &resource).data(json!({}));
            let found = api.get_metadata_opt(&name).await;
            let found =
                found.with_context(|| format!("can't read the {} {name}", resource.kind))?;
            let found = found.map(|found| DynamicObject {
                metadata: found.metadata,
                ..blank.clone()
            });
            role.own(&api, blank, found.as_ref()).await?;
        }
        Ok(())
    }

    pub(super) async fn installation(&self) -> anyhow::Result<Option<Installation>> {
        let roles = Api::<ClusterRole>::all(self.client.clone());
        let name = format!("{}-registration", self.name);
        let Some(owner) = Owner::read(roles, &name).await? else {
            return Ok(None);
        };
        let mark = visible(&self.api::<ConfigMap>(), &mark_name(&self.name)).await?;
        let mark = mark.and_then(|mark| mark.uid());
        Ok(Some(Installation { owner, mark }))
    }

    /// After a break glass. Applying the chart again then makes a new mark, which restores the registration.
    pub(super) async fn remove_mark(&self, uid: &str) -> anyhow::Result<()> {
        let (name, uid) = (mark_name(&self.name), Some(uid.to_owned()));
        let only_that = DeleteParams::default().preconditions(Preconditions {
            uid,
            resource_version: None,
        });
        match self.api::<ConfigMap>().delete(&name, &only_that).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            deleted => {
                (deleted.map(drop)).with_context(|| format!("can't delete the ConfigMap {name}"))
            }
        }
    }
}

fn mark_name(service: &str) -> String {
    format!("{service}-installed")
}
