//! The cluster's workloads, and for each object the one on which it is reported.

use std::collections::HashMap;
use std::iter::successors;
use std::sync::Arc;

use admission_gateway_backends::Review;
use admission_gateway_config::builtin;
use anyhow::Context;

use super::exceptions::Cover;
use super::kinds::{Listing, ServedKind};
use super::object::{Stored, Target};
use crate::engine::workloads::Link;
use crate::record::{Owner, Proof};

/// One review to make.
pub(super) struct Case {
    pub(super) review: Arc<Review>,
    pub(super) subject: Subject,
    pub(super) top: Target,
    /// The workloads above it, as admission would find them.
    pub(super) owners: Vec<Owner>,
    /// How an exception would name the object, and then each of those.
    pub(super) covers: Vec<Cover>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Object,
    /// A Pod that some controller will replace.
    PassingPod,
    /// The Pod that a workload would make, which has none.
    OnlyTemplate,
    /// The same for one that has Pods. That matters only to routes with `workloads`.
    Template,
}

impl Case {
    pub(super) fn is_predicted(&self) -> bool {
        matches!(self.subject, Subject::OnlyTemplate | Subject::Template)
    }
}

#[derive(Default)]
pub(super) struct Owners {
    /// An owner stands before all that it owns, so no chain is a circle.
    all: Vec<Workload>,
    by_uid: HashMap<Box<str>, usize>,
    /// The kinds that could not be read in full.
    unseen: Vec<Arc<ServedKind>>,
    pub(super) judges_all_templates: bool,
}

struct Workload {
    target: Target,
    generated_name: Option<String>,
    parent: Option<usize>,
    /// The workload that its name suggests, if it has no parent.
    namesake: Option<String>,
    /// That it belongs to its parent.
    proof: Proof,
    /// Only a Deployment or a CronJob keeps this.
    link: Option<Box<Link>>,
    /// What its template stands for, unless it will make no more Pods.
    template: Option<Subject>,
}

impl Workload {
    fn unseen(target: Target) -> Self {
        Self {
            target,
            generated_name: None,
            parent: None,
            namesake: None,
            proof: Proof::Claimed,
            link: None,
            template: None,
        }
    }

    fn cover(&self) -> Cover {
        Cover::new("workloads", &self.target, self.generated_name.clone())
    }
}

impl Owners {
    pub(super) fn add(&mut self, workload: Stored) {
        let (parent, generated_name) = (self.parent_of(&workload), workload.generated_name());
        // A Job with a generated name is a hook, which is going to run again.
        let is_done = workload.is_finished_job() && generated_name.is_none();
        let above = parent.and_then(|parent| self.all[parent].link.as_ref());
        let proof = workload
            .link
            .as_ref()
            .zip(above)
            .map(|(link, above)| link.proof(above));
        self.insert(Workload {
            generated_name,
            parent,
            namesake: (workload.link.as_ref())
                .and_then(|link| link.namesake.clone())
                .filter(|_| parent.is_none()),
            proof: proof.unwrap_or(Proof::Claimed),
            link: workload
                .link
                .filter(|_| !workload.target.kind.is_intermediate())
                .map(Box::new),
            template: (!is_done).then_some(Subject::OnlyTemplate),
            target: workload.target,
        });
    }

    fn insert(&mut self, workload: Workload) -> usize {
        self.by_uid
            .insert(workload.target.uid.clone(), self.all.len());
        self.all.push(workload);
        self.all.len() - 1
    }

    pub(super) fn mark_unseen(&mut self, listing: &Listing) {
        self.unseen.push(listing.kind.clone());
    }

    pub(super) fn has_templates_to_judge(&self, listing: &Listing) -> bool {
        (self.all.iter()).any(|one| one.target.kind == listing.kind && self.template(one).is_some())
    }

