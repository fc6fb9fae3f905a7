//! A webhook as Kubernetes writes it.

use admission_gateway_config::{
    FailurePolicy, LabelSelector, MatchCondition, MatchPolicy, Operation, ReinvocationPolicy, Scope,
};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Webhook {
    pub(super) name: String,
    pub(super) client_config: ClientConfig,
    pub(super) rules: Option<Vec<Rule>>,
    pub(super) failure_policy: Option<FailurePolicy>,
    pub(super) match_policy: Option<MatchPolicy>,
    pub(super) namespace_selector: Option<LabelSelector>,
    pub(super) object_selector: Option<LabelSelector>,
    pub(super) match_conditions: Option<Vec<MatchCondition>>,
    pub(super) side_effects: Option<SideEffects>,
    pub(super) timeout_seconds: Option<u32>,
    pub(super) admission_review_versions: Option<Vec<String>>,
    pub(super) reinvocation_policy: Option<ReinvocationPolicy>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ClientConfig {
    pub(super) url: Option<String>,
    pub(super) service: Option<Service>,
    pub(super) ca_bundle: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Service {
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) path: Option<String>,
    pub(super) port: Option<u16>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Rule {
    /// Go reads a null as the empty text, which here is the core group.
    pub(super) api_groups: Option<Vec<Option<String>>>,
    pub(super) api_versions: Option<Vec<String>>,
    pub(super) operations: Option<Vec<Operation>>,
    pub(super) resources: Option<Vec<String>>,
    pub(super) scope: Option<Scope>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
pub(super) enum SideEffects {
    None,
    NoneOnDryRun,
    Some,
    Unknown,
}
