//! A `podSecurity` backend.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::written_as_text;

/// Kubernetes' Pod Security Standards, which the gateway checks itself.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PodSecurity {
    /// The standard that Pods must meet.
    pub level: Level,
    /// The standard as this release of Kubernetes has it, from v1.19 to v1.37.
    #[serde(default)]
    pub version: Release,
}

/// One of the Pod Security Standards.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// It rules out the known ways to gain privileges.
    Baseline,
    /// It asks for hardening too.
    Restricted,
}

/// The minor version of a release of Kubernetes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Release(pub u32);

impl PodSecurity {
    /// Kubernetes' IDs of the checks, in the order in which it reports them.
    pub const CHECKS: [&str; 19] = [
        "appArmorProfile",
        "capabilities_baseline",
        "hostNamespaces",
        "hostPathVolumes",
        "hostPorts",
        "hostProbesAndHostLifecycle",
        "privileged",
        "procMount",
        "seLinuxOptions",
        "seccompProfile_baseline",
        "sysctls",
        "windowsHostProcess",
        "allowPrivilegeEscalation",
        "capabilities_restricted",
        "procMount_restricted",
        "restrictedVolumes",
        "runAsNonRoot",
        "runAsUser",
        "seccompProfile_restricted",
    ];
}

/// As in `baseline:v1.34`.
impl fmt::Display for PodSecurity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = format!("{:?}", self.level).to_lowercase();
        write!(f, "{level}:{}", self.version)
    }
}

impl Release {
    const KNOWN: RangeInclusive<u32> = 19..=37;
}

/// The newest release whose own verdicts the tests compare with. Later ones are more lenient.
impl Default for Release {
    fn default() -> Self {
        Self(34)
    }
}

impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "latest" {
            return Ok(Self::default());
        }
        let minor = text.strip_prefix("v1.").and_then(|rest| rest.parse().ok());
        let known = minor.filter(|minor| Self::KNOWN.contains(minor));
        known.map(Self).ok_or_else(|| {
            let (first, last) = Self::KNOWN.into_inner();
            format!("{text:?} is not a version from v1.{first} to v1.{last}, written with its `v`")
        })
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1.{}", self.0)
    }
}

written_as_text!(Release, {
    "description": "A release of Kubernetes, such as v1.34.",
    "type": "string",
});
