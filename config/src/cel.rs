//! A `cel` backend. The fields and their meaning are a ValidatingAdmissionPolicy's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::MatchCondition;
use crate::file::given;

/// A policy in CEL, which the gateway evaluates itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Cel {
    /// What expressions read as `params`.
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub params: Option<AnyValue>,
    /// Instead of `params`: the policy is evaluated once for each of these, and must hold for all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub param_objects: Option<ParamObjects>,
    /// The policy allows whatever makes one of these false. Unlike a route's, they can read `params`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_conditions: Vec<MatchCondition>,
    /// Values that later expressions read as `variables.NAME`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<CelVariable>,
    /// They must all be true.
    pub validations: Vec<Validation>,
    /// Values for the API server's audit log.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub audit_annotations: Vec<AuditAnnotation>,
}

/// Any YAML, read as kubectl reads it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AnyValue(pub Value);

/// The parameter objects of a policy.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ParamObjects {
    /// The objects, such as ConfigMaps.
    pub items: Vec<AnyValue>,
    /// Only those count whose `metadata.namespace` is the request's.
    pub per_namespace: bool,
    /// What it means if there is none.
    pub parameter_not_found_action: NotFoundAction,
}

/// What it means if a request has no parameter object.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NotFoundAction {
    /// The request passes.
    Allow,
    /// The request is denied, unless `failurePolicy` is `Ignore`.
    #[default]
    Deny,
}

/// A value for the audit log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AuditAnnotation {
    /// Up to 63 letters and digits, with `.`, `_` or `-` between them.
    pub key: String,
    /// An expression that gives a string. Null or an empty one adds no annotation.
    pub value_expression: String,
}

/// How much of a Namespace is needed. Later ones are more.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum NamespaceNeed {
    /// None of it.
    #[default]
    Nothing,
    /// Its name and its labels.
    Labels,
    /// Its annotations and all the rest too.
    Whole,
}

impl Cel {
    /// Every expression with its place, variables first.
    pub fn expressions(&self) -> impl Iterator<Item = (String, &str)> {
        let at = |list, index: usize, key| format!("cel.{list}[{index}].{key}");
        let variables = (0..).zip(&self.variables);
        let variables =
            variables.map(move |(n, one)| (at("variables", n, "expression"), &*one.expression));
        let conditions = (0..).zip(&self.match_conditions);
        let conditions = conditions
            .map(move |(n, one)| (at("matchConditions", n, "expression"), &*one.expression));
        let validations = (0..).zip(&self.validations).flat_map(move |(n, one)| {
            let message = one.message_expression.as_deref();
            let message = message.map(|source| (at("validations", n, "messageExpression"), source));
            [(at("validations", n, "expression"), &*one.expression)]
                .into_iter()
                .chain(message)
        });
        let annotations = (0..).zip(&self.audit_annotations);
        let annotations = annotations.map(move |(n, one)| {
            (
                at("auditAnnotations", n, "valueExpression"),
                &*one.value_expression,
            )
        });
        variables
            .chain(conditions)
            .chain(validations)
            .chain(annotations)
    }

    /// What its expressions read of `namespaceObject`. It goes by their text, and in doubt asks for more.
    pub fn namespace_need(&self) -> NamespaceNeed {
        const OF_LABELS: [&str; 4] = [".metadata.labels", ".metadata.name", "==null", "!=null"];
        let uses = self
            .expressions()
            .flat_map(|(_, source)| source.split("namespaceObject").skip(1));
        let needs = uses.map(|rest| {
            let rest = rest.replace(|c: char| c == '?' || c.is_whitespace(), "");
            match OF_LABELS.iter().any(|start| rest.starts_with(start)) {
                true => NamespaceNeed::Labels,
                false => NamespaceNeed::Whole,
            }
        });
        needs.max().unwrap_or_default()
    }
}

/// A named value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CelVariable {
    /// Letters, digits and `_`.
    pub name: String,
    /// An expression, which may read the earlier variables.
    pub expression: String,
}

/// One requirement of a `cel` backend.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Validation {
    /// A boolean expression over `object`, `oldObject`, `request`, `params`, `namespaceObject` and `variables`.
    pub expression: String,
    /// What a denial says. Without it, the expression.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// An expression for the message. If it gives no single line of text, `message` is used.
    #[serde(skip_serializing_if = "Option::is_none")]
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
