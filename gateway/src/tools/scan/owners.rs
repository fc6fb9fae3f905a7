//! The cluster's workloads, and for each object the one on which it is reported.

use std::collections::HashMap;
use std::iter::successors;
use std::sync::Arc;

use admission_gateway_backends::Review;
use admission_gateway_config::builtin;
use anyhow::Context;
use serde_json::json;

use super::exceptions::Cover;
use super::kinds::{Listing, ServedKind};
use super::object::{Stored, Target};
use crate::engine::workloads::{self, ObjectName};

/// The engine takes this user for any of Kubernetes' controllers.
const CONTROLLERS: &str = "system:kube-controller-manager";

/// One review to make.
pub(super) struct Case {
    pub(super) review: Arc<Review>,
    /// Whether it is of the Pod that a workload would make.
    pub(super) is_predicted: bool,
    pub(super) top: Target,
    /// The owners whose exceptions would cover it at admission.
    pub(super) owners: Vec<ObjectName>,
    /// What an exception must name to cover it.
    pub(super) covers: Vec<Cover>,
}

#[derive(Default)]
pub(super) struct Owners {
    /// An owner stands before all that it owns, so no chain is a circle.
    all: Vec<Owner>,
    by_uid: HashMap<Box<str>, usize>,
    /// The kinds that could not be read in full.
    unseen: Vec<Arc<ServedKind>>,
}

struct Owner {
    target: Target,
    parent: Option<usize>,
    /// Whether its template is all that there is to judge.
    lacks_pods: bool,
}

impl Owners {
    pub(super) fn add(&mut self, workload: &Stored) {
        let parent = self.parent_of(workload);
        self.insert(workload.target.clone(), parent, !workload.is_finished_job());
    }

    fn insert(&mut self, target: Target, parent: Option<usize>, lacks_pods: bool) -> usize {
        self.by_uid.insert(target.uid.clone(), self.all.len());
        self.all.push(Owner {
            target,
            parent,
            lacks_pods,
        });
        self.all.len() - 1
    }

    pub(super) fn mark_unseen(&mut self, listing: &Listing) {
        self.unseen.push(listing.kind.clone());
    }

    pub(super) fn has_any_without_pods(&self, listing: &Listing) -> bool {
        (self.all.iter()).any(|owner| owner.lacks_pods && owner.target.kind == listing.kind)
    }

    /// Anyone can write an owner reference, so it counts only if it leads to a workload beside the object.
    fn parent_of(&mut self, object: &Stored) -> Option<usize> {
        let reference = object.controller()?;
        let (uid, name) = (reference["uid"].as_str()?, reference["name"].as_str()?);
        let is_named = |kind: &ServedKind| reference["kind"] == kind.name;
        let position = match self.by_uid.get(uid) {
            Some(&position) => position,
            // Where that can't be checked, one finding on the owner still beats one on each Pod.
            None if is_plain(uid) && is_plain(name) => {
                let target = Target {
                    namespace: object.target.namespace.clone(),
                    kind: self.unseen.iter().find(|kind| is_named(kind))?.clone(),
                    name: name.into(),
                    uid: uid.into(),
                };
                self.insert(target, None, false)
            }
            None => return None,
        };
        let owner = &self.all[position].target;
        let skips_a_step =
            object.target.kind.is_pod() && owner.kind.is_built_in(&["Deployment", "CronJob"]);
        let is_that_one = owner.namespace == object.target.namespace
            && *owner.name == *name
            && is_named(&owner.kind);
        (is_that_one && !skips_a_step).then_some(position)
    }

    fn chain(&self, first: Option<usize>) -> impl Iterator<Item = usize> {
        successors(first, |&position| self.all[position].parent)
    }

    /// The object itself if routes take it, and with `predicts` the Pod of a workload that has none.
    pub(super) fn cases(&mut self, object: Stored, predicts: bool) -> Vec<anyhow::Result<Case>> {
        let parent = self.parent_of(&object);
        if object.target.kind.is_pod() {
            for position in Vec::from_iter(self.chain(parent)) {
                self.all[position].lacks_pods = false;
            }
        }
        let own = self.by_uid.get(&object.target.uid);
        let predicts = predicts && own.is_some_and(|&own| self.all[own].lacks_pods);
        if !predicts && !object.listing.is_routed {
            return Vec::new();
        }
        let above: Vec<_> = self.chain(parent).map(|at| &self.all[at].target).collect();
        let target = object.target.clone();
        match cases(object, &above, predicts).with_context(|| target.to_string()) {
            Ok(cases) => cases.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }
    }
}

/// The API server lets a reference hold any text, and these become parts of paths.
fn is_plain(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && (text.chars()).all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
}

fn cases(mut object: Stored, above: &[&Target], predicts: bool) -> anyhow::Result<Vec<Case>> {
    let top = above.last().map_or(&object.target, |top| *top).clone();
    let (review, name) = (object.strip()?, object.target.object_name());
    let as_workload = |name: &ObjectName| Cover::Workload(name.to_string());
    let mut cases = Vec::new();
    let workload = object.listing.workload.as_ref();
    if let Some(workload) = workload.filter(|_| predicts)
        && let Some(pod) = workload.pod(&review, &object.value)?
    {
        let mut owners = workloads::owners(&pod);
        let highest = owners.last().unwrap_or(&name).clone();
        owners.push(name.clone());
        cases.push(Case {
            review: Arc::new(pod),
            is_predicted: true,
            covers: [&highest, &top.object_name()].map(as_workload).into(),
            top: top.clone(),
            owners,
        });
    }
    if object.listing.is_routed {
        let owners = known_at_admission(&object, above)?;
        let is_pod = object.target.kind.is_pod();
        let mut covers = vec![match owners.last() {
            Some(owner) => as_workload(owner),
            None if workload.is_some() => as_workload(&name),
            None if is_pod && object.controller().is_some() => Cover::PassingPod(name.to_string()),
            None => Cover::Object(name.to_string()),
        }];
        // A route with `workloads` judges the top owner's template too.
        covers.extend((is_pod && !above.is_empty()).then(|| as_workload(&top.object_name())));
        cases.push(Case {
            review: Arc::new(review),
            is_predicted: false,
            top,
            owners,
            covers,
        });
    }
    Ok(cases)
}

/// As much of the real chain as the engine can tell from a controller's request. An exception for
/// an owner beyond that would look good in a scan, and fail when the Pod is next replaced.
fn known_at_admission(object: &Stored, above: &[&Target]) -> anyhow::Result<Vec<ObjectName>> {
    if !(above.first()).is_some_and(|owner| builtin::is_group(&owner.kind.group)) {
        return Ok(Vec::new());
    }
    let metadata = &object.value["metadata"];
    let outline = json!({"metadata": {
        "labels": metadata["labels"],
        "ownerReferences": metadata["ownerReferences"],
    }});
    let told = workloads::owners(&object.creation(&outline, CONTROLLERS)?);
    let pairs = told.into_iter().zip(above);
    let confirmed = pairs.take_while(|(told, real)| *told == real.object_name());
    Ok(confirmed.map(|(told, _)| told).collect())
}
