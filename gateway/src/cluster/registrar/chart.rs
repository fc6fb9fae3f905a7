//! The objects that the gateway fills, under the chart.
//!
//! The chart renders none of them, since an installer that replaces objects would empty them. The gateway
//! makes each one, with an owner that the chart does render, so that an uninstall removes it too.

use std::fmt::Debug;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::api::rbac::v1::{ClusterRole, Role};
use kube::api::{ApiResource, DynamicObject, ObjectMeta, Patch, PatchParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::api::{Handle, Names, digest};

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
    fn of(object: Option<impl Resource<DynamicType = ()>>) -> Option<Self> {
        let object = object?;
        let written = object.annotations().get(METADATA)?;
        let mut metadata = Value::Object(serde_json::from_str(written).ok()?);
        metadata["ownerReferences"] = json!([object.owner_ref(&())]);
        let hash = digest(metadata.to_string());
        Some(Self { metadata, hash })
    }

    /// Makes the object if it was not `found`, and otherwise brings its metadata up to date.
    /// Returns whether it wrote. Unlike a POST, RBAC can limit this to one name.
    pub(super) async fn own(
        &self,
        object: &Handle<DynamicObject>,
        mut blank: DynamicObject,
        found: Option<&ObjectMeta>,
    ) -> anyhow::Result<bool> {
        let applied = found.and_then(|found| found.annotations.as_ref()?.get(OWNED));
        if applied == Some(&self.hash) {
            return Ok(false);
        }
        blank.metadata = serde_json::from_value(self.metadata.clone())?;
        blank.metadata.name = Some(object.name.clone());
        // With the uid, what someone has just deleted is not made again.
        blank.metadata.uid = found.and_then(|found| found.uid.clone());
        blank
            .annotations_mut()
            .insert(OWNED.into(), self.hash.clone());
        let params = PatchParams::apply("admission-gateway-owner").force();
        let patch = Patch::Apply(&blank);
        let patched = object.api.patch(&object.name, &params, &patch).await;
        object.explain("write", patched)?;
        Ok(true)
    }
}

/// `None` if the object does not exist, or the gateway may not know.
async fn visible<K>(object: Handle<K>) -> anyhow::Result<Option<K>>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned,
{
    match object.api.get_opt(&object.name).await {
        Err(kube::Error::Api(status)) if status.code == 403 => Ok(None),
        found => object.explain("read", found),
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

    /// The ConfigMap that only applying the chart makes.
    fn mark(&self) -> Handle<ConfigMap> {
        let name = format!("{}-installed", self.name);
        Handle::namespaced(&self.client, &self.names.namespace, &name)
    }

    /// The Secret's name, unless someone else's data is in it, which an uninstall must not remove.
    async fn own_secret(&self) -> anyhow::Result<Option<String>> {
        let Some(name) = &self.names.secret else {
            return Ok(None);
        };
        let secret = Handle::<Secret>::namespaced(&self.client, &self.names.namespace, name);
        let data = visible(secret).await?.and_then(|secret| secret.data);
        let is_own = data.is_none_or(|data| data.is_empty() || data.contains_key("format"));
        Ok(is_own.then(|| name.clone()))
    }

    /// Makes sure of the Secret, the Lease and the last good copy.
    pub(super) async fn own_namespaced_objects(&self) -> anyhow::Result<()> {
        let (client, namespace) = (&self.client, &self.names.namespace);
        let role = Handle::<Role>::namespaced(client, namespace, &self.name);
        let Some(role) = Owner::of(visible(role).await?) else {
            return Ok(());
        };
        let lease = self.names.registration.clone();
        let last_good = format!("{}-last-good", self.name);
        for (resource, name) in [
            (ApiResource::erase::<Secret>(&()), self.own_secret().await?),
            (ApiResource::erase::<Lease>(&()), Some(lease)),
            (ApiResource::erase::<ConfigMap>(&()), Some(last_good)),
        ] {
            let Some(name) = name else { continue };
            let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
            let object = Handle::new(api, &resource.kind, &name);
            let blank = DynamicObject::new(&name, &resource).data(json!({}));
            let found = object.explain("read", object.api.get_metadata_opt(&name).await)?;
            let found = found.map(|found| found.metadata);
            role.own(&object, blank, found.as_ref()).await?;
        }
        Ok(())
    }

    pub(super) async fn installation(&self) -> anyhow::Result<Option<Installation>> {
        let roles = Api::<ClusterRole>::all(self.client.clone());
        let name = format!("{}-registration", self.name);
        let role = visible(Handle::new(roles, "ClusterRole", &name)).await?;
        let Some(owner) = Owner::of(role) else {
            return Ok(None);
        };
        let mark = visible(self.mark()).await?.and_then(|mark| mark.uid());
        Ok(Some(Installation { owner, mark }))
    }

    /// This follows a break glass. Applying the chart again then makes a new mark, which restores the registration.
    pub(super) async fn remove_mark(&self, uid: &str) -> anyhow::Result<()> {
        let only_that = Preconditions {
            uid: Some(uid.to_owned()),
            resource_version: None,
        };
        let mark = self.mark();
        match mark.delete(only_that).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            deleted => mark.explain("delete", deleted),
        }
    }
}
