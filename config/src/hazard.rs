//! The `acceptedHazards` section.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A hazard that you have weighed, so that `check --strict` passes and `serve` does not log it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AcceptedHazard {
    /// The name that `check` prints after the hazard.
    pub name: HazardName,
    /// Accept it only on this route.
    #[serde(default)]
    pub route: Option<String>,
    /// Accept it only on this backend.
    #[serde(default)]
    pub backend: Option<String>,
    /// Why it is acceptable here.
    pub reason: String,
}

/// A kind of hazard.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub enum HazardName {
    Lockout,
    WiderOutage,
    Bypass,
    Exempt,
    Version,
    Secrets,
    NoEffect,
    Forgery,
}
