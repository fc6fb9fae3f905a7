//! The settings that keep a deployer from deleting an object.

use std::fmt;

use super::{Marks, Tool};

const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
const HELM_POLICY: &str = "helm.sh/resource-policy";
const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";

#[derive(Debug)]
pub(super) struct Protection {
    honoured_by: &'static [Tool],
    key: &'static str,
    value: &'static str,
    against: Removal,
}

/// Why a deployer would delete an object. Only Argo CD has a separate protection for each reason.
#[derive(Debug, PartialEq)]
enum Removal {
    /// The object is no longer in its owner's manifests.
    Prune,
    /// Its owner is deleted.
    Delete,
}

static PROTECTIONS: [Protection; 6] = [
    Protection {
        honoured_by: &[Tool::FluxKustomize],
        key: FLUX_PRUNE,
        value: "disabled",
        against: Removal::Prune,
    },
    Protection {
        honoured_by: &[Tool::FluxHelm, Tool::Helm, Tool::ArgoCd],
        key: HELM_POLICY,
        value: "keep",
        against: Removal::Delete,
    },
    Protection::sync_option("Prune=false", Removal::Prune),
    Protection::sync_option("Prune=confirm", Removal::Prune),
    Protection::sync_option("Delete=false", Removal::Delete),
    Protection::sync_option("Delete=confirm", Removal::Delete),
];

impl Protection {
    const fn sync_option(value: &'static str, against: Removal) -> Self {
        Self {
            honoured_by: &[Tool::ArgoCd],
            key: ARGO_OPTIONS,
            value,
            against,
        }
    }

    fn is_on(&self, marks: &Marks) -> bool {
        let annotation = marks.annotation(self.key).unwrap_or_default();
        let is_value = |text: &str| text.eq_ignore_ascii_case(self.value);
        match self.key {
            FLUX_PRUNE => is_value(annotation) || marks.label(self.key).is_some_and(is_value),
            ARGO_OPTIONS => (annotation.split(',')).any(|option| option.trim() == self.value),
            _ => is_value(annotation.trim()),
        }
    }
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.key, self.value)
    }
}

/// The protection that a write removes. It does not count if the object moves to the tool `next`
/// and gets that tool's protection instead.
pub(super) fn lost(old: &Marks, new: &Marks, next: Tool) -> Vec<&'static Protection> {
    let binds = |protection: &Protection| protection.honoured_by.contains(&next);
    let is_replaced = |dropped: &Protection| {
        let mut in_force = PROTECTIONS.iter().filter(|p| binds(p) && p.is_on(new));
        in_force.any(|other| !binds(dropped) || other.against == dropped.against)
    };
    PROTECTIONS
        .iter()
        .filter(|one| one.is_on(old) && !one.is_on(new) && !is_replaced(one))
        .collect()
}
