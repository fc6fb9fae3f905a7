//! The settings that keep a deployer from deleting an object.

use std::fmt;

use super::{Marks, Tool};

#[derive(Debug)]
pub(super) struct Protection {
    honoured_by: &'static [Tool],
    key: &'static str,
    value: &'static str,
}

static PROTECTIONS: [Protection; 4] = [
    Protection {
        honoured_by: &[Tool::FluxKustomize],
        key: "kustomize.toolkit.fluxcd.io/prune",
        value: "disabled",
    },
    Protection {
        honoured_by: &[Tool::FluxHelm, Tool::Helm],
        key: "helm.sh/resource-policy",
        value: "keep",
    },
    Protection {
        honoured_by: &[Tool::ArgoCd],
        key: "argocd.argoproj.io/sync-options",
        value: "Prune=false",
    },
    Protection {
        honoured_by: &[Tool::ArgoCd],
        key: "argocd.argoproj.io/sync-options",
        value: "Delete=false",
    },
];

impl Protection {
    fn is_on(&self, marks: &Marks) -> bool {
        let annotation = marks.annotation(self.key).unwrap_or_default();
        let is_value = |text: &str| text.eq_ignore_ascii_case(self.value);
        match self.honoured_by {
            [Tool::FluxKustomize] => {
                is_value(annotation) || marks.label(self.key).is_some_and(is_value)
            }
            [Tool::ArgoCd] => (annotation.split(',')).any(|option| option.trim() == self.value),
            _ => is_value(annotation.trim()),
        }
    }
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.key, self.value)
    }
}

/// What a write for the tool `next` drops. Trading another tool's protection for its own is no loss.
pub(super) fn lost(old: &Marks, new: &Marks, next: Tool) -> Vec<&'static Protection> {
    let binds = |protection: &Protection| protection.honoured_by.contains(&next);
    let protected = PROTECTIONS.iter().any(|one| binds(one) && one.is_on(new));
    PROTECTIONS
        .iter()
        .filter(|one| one.is_on(old) && !one.is_on(new) && (binds(one) || !protected))
        .collect()
}