    /// Admission does not judge the templates that controllers copy.
    fn template(&self, workload: &Workload) -> Option<Subject> {
        let is_judged = self.judges_all_templates && workload.proof == Proof::Claimed;
        workload
            .template
            .filter(|subject| *subject == Subject::OnlyTemplate || is_judged)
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
                self.insert(Workload::unseen(target))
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

    /// The object itself if routes take it, and with `predicts` the Pod that it would make.
    pub(super) fn cases(&mut self, object: Stored, predicts: bool) -> Vec<anyhow::Result<Case>> {
        let parent = self.parent_of(&object);
        if object.target.kind.is_pod() {
            for position in Vec::from_iter(self.chain(parent)) {
                self.all[position].template =
                    self.all[position].template.and(Some(Subject::Template));
            }
        }
        let target = object.target.clone();
        match self
            .cases_below(parent, object, predicts)
            .with_context(|| target.to_string())
        {
            Ok(cases) => cases.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }
    }

    fn cases_below(
        &self,
        parent: Option<usize>,
        mut object: Stored,
        predicts: bool,
    ) -> anyhow::Result<Vec<Case>> {
        let own = self.by_uid.get(&object.target.uid).copied();
        let template = own
            .and_then(|own| self.template(&self.all[own]))
            .filter(|_| predicts);
        let mut cases = Vec::new();
        if template.is_none() && !object.listing.is_routed {
            return Ok(cases);
        }
        let top = self
            .chain(parent)
            .last()
            .map_or(&object.target, |top| &self.all[top].target)
            .clone();
        let list = if object.listing.workload.is_some() {
            "workloads"
        } else {
            "objects"
        };
        let cover = Cover::new(list, &object.target, object.generated_name());
        let case = |review, subject, above: Vec<(&Workload, Proof)>| {
            let owner = |(one, proof): &(&Workload, Proof)| Owner {
                name: one.target.object_name().into(),
                proof: *proof,
            };
            let namesake = above.first().and_then(|one| one.0.namesake.clone());
            let namesake = namesake.map(|name| Owner {
                name,
                proof: Proof::Claimed,
            });
            Case {
                review: Arc::new(review),
                subject,
                top: top.clone(),
                owners: above.iter().map(owner).chain(namesake).collect(),
                covers: [cover.clone()]
                    .into_iter()
                    .chain(above.iter().map(|one| one.0.cover()))
                    .collect(),
            }
        };
        let review = object.strip()?;
        if let Some((workload, subject)) = object.listing.workload.as_ref().zip(template)
            && let Some(pod) = workload.pod(&review, &object.value)?
        {
            cases.push(case(pod, subject, self.lineage(own)));
        }
        if !object.listing.is_routed {
            return Ok(cases);
        }
        if object.target.kind.is_pod() {
            let subject = object
                .controller()
                .map_or(Subject::Object, |_| Subject::PassingPod);
            let maker =
                parent.filter(|&parent| builtin::is_group(&self.all[parent].target.kind.group));
            cases.push(case(review, subject, self.lineage(maker)));
        } else {
            // A controller writes its own ReplicaSets and Jobs, whatever their revision.
            let above = self
                .lineage(own)
                .into_iter()
                .skip(1)
                .filter(|one| one.1 > Proof::Claimed);
            cases.push(case(
                review,
                Subject::Object,
                above.map(|one| (one.0, Proof::Confirmed)).collect(),
            ));
        }
        Ok(cases)
    }

    /// The owners of a Pod that this workload makes.
    fn lineage(&self, maker: Option<usize>) -> Vec<(&Workload, Proof)> {
        let Some(maker) = maker.map(|position| &self.all[position]) else {
            return Vec::new();
        };
        let above = maker.parent.map(|parent| (&self.all[parent], maker.proof));
        [(maker, Proof::Confirmed)]
            .into_iter()
            .chain(above)
            .collect()
    }
}

/// The API server lets a reference hold any text, and these become parts of paths.
fn is_plain(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && (text.chars()).all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
}
