//! A decision, in the form of the log's lines. The format is public: add optional fields, and change none.
//!
//! The manual's page on the decision log says what each field holds.
#![allow(missing_docs)]

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Not;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::{Cause, Labels, Resource, Review};
use admission_gateway_config::{Action, Operation};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Agreement, CacheUse, Identity, Outcome, Owner, Phase, RecordedPatch, RecordedReview, Redaction,
    Text,
};

pub const VERSION: u32 = 1;
/// These stand for an exception's name in [`CallRecord::exception`]. No real name has brackets.
pub const OVERRIDE: &str = "(override)";
pub const EXISTING_VIOLATION: &str = "(existing violation)";

/// A backend's name. Unlike its position in the file, it survives a reload.
pub type BackendId = Arc<str>;
/// A route's name.
pub type RouteId = Arc<str>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub version: u32,
    pub time: Timestamp,
    pub configuration: Arc<str>,
    pub phase: Phase,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<String>,
    #[serde(flatten)]
    pub about: About,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<Owner>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub follow_up: bool,
    pub allowed: bool,
    pub elapsed_ms: f64,
    pub calls: Vec<CallRecord>,
    /// Only a brief record leaves anything out.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub calls_left_out: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shadows: Vec<ShadowRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch: Option<RecordedPatch>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub elsewhere: Vec<BackendId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_labels: Option<Labels>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_object: Option<Box<serde_json::Value>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub redacted: Vec<Redaction>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<RecordedReview>,
}

/// Who asked for what.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct About {
    pub uid: String,
    pub operation: Operation,
    pub kind: String,
    pub resource: Resource,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub sub_resource: String,
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub user: String,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallRecord {
    pub backend: BackendId,
    pub routes: Vec<RouteId>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub routes_left_out: usize,
    pub action: Action,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exception: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub check_exceptions: Vec<Arc<str>>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub template: bool,
    pub effect: Outcome,
    pub cache: CacheUse,
    #[serde(default)]
    pub started_ms: f64,
    pub elapsed_ms: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub message: Text,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Text>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub audit_warnings: Vec<Text>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub warnings_left_out: usize,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub audit_annotations: BTreeMap<Text, Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch: Option<RecordedPatch>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub existing_violation: Option<bool>,
    /// Present if the call let through what it would refuse under `Deny`. Only the status page and `scan` get it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objects_to: Option<Arc<Identity>>,
}

/// How a shadow's answer compares with its primary's.
#[derive(Clone, Serialize, Deserialize)]
pub struct ShadowRecord {
    pub primary: BackendId,
    pub result: Agreement,
    pub call: CallRecord,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

pub fn milliseconds(elapsed: Duration) -> f64 {
    elapsed.as_micros() as f64 / 1000.0
}

impl Record {
    /// What the API server was told: one of [`Outcome::VERDICTS`].
    pub fn verdict(&self) -> Outcome {
        match self.allowed {
            true if self.patch.is_some() => Outcome::Patched,
            true => Outcome::Allowed,
            false if self.calls.iter().any(|call| call.effect == Outcome::Denied) => {
                Outcome::Denied
            }
            false => Outcome::FailedClosed,
        }
    }

    /// The most remarkable thing that happened. What a shadow says is no part of it.
    pub fn outcome(&self) -> Outcome {
        let remarks = self
            .calls
            .iter()
            .map(CallRecord::outcome)
            .filter(|one| one.is_remarkable());
        remarks.fold(self.verdict(), Outcome::max)
    }

    /// As in `Deployment/web`: the workload, if there is one, since each of its Pods has a new name.
    pub fn object(&self) -> String {
        let own = || format!("{}/{}", self.about.kind, self.about.name);
        self.workload.clone().unwrap_or_else(own)
    }

    /// Its own calls, then those to shadows.
    pub fn all_calls(&self) -> impl Iterator<Item = &CallRecord> {
        self.calls
            .iter()
            .chain(self.shadows.iter().map(|one| &one.call))
    }

    /// The shadows that did not answer as their primaries did.
    pub fn differences(&self) -> impl Iterator<Item = &ShadowRecord> {
        self.shadows
            .iter()
            .filter(|one| one.result != Agreement::Same)
    }

    /// The text without the object's name, in which alone the messages about sibling Pods differ.
    pub fn nameless(&self, text: &str) -> String {
        match self.about.name.as_str() {
            "" => text.to_owned(),
            name => text.replace(name, ""),
        }
    }
}

impl About {
    pub fn new(review: &Review) -> Self {
        Self {
            uid: review.uid.clone(),
            operation: review.operation,
            kind: review.kind.kind.clone(),
            resource: review.resource.clone(),
            sub_resource: review.sub_resource.clone(),
            namespace: review.namespace.clone(),
            name: review.object_name().to_owned(),
            user: review.user.username.clone(),
            dry_run: review.dry_run,
        }
    }
}

/// As in `CREATE Pod shop/web`.
impl fmt::Display for About {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ", self.operation.as_str(), self.kind)?;
        if !self.namespace.is_empty() && self.resource.resource != "namespaces" {
            write!(f, "{}/", self.namespace)?;
        }
        f.write_str(&self.name)
    }
}

impl CallRecord {
    /// Its effect, unless its warnings are more remarkable.
    pub fn outcome(&self) -> Outcome {
        match self.own_warnings().next() {
            Some(_) => self.effect.max(Outcome::Warned),
            None => self.effect,
        }
    }

    /// The backend's warnings, without the one that the gateway makes of an objection under `Warn`.
    pub fn own_warnings(&self) -> impl Iterator<Item = &Text> {
        let objects = self.effect == Outcome::WouldDeny || self.cause.is_some();
        let is_softened = objects && self.action == Action::Warn;
        self.warnings
            .iter()
            .skip(is_softened.into())
            .chain(&self.audit_warnings)
    }

    /// The backend's reason, if it denied, whatever the action made of that.
    pub fn denial(&self) -> Option<&Text> {
        matches!(self.effect, Outcome::Denied | Outcome::WouldDeny).then_some(&self.message)
    }

    /// The names of all that waived the call, or some of its checks.
    pub fn waivers(&self) -> impl Iterator<Item = &Arc<str>> {
        self.exception.iter().chain(&self.check_exceptions)
    }

    /// Its message, with what it was about and what lowered its action.
    pub fn describe(&self) -> String {
        let subject = if self.template { "Pod template: " } else { "" };
        format!(
            "{subject}{}{}",
            self.message,
            describe_waiver(&self.exception)
        )
    }
}

/// As in ` (exception legacy)`, or nothing.
pub fn describe_waiver(exception: &Option<Arc<str>>) -> String {
    match exception {
        Some(name) if name.starts_with('(') => format!(" {name}"),
        Some(name) => format!(" (exception {name})"),
        None => String::new(),
    }
}

impl ShadowRecord {
    /// What the shadow did, as compared with its primary.
    pub fn describe(&self) -> String {
        let Self { primary, call, .. } = self;
        match self.result {
            Agreement::Same => format!("agrees with {primary}"),
            Agreement::Verdict if call.effect == Outcome::WouldDeny => {
                format!("denies what {primary} allows: {}", call.describe())
            }
            Agreement::Verdict => format!("allows what {primary} denies"),
            Agreement::Patch => format!("patches differently from {primary}"),
            Agreement::Warnings => format!("warns differently from {primary}: {:?}", call.warnings),
            Agreement::Failed => format!("could not be compared with {primary}: {}", call.message),
        }
    }
}
