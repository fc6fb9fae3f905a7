//! Which workloads an object belongs to. Admission, `scan` and the other commands all go by this.
//!
//! A controller names the true owner of what it makes. But anyone can make a ReplicaSet or a Job that
//! names a workload, so that step counts only if the two have the same template.

use std::collections::BTreeMap;

use admission_gateway_backends::Review;
use admission_gateway_config::LONGEST_NAME;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::owners::namesake;
use super::{Claim, OwnerReference, StoredWorkloads, Tie};
use crate::record::{Owner, Proof};

const HASH_LABEL: &str = "pod-template-hash";
/// What Kubernetes adds to the template of a ReplicaSet or a Job.
#[rustfmt::skip]
const ADDED_LABELS: [&str; 5] =
    [HASH_LABEL, "controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name"];

/// What a built-in workload says of its place in a chain of owners.
pub(crate) struct Link {
    kind: String,
    name: String,
    controller: Option<OwnerReference>,
    pub(crate) namesake: Option<String>,
    template: blake3::Hash,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Metadata {
    name: String,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    owner_references: Vec<OwnerReference>,
}

#[derive(Deserialize)]
struct Object<S> {
    #[serde(default)]
    metadata: Metadata,
    spec: S,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec<'a> {
    #[serde(borrow)]
    template: Option<Object<&'a RawValue>>,
    #[serde(borrow)]
    job_template: Option<Box<Object<Spec<'a>>>>,
}

impl Link {
    pub(crate) fn parse(kind: &str, json: &[u8]) -> Option<Self> {
        let Object { metadata, spec } = serde_json::from_slice::<Object<Spec>>(json).ok()?;
        let template = spec.template.or_else(|| spec.job_template?.spec.template)?;
        let mut labels = template.metadata.labels.unwrap_or_default();
        let namesake = namesake(
            kind,
            &metadata.name,
            labels.get(HASH_LABEL).map(String::as_str),
        );
        labels.retain(|key, _| !ADDED_LABELS.contains(&&**key));
        // The API server writes equal specs as equal text.
        let parts = (
            labels,
            template.metadata.annotations.unwrap_or_default(),
            template.spec,
        );
        Some(Self {
            kind: kind.into(),
            name: metadata.name,
            controller: OwnerReference::controller_among(metadata.owner_references),
            namesake,
            template: blake3::hash(&serde_json::to_vec(&parts).ok()?),
        })
    }

    /// How far this belongs to the stored workload that it names as its controller.
    pub(crate) fn proof(&self, owner: &Self) -> Proof {
        let owners_name = format!("{}/{}", owner.kind, owner.name);
        let is_namesake = |name: &String| {
            *name == owners_name || self.name.len() == LONGEST_NAME && owners_name.starts_with(name)
        };
        match (&*self.kind, &*owner.kind) {
            ("ReplicaSet", "Deployment") | ("Job", "CronJob")
                if self.template == owner.template =>
            {
                Proof::Confirmed
            }
            _ if self.namesake.as_ref().is_some_and(is_namesake) => Proof::Former,
            _ => Proof::Claimed,
        }
    }
}

impl Claim {
    /// The owners if every name is honest. That is all that a command may know, and all that a record needs
    /// while no exception names any of them.
    pub(crate) fn assumed(&self) -> Vec<Owner> {
        let proof = match self.tie {
            Tie::Copied => Proof::Claimed,
            _ => Proof::Confirmed,
        };
        self.owners(proof, proof)
    }

    /// The owners by what is stored. What can't be read stays a claim. `reason` is as for [`StoredWorkloads::read`].
    pub(crate) async fn confirm(
        &self,
        request: &Review,
        stored: &StoredWorkloads,
        reason: blake3::Hash,
        deadline: Instant,
    ) -> Vec<Owner> {
        let read = async |reference: &OwnerReference, reason| {
            let json = stored
                .read(&request.namespace, reference, reason, deadline)
                .await?;
            Link::parse(&reference.kind, &json)
        };
        let is_top = !["ReplicaSet", "Job"].contains(&&*self.owner.kind);
        match self.tie {
            Tie::Managed | Tie::Scaled => return self.assumed(),
            Tie::Made if is_top => return self.assumed(),
            _ if stored.lacks(&request.namespace, &self.owner) => return self.assumed(),
            // With no cluster, only a route that judges templates keeps names honest.
            Tie::Made if matches!(stored, StoredWorkloads::Unknown) => {
                return self.owners(Proof::Confirmed, Proof::Former);
            }
            Tie::Copied => {
                let job = request.object().or(request.old_object());
                if let Some(job) = job.and_then(|json| Link::parse("Job", &json))
                    && let Some(owner) = read(&self.owner, job.template).await
                    && job.proof(&owner) == Proof::Confirmed
                {
                    return vec![self.owner.as_owner(Proof::Confirmed)];
                }
                return self.assumed();
            }
            Tie::Made | Tie::Changed => {}
        }
        let direct = read(&self.owner, reason).await;
        let proof = match direct.is_some() || self.tie == Tie::Made {
            true => Proof::Confirmed,
            false => Proof::Claimed,
        };
        let mut owners = self.owners(proof, Proof::Claimed);
        if let Some(direct) = direct.filter(|_| !is_top)
            && let Some(reference) = direct.controller.as_ref().filter(|one| one.is_workload())
        {
            let proof = match read(reference, direct.template).await {
                Some(top) => direct.proof(&top),
                None if stored.lacks(&request.namespace, reference) => Proof::Confirmed,
                None => Proof::Claimed,
            };
            let top = reference.as_owner(proof);
            owners.retain(|one| one.name != top.name);
            owners.push(top);
        }
        owners
    }
}
