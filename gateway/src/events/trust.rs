//! Whose word it takes to post into an owner's namespace. Anyone can write owner marks.

use admission_gateway_backends::Review;
use admission_gateway_backends::ownership::{Marks, ObjectId, Owner, Tool};
use admission_gateway_config::{Events, Operation};

/// An owner to tell about an object. It is an API object, and its namespace is filled in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Claim {
    pub(super) owner: Owner,
    /// The mark is hearsay, and counts only if the owner's inventory lists the object.
    pub(super) needs_inventory: bool,
}

impl Claim {
    /// Whose share of a queue the work uses. A mark that may be forged must not use up its victim's.
    pub(super) fn payer(&self, object: &ObjectId) -> Owner {
        let mut payer = self.owner.clone();
        if self.needs_inventory {
            payer.namespace.clone_from(&object.namespace);
        }
        payer
    }
}

/// The owner on whose behalf this request was made, if the requester is to be believed.
pub(super) fn claim(settings: &Events, review: &Review) -> Option<Claim> {
    let user = review.user.username.as_str();
    let account = user.strip_prefix("system:serviceaccount:");
    let (home, account) = account.and_then(|rest| rest.split_once(':')).unzip();
    let is_flux = lists(&settings.flux.deployers, user);
    let is_argo = lists(&settings.argo_cd.deployers, user);
    if !(is_flux || is_argo || home.is_some()) || !review.sub_resource.is_empty() {
        return None;
    }

    // A deployer overwrites its own marks, but passes on whatever others a manifest holds.
    let acting = match account.and_then(Tool::named) {
        Some(tool) if is_flux => Some(tool),
        _ if is_argo && !is_flux => Some(Tool::ArgoCd),
        _ => Tool::writing(review),
    };
    let object = ObjectId::of(review);
    let read = |marks: &Marks, tool| {
        let owner = match &settings.argo_cd.instance_label {
            Some(key) if tool == Tool::ArgoCd => marks.labelled_application(key),
            _ => marks.owner(tool, &object),
        };
        located(settings, owner?)
    };
    let is_deployer = |tool| {
        if tool == Tool::ArgoCd {
            is_argo
        } else {
            is_flux
        }
    };
    let marks = Marks::read(&review.object().or_else(|| review.old_object())?).ok()?;
    let owner = [Tool::FluxKustomize, Tool::FluxHelm, Tool::ArgoCd]
        .into_iter()
        .filter(|tool| acting.is_none_or(|acting| acting == *tool))
        .filter_map(|tool| read(&marks, tool))
        .find(|owner| is_deployer(owner.tool) || home == Some(&owner.namespace))?;

    let was_there = || {
        let old = review.old_object().and_then(|old| Marks::read(&old).ok());
        old.and_then(|old| read(&old, owner.tool)).as_ref() == Some(&owner)
    };
    let needs_inventory = match review.operation {
        // Controllers update their own kinds, to add a finalizer say, whoever labelled them.
        Operation::Update if is_deployers_kind(&object) && was_there() => true,
        _ if !is_deployer(owner.tool) => false,
        // Helm deletes by its own records, whatever the live object's labels have become.
        Operation::Delete if owner.tool == Tool::FluxHelm => true,
        _ => acting.is_none() && home != Some(&owner.namespace),
    };
    Some(Claim {
        owner,
        needs_inventory,
    })
}

/// The owner that the stored object named. Nobody vouches for that mark.
pub(super) fn previous(settings: &Events, owner: Owner) -> Option<Claim> {
    Some(Claim {
        owner: located(settings, owner)?,
        needs_inventory: true,
    })
}

fn located(settings: &Events, mut owner: Owner) -> Option<Owner> {
    if owner.namespace.is_empty() {
        owner.namespace.clone_from(&settings.argo_cd.namespace);
    }
    (owner.tool != Tool::Helm).then_some(owner)
}

fn is_deployers_kind(object: &ObjectId) -> bool {
    object.group.ends_with(".toolkit.fluxcd.io")
        || object.group == "argoproj.io" && object.kind.starts_with("App")
}

fn lists(patterns: &[String], user: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => user.starts_with(start),
            None => pattern == user,
        })
}

#[cfg(test)]
mod tests;
