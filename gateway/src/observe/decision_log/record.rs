//! One line of the log. The format is public: add optional fields, and change none.

use std::collections::BTreeMap;
use std::time::Duration;

use admission_gateway_backends::{Cause, Labels, Resource, Review, json};
use admission_gateway_config::{Action, Operation};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::engine::decision::{Agreement, CacheUse, Call, Comparison, Effect, Phase};

pub(crate) const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    pub(crate) version: u32,
    pub(crate) time: Timestamp,
    pub(crate) configuration: String,
    pub(crate) phase: Phase,
    /// The path of the registration's entry, if the phase has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) entry: Option<String>,
    #[serde(flatten)]
    pub(crate) about: About,
    /// As in `Deployment/web`: the workload whose Pod, real or predicted, was judged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) workload: Option<String>,
    /// Whether this line only adds `shadows` to an earlier one with the same `uid` and `time`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) follow_up: bool,
    pub(crate) allowed: bool,
    pub(crate) elapsed_ms: f64,
    pub(crate) calls: Vec<CallRecord>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) shadows: Vec<ShadowRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) patch: Option<Box<RawValue>>,
    /// Backends that the request also reaches, through another entry or in the other phase.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) elsewhere: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) namespace_labels: Option<Labels>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) redacted: Vec<Redaction>,
    /// The AdmissionReview.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) review: Option<Box<RawValue>>,
}

/// Who asked for what.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct About {
    pub(crate) uid: String,
    pub(crate) operation: Operation,
    pub(crate) kind: String,
    pub(crate) resource: Resource,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) sub_resource: String,
    #[serde(default)]
    pub(crate) namespace: String,
    #[serde(default)]
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) user: String,
    #[serde(default)]
    pub(crate) dry_run: bool,
}

/// What the recorded review lacks.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Redaction {
    SecretValues,
    UserExtra,
    /// All of it: it was too large, or could not be redacted.
    #[serde(other)]
    Review,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CallRecord {
    pub(crate) backend: String,
    pub(crate) routes: Vec<String>,
    pub(crate) action: Action,
    /// What lowered the action: an exception's name, `(override)` or `(existing violation)`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) exception: Option<String>,
    /// Whether it was about the Pod that the written workload will make.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) template: bool,
    pub(crate) effect: Effect,
    pub(crate) cache: CacheUse,
    pub(crate) elapsed_ms: f64,
    /// Only a failure has a cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<Cause>,
    /// Only a denial or a failure has one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) message: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) audit_annotations: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) patch: Option<Box<RawValue>>,
}

/// How a shadow's answer compares with its primary's.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ShadowRecord {
    pub(crate) primary: String,
    pub(crate) result: Agreement,
    pub(crate) call: CallRecord,
}

impl About {
    pub(crate) fn new(review: &Review) -> Self {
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
impl std::fmt::Display for About {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} ", self.operation.as_str(), self.kind)?;
        if !self.namespace.is_empty() && self.resource.resource != "namespaces" {
            write!(f, "{}/", self.namespace)?;
        }
        f.write_str(&self.name)
    }
}

impl CallRecord {
    /// It copies the backend's words as they are: see [`crate::engine::secrets::withhold`].
    pub(crate) fn new(call: &Call) -> Self {
        let (verdict, failure) = (call.result.as_ref().ok(), call.result.as_ref().err());
        let denial = call.denial().map(|denial| denial.explanation());
        let message = denial.or(failure.map(|failure| &*failure.detail));
        let annotations = verdict.map(|verdict| verdict.audit_annotations.clone());
        Self {
            backend: call.backend.to_string(),
            routes: call.routes.iter().map(ToString::to_string).collect(),
            action: call.action,
            exception: call.waiver.as_ref().map(|waiver| waiver.name().to_owned()),
            template: call.about_template,
            effect: call.effect(),
            cache: call.cache,
            elapsed_ms: milliseconds(call.elapsed),
            cause: failure.map(|failure| failure.cause),
            message: message.unwrap_or_default().to_owned(),
            warnings: call.warnings().collect(),
            audit_annotations: annotations.unwrap_or_default(),
            patch: verdict
                .filter(|_| call.changes_object)
                .and_then(|verdict| raw_patch(&verdict.patch)),
        }
    }
}

impl ShadowRecord {
    /// `shadow` is the comparison's call, as it may be shown.
    pub(crate) fn new(comparison: &Comparison, shadow: &Call) -> Self {
        let mut call = CallRecord::new(shadow);
        // No client is told a shadow's warnings, but they may be what differs.
        call.warnings = (shadow.result.iter())
            .flat_map(|verdict| verdict.warnings.clone())
            .collect();
        Self {
            primary: comparison.primary.to_string(),
            result: comparison.result,
            call,
        }
    }
}

pub(crate) fn milliseconds(elapsed: Duration) -> f64 {
    elapsed.as_micros() as f64 / 1000.0
}

/// The patch on one line, however its backend laid it out.
pub(crate) fn raw_patch(patch: &[u8]) -> Option<Box<RawValue>> {
    serde_json::value::to_raw_value(&json::parse(patch).ok()?).ok()
}
