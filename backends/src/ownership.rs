//! The built-in check for two owners of one object, and the marks that name an owner.
//!
//! All Kustomizations apply as one field manager, so server-side apply reports no conflict between them.

mod marks;
mod protection;

use std::fmt;

use admission_gateway_config::{Operation, Ownership};

pub use self::marks::{Marks, Owner, Tool};
use self::protection::Protection;
use crate::json::JsonError;
use crate::{Cause, Denial, Failure, Review, Verdict};

/// Built-in controllers fill these with the labels or annotations of another object.
const COPIES: [(&str, &str); 4] = [
    ("apps", "ReplicaSet"),
    ("apps", "ControllerRevision"),
    ("", "Endpoints"),
    ("discovery.k8s.io", "EndpointSlice"),
];

/// The object of a review, as owners' inventories know it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct ObjectId {
    pub group: String,
    pub kind: String,
    /// Empty for a cluster-scoped object, a Namespace included.
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    /// The object that the review is about.
    pub fn of(review: &Review) -> Self {
        Self {
            group: review.kind.group.clone(),
            kind: review.kind.kind.clone(),
            namespace: if review.is_namespace() {
                String::new()
            } else {
                review.namespace.clone()
            },
            name: review.object_name().to_owned(),
        }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)?;
        match self.namespace.as_str() {
            "" => Ok(()),
            namespace => write!(f, " in {namespace}"),
        }
    }
}

/// A write that gives an owned object another owner.
#[derive(Debug)]
pub struct Takeover {
    /// The owners that lose the object. There is at least one.
    pub previous: Vec<Owner>,
    next: Owner,
    lost: Vec<&'static Protection>,
}

impl Takeover {
    /// Compares the marks of the stored and the new object.
    pub fn of(review: &Review) -> Result<Option<Self>, JsonError> {
        if review.operation != Operation::Update || !review.sub_resource.is_empty() {
            return Ok(None);
        }
        let (Some(old), Some(new)) = (review.old_object(), review.object()) else {
            return Ok(None);
        };
        let object = ObjectId::of(review);
        let old = Marks::read(&old)?;
        let before = old.owners(&object);
        if before.is_empty() {
            return Ok(None);
        }
        let new = Marks::read(&new)?;
        let copy = new.is_controlled() || COPIES.contains(&(&object.group, &object.kind));
        if copy && Tool::writing(review).is_none() {
            return Ok(None);
        }
        let after = new.owners(&object);
        // A HelmRelease and the Helm release that it runs are one owner, whichever wrote last.
        let release = old
            .helm_release()
            .filter(|r| Some(r) == new.helm_release().as_ref());
        let same_installation = old.argo_cd_installation() == new.argo_cd_installation();
        let is_among = |owner: &Owner, owners: &[Owner]| {
            owners.contains(owner) && (owner.tool != Tool::ArgoCd || same_installation)
        };
        let is_known = |owner: &&Owner| match (owner.tool, &release) {
            _ if is_among(owner, &before) => true,
            (Tool::Helm, Some(_)) => true,
            (Tool::FluxHelm, Some(release)) => before.contains(release),
            _ => false,
        };
        let Some(next) = after.iter().find(|owner| !is_known(owner)) else {
            return Ok(None);
        };
        // Each tool leaves the others' marks on the object, so a change of tool removes no mark.
        let (kept, displaced): (Vec<_>, _) = before.into_iter().partition(|o| is_among(o, &after));
        Ok(Some(Self {
            previous: if displaced.is_empty() {
                kept
            } else {
                displaced
            },
            lost: protection::lost(&old, &new, next.tool),
            next: next.clone(),
        }))
    }

    fn describe(&self, object: &ObjectId) -> String {
        let Self {
            previous,
            next,
            lost,
        } = self;
        let namesake = match previous.contains(next) {
            true => " of another Argo CD installation",
            false => "",
        };
        let mut text = format!(
            "{object} belongs to {} and is being taken over by {next}{namesake}; \
             if both deploy it, each will keep undoing the other",
            listed(previous)
        );
        if !lost.is_empty() {
            text += &format!(
                ". This write drops {}, so the object can then be pruned",
                listed(lost)
            );
        }
        text
    }
}

fn listed(items: &[impl fmt::Display]) -> String {
    let texts: Vec<_> = items.iter().map(ToString::to_string).collect();
    texts.join(" and ")
}

/// The verdict of the built-in check.
pub fn review(settings: &Ownership, review: &Review) -> Result<Verdict, Failure> {
    let takeover = Takeover::of(review).map_err(|error| {
        Cause::Request.because(format_args!("can't read the object's metadata: {error}"))
    })?;
    let mut verdict = Verdict::default();
    if let Some(takeover) = takeover {
        let text = takeover.describe(&ObjectId::of(review));
        if settings.deny_protection_loss && !takeover.lost.is_empty() {
            // Flux would take 409 or 422 for "immutable", and with `force` delete the object.
            verdict.denial = Some(Denial {
                code: 403,
                reason: "Forbidden".into(),
                message: format!(
                    "{text}. Keep the protection, or remove it through the present owner first"
                ),
                ..Denial::default()
            });
        } else {
            verdict.warnings.push(text);
        }
    }
    Ok(verdict)
}

#[cfg(test)]
mod tests;
