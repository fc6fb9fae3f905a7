//! The `spec` of each kind, as it is written.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::{
    Action, AuditAnnotation, CelVariable, DenialReason, FailurePolicy, LabelSelector,
    MatchCondition, MatchPolicy, NotFoundAction, Rule,
};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct Policy {
    pub(super) param_kind: Option<ParamKind>,
    pub(super) match_constraints: Resources,
    pub(super) match_conditions: Vec<MatchCondition>,
    pub(super) variables: Vec<CelVariable>,
    pub(super) validations: Vec<Validation>,
    pub(super) audit_annotations: Vec<AuditAnnotation>,
    pub(super) failure_policy: Option<FailurePolicy>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Binding {
    pub(super) policy_name: String,
    pub(super) param_ref: Option<ParamRef>,
    #[serde(default)]
    pub(super) match_resources: Resources,
    pub(super) validation_actions: Vec<Action>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ParamKind {
    pub(super) api_version: String,
    pub(super) kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ParamRef {
    #[serde(default)]
    pub(super) name: String,
    #[serde(default)]
    pub(super) namespace: String,
    pub(super) selector: Option<LabelSelector>,
    #[serde(default)]
    pub(super) parameter_not_found_action: NotFoundAction,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct Resources {
    pub(super) resource_rules: Vec<Rule>,
    pub(super) exclude_resource_rules: Vec<Rule>,
    pub(super) namespace_selector: LabelSelector,
    pub(super) object_selector: LabelSelector,
    pub(super) match_policy: MatchPolicy,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Validation {
    pub(super) expression: String,
    #[serde(default)]
    pub(super) message: String,
    #[serde(default)]
    pub(super) message_expression: String,
    pub(super) reason: Option<DenialReason>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct Kyverno {
    pub(super) match_constraints: Resources,
    pub(super) match_conditions: Vec<MatchCondition>,
    pub(super) variables: Vec<CelVariable>,
    pub(super) validations: Vec<Validation>,
    pub(super) audit_annotations: Vec<AuditAnnotation>,
    pub(super) failure_policy: Option<FailurePolicy>,
    pub(super) validation_actions: Vec<Action>,
    pub(super) autogen: Autogen,
    pub(super) evaluation: Evaluation,
    pub(super) webhook_configuration: Webhook,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct Autogen {
    pub(super) pod_controllers: PodControllers,
    /// It only says who evaluates the policy.
    #[serde(rename = "validatingAdmissionPolicy")]
    _generated: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct PodControllers {
    pub(super) controllers: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Evaluation {
    pub(super) admission: Switch,
    pub(super) background: Switch,
    pub(super) mode: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Switch {
    pub(super) enabled: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct Webhook {
    pub(super) timeout_seconds: Option<u32>,
}
