//! The `routes` section. The matching fields are Kubernetes' own.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Pointer, Team};

/// Sends the requests that match to some backends.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(extend("required" = ["name", "match", "backends"]))]
pub struct Route {
    /// Shown in logs and metrics. Letters, digits, `.`, `_` and `-`.
    pub name: String,
    /// Whom to ask about it, such as a team or a chat channel. A denial ends with it, unless the backend has an owner.
    pub owner: Option<String>,
    /// What it is for, as `policies` and the status page show it.
    pub description: Option<String>,
    /// Which requests. Everything given must match.
    #[serde(rename = "match")]
    pub matcher: Match,
    /// The names of the backends to ask.
    pub backends: Vec<String>,
    /// What their verdicts do.
    pub action: Action,
    /// Also judge Deployments, StatefulSets, DaemonSets, ReplicaSets, ReplicationControllers, Jobs and CronJobs by the Pod that they will make. Never stricter than `action`.
    #[schemars(with = "Option<String>", extend("enum" = ["Warn", "Deny", null]))]
    pub workloads: Option<Action>,
    /// With `Warn`, what already breaks the policy can still be updated and keeps its Pods.
    #[schemars(with = "String", extend("enum" = ["Warn", "Deny"]))]
    pub existing_violations: Action,
    /// The team whose file holds it.
    #[serde(skip)]
    pub team: Option<Arc<Team>>,
}

impl Route {
    /// Whether it has `existingViolations: Warn`, and takes Pods.
    pub(crate) fn tolerates_pods(&self) -> bool {
        self.existing_violations == Action::Warn && self.takes_pods()
    }

    /// Whether a rule takes the creation of a Pod.
    pub fn takes_pods(&self) -> bool {
        let lists =
            |values: &[String], wanted: &[&str]| values.iter().any(|v| wanted.contains(&&**v));
        self.matcher.rules.iter().any(|rule| {
            rule.takes_group("")
                && lists(&rule.api_versions, &["v1", "*"])
                && lists(&rule.resources, &["pods", "pods/*", "*", "*/*"])
                && rule.scope != Scope::Cluster
                && (rule.operations.iter()).any(|o| matches!(o, Operation::Create | Operation::Any))
        })
    }
}

/// A custom resource that makes Pods from a template.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PodTemplate {
    /// Its API group, such as `argoproj.io`.
    pub group: String,
    /// Its plural name, such as `rollouts`.
    pub resource: String,
    /// Where the template, with its `metadata` and `spec`, lies in the object.
    pub pointer: Pointer,
}

/// What a backend's verdict does. Later ones are stricter.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Action {
    /// The backend is called off the request path, and its verdict is only recorded.
    Audit,
    /// A denial becomes a warning, and a failure never blocks.
    Warn,
    /// The verdict is enforced, and patches apply.
    #[default]
    Deny,
}

/// Which requests a route takes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Match {
    /// Any one rule suffices.
    pub rules: Vec<Rule>,
    /// A request that one of these takes is left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude_rules: Vec<Rule>,
    /// The labels of the object's namespace. Needs a connection to the cluster.
    pub namespace_selector: LabelSelector,
    /// The labels of the new or the old object.
    pub object_selector: LabelSelector,
    /// CEL expressions that must all be true.
    pub match_conditions: Vec<MatchCondition>,
    /// Whether a rule also takes other API versions of its resources.
    pub match_policy: MatchPolicy,
}

/// Operations on resources.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rule {
    /// Such as `apps`, `""` for the core group, or `"*"`.
    pub api_groups: Vec<String>,
    /// Such as `v1`, or `"*"`.
    pub api_versions: Vec<String>,
    /// `CREATE`, `UPDATE`, `DELETE`, `CONNECT`, or `"*"`.
    pub operations: Vec<Operation>,
    /// Such as `pods`, `pods/exec`, `"*"` for all but subresources, or `"*/*"`.
    pub resources: Vec<String>,
    /// Only the objects with these names. Without any, all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
    /// `Cluster`, `Namespaced`, or `"*"`.
    #[serde(default, skip_serializing_if = "Scope::is_any")]
    pub scope: Scope,
}

/// What a request does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    /// A new object.
    Create,
    /// A change, by any means.
    Update,
    /// A removal.
    Delete,
    /// Such as exec or port-forward.
    Connect,
    /// In a rule, all of them.
    #[serde(rename = "*")]
    Any,
}

impl Operation {
    /// As Kubernetes spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
            Self::Any => "*",
        }
    }
}

/// Whether a resource lives in a namespace.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Scope {
    /// It does not. Namespaces themselves count here.
    Cluster,
    /// It does.
    Namespaced,
    /// Either.
    #[default]
    #[serde(rename = "*")]
    Any,
}

impl Scope {
    fn is_any(&self) -> bool {
        *self == Self::Any
    }
}

/// Whether a rule also takes other API versions of its resources.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MatchPolicy {
    /// Only the versions that it names.
    Exact,
    /// Any version, converted to one that it names.
    #[default]
    Equivalent,
}

/// A Kubernetes label selector. An empty one matches everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct LabelSelector {
    /// Labels that must have these values.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Further requirements, which must all hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

impl LabelSelector {
    /// Whether it asks for nothing.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Asks for both. The other's labels become expressions, so that they can't replace one of its own.
    pub(crate) fn and(mut self, other: &Self) -> Self {
        let labels = other.match_labels.iter().map(|(key, value)| Requirement {
            key: key.clone(),
            operator: Operator::In,
            values: vec![value.clone()],
        });
        self.match_expressions
            .extend(labels.chain(other.match_expressions.clone()));
        self
    }

    /// Whether these labels have all that it asks for.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        (self.match_labels.iter()).all(|(key, value)| labels.get(key) == Some(value))
            && (self.match_expressions.iter()).all(|term| term.admits(labels.get(&term.key)))
    }
}

/// A requirement on one label.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// How it is compared.
    pub operator: Operator,
    /// For `In` and `NotIn`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

impl Requirement {
    /// Whether the label may have this value, or with `None` be absent.
    pub fn admits(&self, value: Option<&String>) -> bool {
        let listed = || value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

/// How a label is compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    /// It has one of the values.
    In,
    /// It is absent, or has none of the values.
    NotIn,
    /// It is present.
    Exists,
    /// It is absent.
    DoesNotExist,
}

/// A named CEL expression.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MatchCondition {
    /// Shown when it fails to evaluate.
    pub name: String,
    /// A boolean expression over `object`, `oldObject` and `request`.
    pub expression: String,
}

/// `pods/exec` as `("pods", "exec")`, and `pods` as `("pods", "")`.
pub fn split_resource(written: &str) -> (&str, &str) {
    written.split_once('/').unwrap_or((written, ""))
}

impl Rule {
    /// Whether `apiGroups` holds the group or the wildcard.
    pub fn takes_group(&self, group: &str) -> bool {
        self.api_groups.iter().any(|one| one == group || one == "*")
    }

    /// These operations on everything in a namespace.
    pub fn namespaced_wildcard(operations: Vec<Operation>) -> Self {
        Self {
            api_groups: vec!["*".into()],
            api_versions: vec!["*".into()],
            operations,
            resources: vec!["*/*".into()],
            resource_names: Vec::new(),
            scope: Scope::Namespaced,
        }
    }
}
