//! A `cel` backend. The fields and their meaning are a ValidatingAdmissionPolicy's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A policy in CEL, which the gateway evaluates itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Cel {
    /// Values that later expressions read as `variables.NAME`.
    #[serde(default)]
    pub variables: Vec<CelVariable>,
    /// They must all be true.
    pub validations: Vec<Validation>,
}

/// A named value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CelVariable {
    /// Letters, digits and `_`.
    pub name: String,
    /// An expression over `object`, `oldObject`, `request` and the earlier variables.
    pub expression: String,
}

/// One requirement of a `cel` backend.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Validation {
    /// A boolean expression over `object`, `oldObject`, `request` and `variables`.
    pub expression: String,
    /// What a denial says. Without it, the expression.
    pub message: Option<String>,
    /// An expression for the message. If it gives no single line of text, `message` is used.
    pub message_expression: Option<String>,
    /// The reason of the denial's status.
    #[serde(default)]
    pub reason: DenialReason,
}

/// The reason of a denial's status.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DenialReason {
    /// HTTP 403.
    #[default]
    Forbidden = 403,
    /// HTTP 413.
    RequestEntityTooLarge = 413,
    /// HTTP 422. On this one, Flux with `force` deletes the live object.
    Invalid = 422,
}
