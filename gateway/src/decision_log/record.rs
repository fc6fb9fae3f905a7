//! One line of the log. The format is public: add optional fields, and change none.

use std::collections::BTreeMap;
use std::time::Duration;

use admission_gateway_backends::{Cause, Labels, Resource, Review, json};
use admission_gateway_config::{Action, Operation};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::call::{CacheUse, Call, Effect, Phase};
use crate::secrets::{REDACTED, Secrets};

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
    pub(crate) allowed: bool,
    pub(crate) elapsed_ms: f64,
    pub(crate) calls: Vec<CallRecord>,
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

/// A call without the request's secrets.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CallRecord {
    pub(crate) backend: String,
    pub(crate) routes: Vec<String>,
    pub(crate) action: Action,
    pub(crate) effect: Effect,
    pub(crate) cache: CacheUse,
    pub(crate) elapsed_ms: f64,
    /// Of a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<Cause>,
    /// Of a denial or a failure.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) message: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) audit_annotations: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) patch: Option<Box<RawValue>>,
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
    pub(crate) fn new(call: &Call, review: &Review, secrets: &Secrets<'_>) -> Self {
        let scrub = |text: &str| secrets.scrub(text).into_owned();
        let (verdict, failure) = (call.result.as_ref().ok(), call.result.as_ref().err());
        let denial = call.denial().map(|denial| denial.explanation());
        let annotations = verdict.iter().flat_map(|v| &v.audit_annotations);
        Self {
            backend: call.backend.to_string(),
            routes: call.routes.iter().map(ToString::to_string).collect(),
            action: call.action,
            effect: call.effect(),
            cache: call.cache,
            elapsed_ms: milliseconds(call.elapsed),
            cause: failure.map(|failure| failure.cause),
            message: scrub(denial.or(failure.map(|f| &*f.detail)).unwrap_or_default()),
            warnings: call.warnings().map(|text| scrub(&text)).collect(),
            audit_annotations: annotations.map(|(k, v)| (scrub(k), scrub(v))).collect(),
            patch: verdict
                .filter(|_| call.changes_object)
                .and_then(|verdict| redacted_patch(&verdict.patch, review, secrets)),
        }
    }
}

pub(crate) fn milliseconds(elapsed: Duration) -> f64 {
    elapsed.as_micros() as f64 / 1000.0
}

/// A patch of a Secret may hold values that the request never had, so it keeps none.
pub(crate) fn redacted_patch(
    patch: &[u8],
    review: &Review,
    secrets: &Secrets<'_>,
) -> Option<Box<RawValue>> {
    let mut patch = json::parse(patch).ok()?;
    if review.holds_secrets() {
        let operations = patch.as_array_mut()?.iter_mut();
        for (key, value) in operations.filter_map(Value::as_object_mut).flatten() {
            if !["op", "path", "from"].contains(&key.as_str()) {
                *value = REDACTED.into();
            }
        }
    }
    scrub_texts(&mut patch, secrets);
    serde_json::value::to_raw_value(&patch).ok()
}

fn scrub_texts(value: &mut Value, secrets: &Secrets<'_>) {
    match value {
        Value::String(text) if text != REDACTED => *text = secrets.scrub(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|item| scrub_texts(item, secrets)),
        Value::Object(members) => members.values_mut().for_each(|v| scrub_texts(v, secrets)),
        _ => {}
    }
}
