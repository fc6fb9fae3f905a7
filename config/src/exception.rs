//! The `exceptions` section.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::file::given;
use crate::units::written_as_text;
use crate::{Action, LabelSelector};

/// Lowers the action of some backends for some objects. Everything given must match.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(extend("required" = ["name", "backends", "reason"]))]
pub struct Exception {
    /// Shown in warnings, logs and metrics. Letters, digits, `.`, `_` and `-`.
    pub name: String,
    /// The backends whose verdicts are not enforced. They are still called.
    pub backends: Vec<String>,
    /// The namespaces in which it holds. A name may end in `*`. This or `clusterScoped` is required.
    pub namespaces: Vec<String>,
    /// It holds for objects without a namespace, Namespaces among them.
    pub cluster_scoped: bool,
    /// Such as `Deployment/web`: the workload, its Pods, and what operating it takes.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub workloads: Option<Vec<String>>,
    /// Such as `Service/web`. With `workloads`, being on either list is enough. In both, a generated name may end in `*`.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub objects: Option<Vec<String>>,
    /// The labels of the object, or of the Pod that a workload will make.
    #[serde(
        deserialize_with = "selector",
        skip_serializing_if = "LabelSelector::is_empty"
    )]
    pub object_selector: LabelSelector,
    /// Who makes the request. A name may end in `*`.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub users: Option<Vec<String>>,
    /// A regular expression that must match the backend's whole message.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The only violations that it covers, in the backend's words. `{name}` stands for a generated name.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub violations: Option<Vec<String>>,
    /// The IDs of the checks of a `podSecurity` backend that are waived. The others stay in force.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub checks: Option<Vec<String>>,
    /// The action that takes the place of the route's. Under `Audit` the client sees nothing.
    #[schemars(with = "String", extend("enum" = ["Audit", "Warn"]))]
    pub action: Action,
    /// The last day, in UTC, or an RFC 3339 time. Without it, the exception never ends.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub until: Option<Until>,
    /// Why, such as the number of a ticket.
    pub reason: String,
    /// Who answers for it, such as a team. Warnings, Events and Reports name them.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

impl Exception {
    /// The empty name stands for objects without a namespace.
    pub fn holds_in(&self, namespace: &str) -> bool {
        match namespace {
            "" => self.cluster_scoped,
            _ => is_listed(&self.namespaces, namespace),
        }
    }

    /// Whether its `until` has passed.
    pub fn has_ended(&self, now: Timestamp) -> bool {
        self.until.is_some_and(|until| until.end() <= now)
    }

    /// Whether it covers only some of what a backend may object to.
    pub fn is_narrowed(&self) -> bool {
        self.message.is_some() || self.violations.is_some() || self.checks.is_some()
    }
}

/// Whether a list of names has this one. An entry that ends in `*` stands for all that start so.
pub fn is_listed(patterns: &[String], name: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => pattern == name,
        })
}

fn selector<'de, D: Deserializer<'de>>(source: D) -> Result<LabelSelector, D::Error> {
    let selector = LabelSelector::deserialize(source)?;
    if selector.is_empty() {
        return Err(de::Error::custom(
            "`objectSelector` is empty; leave it out to cover objects with any labels",
        ));
    }
    Ok(selector)
}

impl Default for Exception {
    fn default() -> Self {
        Self {
            name: String::new(),
            backends: Vec::new(),
            namespaces: Vec::new(),
            cluster_scoped: false,
            workloads: None,
            objects: None,
            object_selector: LabelSelector::default(),
            users: None,
            message: None,
            violations: None,
            checks: None,
            action: Action::Warn,
            until: None,
            reason: String::new(),
            owner: None,
        }
    }
}

/// When something ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Until {
    /// At the end of this day in UTC.
    Day(Date),
    /// At this time.
    Time(Timestamp),
}

impl Until {
    /// The first instant at which it no longer holds.
    pub fn end(self) -> Timestamp {
        match self {
            Self::Day(day) => {
                let midnight = day.tomorrow().and_then(|next| next.to_zoned(TimeZone::UTC));
                midnight.map_or(Timestamp::MAX, |midnight| midnight.timestamp())
            }
            Self::Time(time) => time,
        }
    }
}

impl FromStr for Until {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A time without an offset would parse as its day, and so last longer than was meant.
        let until = match text.len() {
            10 => text.parse().map(Self::Day),
            _ => text.parse().map(Self::Time),
        };
        until.map_err(|_| {
            format!("{text:?} is neither a day such as 2027-01-24 nor a time such as 2027-01-24T18:00:00Z")
        })
    }
}

impl fmt::Display for Until {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Day(day) => day.fmt(f),
            Self::Time(time) => time.fmt(f),
        }
    }
}

written_as_text!(Until, {
    "description": "A day such as 2027-01-24, or an RFC 3339 time.",
    "type": "string",
});
