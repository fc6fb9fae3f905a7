//! Kubernetes' `rules` and `matchPolicy`.

use admission_gateway_backends::{Resource, Review};
use admission_gateway_config::{MatchPolicy, Operation, Rule, Scope, builtin};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RuleFit {
    Matches,
    Misses,
    /// Registered directly, the backend would get this request in a version that it is not in.
    OtherVersion,
}

pub(crate) fn fit(rules: &[Rule], policy: MatchPolicy, review: &Review) -> RuleFit {
    let applicable = || rules.iter().filter(|rule| applies_to(rule, review));
    let names = |wanted: &Resource| {
        applicable().any(|rule| {
            lists(&rule.api_groups, &wanted.group) && lists(&rule.api_versions, &wanted.version)
        })
    };
    let (original, sent) = (&review.request_resource, &review.resource);
    if names(original) {
        return if names(sent) && (original == sent || policy == MatchPolicy::Equivalent) {
            RuleFit::Matches
        } else {
            RuleFit::OtherVersion
        };
    }
    match policy {
        MatchPolicy::Exact => RuleFit::Misses,
        MatchPolicy::Equivalent if names(sent) => RuleFit::Matches,
        MatchPolicy::Equivalent if applicable().any(|rule| names_an_equivalent(rule, sent)) => {
            RuleFit::OtherVersion
        }
        MatchPolicy::Equivalent => RuleFit::Misses,
    }
}

/// `pods/exec` as `("pods", "exec")`, and `pods` as `("pods", "")`.
pub(crate) fn split_resource(written: &str) -> (&str, &str) {
    written.split_once('/').unwrap_or((written, ""))
}

/// Whether a rule's list holds the value or the wildcard.
pub(crate) fn lists(values: &[String], wanted: &str) -> bool {
    values.iter().any(|value| value == wanted || value == "*")
}

/// Whether the rule's `resources` take this one. As upstream, `pods/*` takes plain `pods` too.
pub(crate) fn lists_resource(rule: &Rule, resource: &str, subresource: &str) -> bool {
    rule.resources.iter().any(|written| {
        let (name, sub) = split_resource(written);
        (name == resource || name == "*") && (sub == subresource || sub == "*")
    })
}

/// Everything but the group and the version.
fn applies_to(rule: &Rule, review: &Review) -> bool {
    let cluster_scoped = review.namespace.is_empty() || review.is_namespace();
    let in_scope = match rule.scope {
        Scope::Any => true,
        Scope::Cluster => cluster_scoped,
        Scope::Namespaced => !cluster_scoped,
    };
    let takes = |operation: &Operation| [review.operation, Operation::Any].contains(operation);
    in_scope
        && rule.operations.iter().any(takes)
        && lists_resource(rule, &review.resource.resource, &review.sub_resource)
}

/// Whether the rule names another served form of the same stored objects.
fn names_an_equivalent(rule: &Rule, sent: &Resource) -> bool {
    let other_events_group = match (sent.group.as_str(), sent.resource.as_str()) {
        ("", "events") => Some("events.k8s.io"),
        ("events.k8s.io", "events") => Some(""),
        _ => None,
    };
    if other_events_group.is_some_and(|group| lists(&rule.api_groups, group)) {
        return lists(&rule.api_versions, "v1");
    }
    // The other versions of such a group are long gone, and the API server would not call either.
    let only_version =
        sent.version == "v1" && sent.group != "autoscaling" && builtin::is_group(&sent.group);
    lists(&rule.api_groups, &sent.group) && !only_version
}
