//! What exceptions ask of a write.

use std::sync::Arc;

use admission_gateway_backends::Labels;
use admission_gateway_config::LONGEST_NAME;
use serde::{Deserialize, Serialize};

use crate::Text;

const MAX_BYTES: usize = 4000;

/// A workload above an object.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Owner {
    /// As in `Deployment/web`.
    pub name: String,
    pub proof: Proof,
}

/// How sure it is that an object belongs to a workload, in rising order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Proof {
    /// Only a name or an owner reference says so. That can end a tolerance, and excuses nothing.
    Claimed,
    /// It has the marks of an earlier revision, which anyone can imitate unless templates are judged.
    Former,
    /// The cluster says so.
    Confirmed,
}

/// The object of a write, and its writer.
#[derive(Default, Serialize, Deserialize)]
pub struct Identity {
    /// Empty for a cluster-scoped object, a Namespace included.
    pub namespace: String,
    /// As in `Pod/web`. The name is empty while it is yet to be generated.
    pub object: String,
    /// Its owner, then that one's.
    pub owners: Vec<Owner>,
    /// Who makes the request.
    pub user: String,
    /// Of the object as it is to be, or of the Pod that it will make: losing a label ends an exception.
    pub labels: Option<Arc<Labels>>,
    /// Whether the write leaves a workload's Pod template as it is. No exception is needed for that.
    pub keeps_template: bool,
    /// Whether it changes a workload's Pod or its scale, and adds no violation.
    pub adds_nothing: bool,
    /// The IDs of the checks that it fails, waived or not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<String>,
    /// As an exception would list them. Empty if they are withheld, or were too long to keep.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub violations: Vec<Text>,
    /// A hash of the `message` and `violations` of the exception that covered it when it was made.
    pub matched: Option<u64>,
}

impl std::fmt::Debug for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {:?}", self.object, self.owners)
    }
}

impl Identity {
    /// The owners whose exceptions cover it. `is_gated` says that its routes refuse a bad template.
    pub fn proven_owners(&self, is_gated: bool) -> impl Iterator<Item = &String> {
        let needed = if is_gated {
            Proof::Former
        } else {
            Proof::Confirmed
        };
        let proven = self.owners.iter().filter(move |one| one.proof >= needed);
        proven.map(|one| &one.name)
    }

    /// How the name of a workload starts that its Job or ReplicaSet may have been cut loose from.
    pub(crate) fn lost_owner(&self) -> Option<&str> {
        let (direct, above) = self.owners.split_first()?;
        if above.iter().any(|one| one.proof == Proof::Confirmed) {
            return None;
        }
        match direct.name.split_once('/')? {
            // A Job that was made by hand has any name.
            ("Job", _) => Some("CronJob/"),
            // This name was cut to make room for the hash.
            ("ReplicaSet", name) if name.len() == LONGEST_NAME => Some(&above.first()?.name),
            _ => None,
        }
    }

    /// Its own name and its owners', proven or not.
    pub(crate) fn names(&self) -> impl Iterator<Item = &String> + Clone {
        let owners = self.owners.iter().map(|one| &one.name);
        owners.chain([&self.object])
    }

    /// What a record keeps of it. The violations are the first to go, and then the labels.
    pub fn to_keep(mut self) -> Self {
        if self.size() > MAX_BYTES {
            self.violations = Vec::new();
        }
        if self.size() > MAX_BYTES {
            self.labels = None;
        }
        Some(self)
            .filter(|all| all.size() <= MAX_BYTES)
            .unwrap_or_default()
    }

    pub(crate) fn size(&self) -> usize {
        let labels = self.labels.iter().flat_map(|labels| &**labels);
        let labels = labels.flat_map(|(key, value)| [key, value]);
        let texts = self.names().chain([&self.namespace, &self.user]);
        let texts = texts.chain(&self.checks).chain(labels).map(String::len);
        (texts.chain(self.violations.iter().map(|text| text.len())))
            .map(|bytes| size_of::<String>() + bytes)
            .sum()
    }
}
