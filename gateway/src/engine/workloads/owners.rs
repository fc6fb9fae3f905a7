//! The workload for which a controller writes an object.
//!
//! Anyone can give an object an owner reference, so one counts only if a controller made the request.

use std::fmt;

use admission_gateway_backends::Review;
use admission_gateway_config::builtin::POD_CONTROLLERS;
use admission_gateway_config::{Config, Operation};
use serde::Deserialize;

use super::{INTERMEDIARIES, is_among};

const GARBAGE_COLLECTOR: &str = "generic-garbage-collector";
/// A CronJob ends the name of each Job in the minutes since 1970, which have these digits until 2046.
const SCHEDULED_MINUTES: std::ops::Range<u32> = 26_000_000..40_000_000;

/// An object of a known namespace, as in `Deployment/web`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
pub(crate) struct ObjectName {
    pub(crate) kind: String,
    pub(crate) name: String,
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

impl From<ObjectName> for String {
    fn from(ObjectName { kind, name }: ObjectName) -> Self {
        [kind, name].join("/")
    }
}

impl ObjectName {
    /// Without a name for an object that is yet to get one: a `generateName` is not an identity.
    pub(crate) fn of(review: &Review) -> Self {
        let stored = review.old_metadata().ok().flatten();
        let metadata = stored.or(review.metadata().ok().flatten());
        Self {
            kind: review.kind.kind.clone(),
            name: metadata
                .map_or(&review.name, |metadata| &metadata.name)
                .clone(),
        }
    }
}

#[derive(Deserialize)]
struct Owned {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    owner_references: Vec<OwnerReference>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct OwnerReference {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) uid: String,
    controller: Option<bool>,
}

impl OwnerReference {
    /// The one that the object names as its controller.
    pub(crate) fn controller_of(object: &[u8]) -> Option<Self> {
        let owned: Owned = serde_json::from_slice(object).ok()?;
        Self::controller_among(owned.metadata.owner_references)
    }

    /// The same for a review's new and stored object, without another pass over either.
    pub(crate) fn controllers_in(review: &Review) -> [Option<Self>; 2] {
        review
            .owner_references()
            .map(|json| Self::controller_among(serde_json::from_slice(&json?).ok()?))
    }

    fn controller_among(references: Vec<Self>) -> Option<Self> {
        references
            .into_iter()
            .find(|one| one.controller == Some(true))
    }

    pub(crate) fn group(&self) -> &str {
        self.api_version.split_once('/').unwrap_or_default().0
    }

    /// The resources of workloads that it may lead to. `podTemplates` names no kinds, so any of a
    /// custom group's may be the one.
    pub(crate) fn resources<'a>(&self, config: &'a Config) -> Vec<&'a str> {
        let is_custom = POD_CONTROLLERS.iter().all(|kind| kind.1 != self.group());
        let plural = self.kind.to_lowercase() + "s";
        super::resources(config)
            .filter(|&(group, resource)| group == self.group() && (is_custom || resource == plural))
            .map(|(_, resource)| resource)
            .collect()
    }
}

pub(crate) fn is_pod(review: &Review) -> bool {
    review.resource.resource == "pods"
        && review.resource.group.is_empty()
        && review.sub_resource.is_empty()
}

/// Whether one of Kubernetes' own controllers is creating this Pod.
pub(crate) fn is_controllers_pod(review: &Review) -> bool {
    is_pod(review)
        && review.operation == Operation::Create
        && is_among(&review.user.username, POD_CONTROLLERS.map(|kind| kind.3))
}

/// Whether one of Kubernetes' own controllers is writing this ReplicaSet or Job for a workload above it.
pub(crate) fn is_intermediate(review: &Review) -> bool {
    ["ReplicaSet", "Job"].contains(&review.kind.kind.as_str())
        && is_among(&review.user.username, INTERMEDIARIES)
}

/// The object's owner, then that one's owner. Empty unless a controller of Kubernetes writes it for them.
pub(crate) fn owners(review: &Review) -> Vec<ObjectName> {
    // A Job can't finish until its controller has taken the finalizer off each Pod.
    let controllers = POD_CONTROLLERS
        .map(|kind| kind.3)
        .into_iter()
        .chain([GARBAGE_COLLECTOR]);
    let is_for_pod = is_pod(review) && is_among(&review.user.username, controllers);
    if !is_intermediate(review) && !is_for_pod {
        return Vec::new();
    }
    // An update may adopt the object, or let go of it.
    let [new, stored] = OwnerReference::controllers_in(review);
    let Some(OwnerReference { kind, name, .. }) = new.or(stored) else {
        return Vec::new();
    };
    let owner = ObjectName { kind, name };
    let above = owner_of(&owner, review);
    [owner].into_iter().chain(above).collect()
}

/// The workload at the top, for a Pod that a controller creates.
pub(crate) fn workload(review: &Review) -> Option<ObjectName> {
    is_controllers_pod(review).then(|| owners(review).pop())?
}

/// Tells a Deployment's ReplicaSet and a CronJob's Job by their names, so that no lookup is needed.
fn owner_of(owner: &ObjectName, pod: &Review) -> Option<ObjectName> {
    let (name, suffix) = owner.name.rsplit_once('-')?;
    let labels = &pod.metadata().ok()??.labels;
    let kind = match owner.kind.as_str() {
        "ReplicaSet" if labels.get("pod-template-hash")? == suffix => "Deployment",
        "Job" if SCHEDULED_MINUTES.contains(&suffix.parse().ok()?) => "CronJob",
        _ => return None,
    };
    Some(ObjectName {
        kind: kind.into(),
        name: name.into(),
    })
}
