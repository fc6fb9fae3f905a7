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
    /// Also tell Flux's notification-controller.
    pub flux: Flux,
}

/// Recover the API server's own warnings by repeating writes as dry runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Probe {
    /// The writes to repeat.
    pub rules: Vec<Rule>,
}

/// Flux's notification-controller.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Flux {
    /// Its event endpoint, so that tenants' Alerts deliver the warnings.
    pub notification_url: Option<String>,
}

impl Events {
    /// The rules of the probe, if it is on.
    pub fn probe_rules(&self) -> &[Rule] {
        if self.enabled { &self.probe.rules } else { &[] }
    }
}
