//! Decides whether to believe the labels and annotations that name an object's owner. Anyone can
//! write these marks, and an Event goes into the owner's namespace.

use admission_gateway_backends::Review;
use admission_gateway_backends::ownership::{Marks, ObjectId, Owner, Tool};
use admission_gateway_config::{Events, Operation, is_listed};

const TOOLS: [Tool; 3] = [Tool::FluxKustomize, Tool::FluxHelm, Tool::ArgoCd];

/// An owner to tell about an object. It is an API object, and its namespace is filled in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Claim {
    pub(super) owner: Owner,
    /// The mark may be forged, and counts only if the owner's inventory lists the object.
    pub(super) needs_inventory: bool,
    /// The namespace of an account that Argo CD may be impersonating. An Application with this
    /// destination need not list the object: its inventory lacks hooks that are yet to run.
    pub(super) account_namespace: Option<String>,
}

impl Claim {
    /// The owner whose quota in a queue this work uses. A forged mark must not use up the quota of
    /// the owner that it names, so an unconfirmed claim is charged to the object's namespace.
    pub(super) fn quota_owner(&self, object: &ObjectId) -> Owner {
        let mut quota_owner = self.owner.clone();
        if self.needs_inventory {
            quota_owner.namespace.clone_from(&object.namespace);
        }
        quota_owner
    }
}

/// The owner on whose behalf this request was made, if the requester is to be believed.
pub(super) fn claim(settings: &Events, review: &Review) -> Option<Claim> {
    let user = review.user.username.as_str();
    let (account_namespace, account) = service_account(user).unzip();
    let is_flux = is_listed(&settings.flux.deployers, user);
    let is_argo = is_listed(&settings.argo_cd.deployers, user);
    if !(is_flux || is_argo || account_namespace.is_some()) || !review.sub_resource.is_empty() {
        return None;
    }

    // A deployer overwrites its own marks, but passes on whatever others a manifest holds.
    let acting = match account.and_then(Tool::named) {
        Some(tool) if is_flux => Some(tool),
        _ if is_argo && !is_flux => Some(Tool::ArgoCd),
        _ => Tool::writing(review),
    };
    let object = ObjectId::of(review);
    let read = |marks: &Marks, tool| named_owner(settings, marks, tool, &object);
    let is_deployer = |tool| {
        if tool == Tool::ArgoCd {
            is_argo
        } else {
            is_flux
        }
    };
    let marks = Marks::read(&review.object().or_else(|| review.old_object())?).ok()?;
    let mut owners = TOOLS
        .into_iter()
        .filter(|tool| acting.is_none_or(|acting| acting == *tool))
        .filter_map(|tool| read(&marks, tool));
    let is_believed =
        |owner: &Owner| is_deployer(owner.tool) || account_namespace == Some(&owner.namespace);
    let Some(owner) = owners.clone().find(is_believed) else {
        // Argo CD impersonates an account of the destination namespace, not of the Application's.
        let may_be_argo =
            acting == Some(Tool::ArgoCd) || account_namespace == Some(&object.namespace);
        return Some(Claim {
            owner: owners.find(|owner| owner.tool == Tool::ArgoCd && may_be_argo && !is_flux)?,
            needs_inventory: true,
            account_namespace: account_namespace.map(str::to_owned),
        });
    };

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
        _ => acting.is_none() && account_namespace != Some(&owner.namespace),
    };
    Some(Claim {
        owner,
        needs_inventory,
        account_namespace: None,
    })
}

/// The owner that the stored object named. Anyone may have written that mark.
pub(super) fn previous(settings: &Events, owner: Owner) -> Option<Claim> {
    Some(Claim {
        owner: located(settings, owner)?,
        needs_inventory: true,
        account_namespace: None,
    })
}

/// The owners that a stored object's marks name. Anyone may have written those too.
pub(super) fn marked(settings: &Events, marks: &Marks, object: &ObjectId) -> Vec<Claim> {
    let claim = |tool| previous(settings, named_owner(settings, marks, tool, object)?);
    TOOLS.into_iter().filter_map(claim).collect()
}

/// The namespace and the name of the service account that has this username.
pub(super) fn service_account(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix("system:serviceaccount:")?.split_once(':')
}

fn named_owner(settings: &Events, marks: &Marks, tool: Tool, object: &ObjectId) -> Option<Owner> {
    let owner = match &settings.argo_cd.instance_label {
        Some(key) if tool == Tool::ArgoCd => marks.labelled_application(key),
        _ => marks.owner(tool, object),
    };
    located(settings, owner?)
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

#[cfg(test)]
mod tests;
