//! The `events` section.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Rule;

/// Warnings as Events on the Kustomization, HelmRelease or Application that owns the object.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Events {
    /// Publish Events.
    pub enabled: bool,
    /// Let a trusted deployer's dry runs publish too, once per object and content in 30 minutes.
    pub on_dry_run: bool,
    /// Recover the API server's own warnings by repeating writes as dry runs.
    pub probe: Probe,
    /// Who Flux is, and where its notification-controller listens.
    pub flux: Flux,
    /// Who Argo CD is, and how it marks objects.
    pub argo_cd: ArgoCd,
}

/// Recover the API server's own warnings by repeating writes as dry runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Probe {
    /// The creates and updates to repeat, matched on the API version that the deployer used.
    /// They must not reach subresources, Secrets, Events, Leases, or RBAC and admission objects.
    pub rules: Vec<Rule>,
}

/// Who Flux is, and where its notification-controller listens.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Flux {
    /// The usernames whose Flux labels may name an owner in any namespace. A final `*` stands for
    /// any ending.
    pub deployers: Vec<String>,
    /// notification-controller's event endpoint, so that tenants' Alerts deliver the warnings.
    pub notification_url: Option<String>,
}

/// Who Argo CD is, and how it marks objects.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ArgoCd {
    /// The usernames whose Argo CD marks may name an Application in any namespace. A final `*`
    /// stands for any ending.
    pub deployers: Vec<String>,
    /// Argo CD's own namespace, which its marks leave out.
    pub namespace: String,
    /// If Argo CD tracks by label alone, that label's key, such as `app.kubernetes.io/instance`.
    /// It is then read instead of the tracking annotation.
    pub instance_label: Option<String>,
}

impl Default for Flux {
    fn default() -> Self {
        Self {
            deployers: vec!["system:serviceaccount:flux-system:*".into()],
            notification_url: None,
        }
    }
}

impl Default for ArgoCd {
    fn default() -> Self {
        Self {
            deployers: vec!["system:serviceaccount:argocd:*".into()],
            namespace: "argocd".into(),
            instance_label: None,
        }
    }
}

impl Events {
    /// The rules of the probe, if it is on.
    pub fn probe_rules(&self) -> &[Rule] {
        if self.enabled { &self.probe.rules } else { &[] }
    }
}
