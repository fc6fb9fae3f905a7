//! What a request says of the workload that its object belongs to. `lineage` finds out whether that is so.

use std::fmt;

use admission_gateway_backends::Review;
use admission_gateway_config::builtin::POD_CONTROLLERS;
use admission_gateway_config::{Config, Operation, is_dns_name};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{INTERMEDIARIES, is_among};
use crate::record::{Owner, Proof};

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

    /// Whether it names a built-in workload. The API server lets a reference hold any text.
    pub(super) fn is_workload(&self) -> bool {
        self.resource().is_some() && is_dns_name(&self.name)
    }

    /// The group and the resource of a built-in workload.
    pub(crate) fn resource(&self) -> Option<(&'static str, &'static str)> {
        let plural = self.kind.to_lowercase() + "s";
        let (_, group, resource, _) = POD_CONTROLLERS.into_iter().find(|kind| kind.2 == plural)?;
        Some((group, resource))
    }

    pub(super) fn as_owner(&self, proof: Proof) -> Owner {
        let name = [&*self.kind, &self.name].join("/");
        Owner { name, proof }
    }

    pub(super) fn controller_among(references: Vec<Self>) -> Option<Self> {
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

/// Whether the write is to an object that is being deleted.
pub(crate) fn is_being_deleted(review: &Review) -> bool {
    #[derive(Deserialize)]
    struct Stored {
        metadata: Deleted,
    }
    #[derive(Deserialize)]
    struct Deleted {
        #[serde(rename = "deletionTimestamp")]
        since: Option<IgnoredAny>,
    }
    let stored = review
        .old_object()
        .and_then(|text| serde_json::from_slice::<Stored>(&text).ok());
    stored.is_some_and(|stored| stored.metadata.since.is_some())
}

/// A request's own word on the workload above its object.
#[derive(Clone)]
pub(crate) struct Claim {
    pub(crate) tie: Tie,
    pub(crate) owner: OwnerReference,
    /// The Deployment or CronJob that the owner's name suggests, as `Kind/name`.
    pub(super) namesake: Option<String>,
}

/// What a request does for a workload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tie {
    /// One of Kubernetes' controllers creates the object.
    Made,
    /// Such a controller changes or deletes it.
    Managed,
    /// Someone else changes or deletes a Pod.
    Changed,
    /// Someone else writes a Job that names a CronJob, as `kubectl create job --from` does.
    Copied,
    /// The object is the workload's `scale`.
    Scaled,
}

impl Claim {
    pub(crate) fn of(review: &Review) -> Option<Self> {
        let (resource, creates) = (&review.resource, review.operation == Operation::Create);
        let is = |group: &str, name: &str| resource.group == group && resource.resource == name;
        if review.sub_resource == "scale" {
            let (kind, ..) = POD_CONTROLLERS
                .into_iter()
                .find(|kind| is(kind.1, kind.2))?;
            let owner = OwnerReference {
                kind: format!("{kind:?}"),
                name: review.name.clone(),
                ..OwnerReference::default()
            };
            return Some(Self {
                tie: Tie::Scaled,
                owner,
                namesake: None,
            });
        }
        let (is_of_pod, is_job) = (is("", "pods"), is("batch", "jobs"));
        (is_of_pod || is_job || is("apps", "replicasets")).then_some(())?;
        let user = &review.user.username;
        let by_controller = is_intermediate(review)
            || is_pod(review) && is_among(user, POD_CONTROLLERS.map(|kind| kind.3))
            || !creates && is_among(user, [GARBAGE_COLLECTOR]);
        let [new, stored] = OwnerReference::controllers_in(review);
        let (tie, owner) = match (by_controller, creates) {
            (true, true) => (Tie::Made, new?),
            // An update may adopt the object, or let go of it.
            (true, false) => (Tie::Managed, new.or(stored)?),
            (false, false) if is_of_pod => (Tie::Changed, stored?),
            _ if is_job => (
                Tie::Copied,
                new.or(stored).filter(|one| one.kind == "CronJob")?,
            ),
            _ => return None,
        };
        let metadata = review.metadata().ok()?.or(review.old_metadata().ok()?);
        let hash = metadata.and_then(|one| one.labels.get("pod-template-hash"));
        let namesake = namesake(&owner.kind, &owner.name, hash.map(String::as_str));
        owner.is_workload().then_some(Self {
            tie,
            owner,
            namesake,
        })
    }

    /// The starts of the names of all workloads that it could lead to.
    pub(crate) fn candidates(&self) -> impl Iterator<Item = String> {
        let stem = self
            .owner
            .name
            .rsplit_once('-')
            .map_or(&*self.owner.name, |parts| parts.0);
        let above = match &*self.owner.kind {
            // A long name is cut before the hash is added.
            "ReplicaSet" => Some(format!("Deployment/{stem}")),
            // A Job that is made by hand has any name.
            "Job" => Some("CronJob/".into()),
            _ => None,
        };
        above
            .into_iter()
            .chain([self.owner.as_owner(Proof::Claimed).name])
    }

    /// The owners as far as the request tells, with this much proof of each.
    pub(crate) fn owners(&self, direct: Proof, above: Proof) -> Vec<Owner> {
        let above = self
            .namesake
            .clone()
            .map(|name| Owner { name, proof: above });
        [self.owner.as_owner(direct)]
            .into_iter()
            .chain(above)
            .collect()
    }
}

/// The workload at the top, for a Pod that a controller creates. It goes by names, so it is only for display.
pub(crate) fn workload(review: &Review) -> Option<String> {
    let claim = is_controllers_pod(review).then(|| Claim::of(review))??;
    Some(claim.owners(Proof::Claimed, Proof::Claimed).pop()?.name)
}

/// The Deployment or the CronJob whose controller would give a ReplicaSet or a Job this name.
pub(super) fn namesake(kind: &str, name: &str, hash: Option<&str>) -> Option<String> {
    let (stem, suffix) = name.rsplit_once('-')?;
    match kind {
        "ReplicaSet" if hash? == suffix => Some(format!("Deployment/{stem}")),
        "Job" if SCHEDULED_MINUTES.contains(&suffix.parse().ok()?) => {
            Some(format!("CronJob/{stem}"))
        }
        _ => None,
    }
}
