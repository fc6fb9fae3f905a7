//! Kubernetes' `rules` and `matchPolicy`.

pub(crate) mod coverage;

use admission_gateway_backends::{Resource, Review};
use admission_gateway_config::builtin::{self, versions};
use admission_gateway_config::{Match, MatchPolicy, Operation, Rule, Scope, split_resource};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RuleFit {
    Matches,
    Misses,
    /// Registered directly, the backend would get this request in a version that it is not in.
    OtherVersion,
}

pub(crate) fn fit(rules: &[Rule], policy: MatchPolicy, review: &Review) -> RuleFit {
    let applicable = || rules.iter().filter(|rule| applies_to(rule, review));
    let names = |wanted| names(rules, review, wanted);
    let (original, sent) = (&review.request_resource, &review.resource);
    if names(original) {
        let unconverted = original == sent;
        return if unconverted || (policy == MatchPolicy::Equivalent && names(sent)) {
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

/// Whether `excludeRules` leave the request out. Which versions of a custom resource are served is
/// not known, so a rule for another one excludes nothing.
pub(crate) fn is_excluded(matcher: &Match, review: &Review) -> bool {
    let (rules, original) = (&matcher.exclude_rules, &review.request_resource);
    match fit(rules, matcher.match_policy, review) {
        RuleFit::Matches => true,
        RuleFit::Misses => false,
        RuleFit::OtherVersion => {
            builtin::is_group(&original.group) || names(rules, review, original)
        }
    }
}

fn names(rules: &[Rule], review: &Review, wanted: &Resource) -> bool {
    rules.iter().any(|rule| {
        applies_to(rule, review)
            && lists(&rule.api_groups, &wanted.group)
            && lists(&rule.api_versions, &wanted.version)
    })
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

pub(crate) fn lists_operation(rule: &Rule, operation: Operation) -> bool {
    let mut listed = rule.operations.iter();
    listed.any(|listed| [operation, Operation::Any].contains(listed))
}

/// Everything but the group and the version.
fn applies_to(rule: &Rule, review: &Review) -> bool {
    let cluster_scoped = review.namespace.is_empty() || review.is_namespace();
    let in_scope = match rule.scope {
        Scope::Any => true,
        Scope::Cluster => cluster_scoped,
        Scope::Namespaced => !cluster_scoped,
    };
    in_scope
        && (rule.resource_names.is_empty() || rule.resource_names.contains(&review.name))
        && lists_operation(rule, review.operation)
        && lists_resource(rule, &review.resource.resource, &review.sub_resource)
}

/// Whether the rule names another served form of the same stored objects.
fn names_an_equivalent(rule: &Rule, sent: &Resource) -> bool {
    let (group, resource) = (sent.group.as_str(), sent.resource.as_str());
    if versions::twin_group(group, resource).is_some_and(|twin| lists(&rule.api_groups, twin)) {
        return lists(&rule.api_versions, "v1");
    }
    let mut named = rule.api_versions.iter();
    lists(&rule.api_groups, group)
        && named.any(|version| versions::may_be_served(group, resource, version))
}
