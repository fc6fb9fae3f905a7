//! What a route covers, as far as that can be told without a request.

use admission_gateway_backends::Labels;
pub(crate) use admission_gateway_config::builtin::NAME_LABEL;
use admission_gateway_config::builtin::versions;
use admission_gateway_config::{
    LabelSelector, Match, MatchPolicy, Operation, Rule, Scope, builtin, split_resource,
};

use super::{lists, lists_operation, lists_resource};

pub(crate) const WRITES: &[Operation] = &[Operation::Create, Operation::Update];

/// Whether the rule takes one of these operations on a resource such as `pods/exec`.
pub(crate) fn takes(rule: &Rule, group: &str, written: &str, operations: &[Operation]) -> bool {
    let (resource, subresource) = split_resource(written);
    let in_scope = || {
        let mut known = builtin::all().iter();
        let known = known.find(|known| known.group == group && known.name == resource);
        known.is_none_or(|known| known.namespaced == (rule.scope == Scope::Namespaced))
    };
    lists(&rule.api_groups, group)
        && lists_resource(rule, resource, subresource)
        && operations.iter().any(|&one| lists_operation(rule, one))
        && (rule.api_versions.iter()).any(|v| versions::may_be_served(group, resource, v))
        && (rule.scope == Scope::Any || in_scope())
}

/// Whether any of the route's rules [`takes`] it.
pub(crate) fn covers(matcher: &Match, group: &str, written: &str, of: &[Operation]) -> bool {
    let mut rules = matcher.rules.iter();
    rules.any(|rule| takes(rule, group, written, of))
}

/// Whether the route takes this namespace, were it to have no label but its name.
pub(crate) fn covers_namespace(matcher: &Match, name: &str) -> bool {
    let labels = Labels::from([(NAME_LABEL.to_owned(), name.to_owned())]);
    matcher.namespace_selector.matches(&labels) && !mentions(matcher, name)
}

/// Whether objects are covered without opting in by a label.
pub(crate) fn covers_unlabelled(matcher: &Match) -> bool {
    matcher.object_selector.matches(&Labels::new())
}

/// A condition that spells something out is taken to have dealt with it.
pub(crate) fn mentions(matcher: &Match, word: &str) -> bool {
    let mut conditions = matcher.match_conditions.iter();
    conditions.any(|condition| condition.expression.to_lowercase().contains(word))
}

/// A rule as single combinations of group, entry of `resources` and operation.
pub(crate) fn combinations(rule: &Rule) -> impl Iterator<Item = (&str, &str, Operation)> {
    use Operation::{Connect, Create, Delete, Update};
    let operations = [Create, Update, Delete, Connect].into_iter();
    let operations = operations.filter(|&operation| lists_operation(rule, operation));
    operations.flat_map(move |operation| {
        rule.api_groups.iter().flat_map(move |group| {
            let resources = rule.resources.iter();
            resources.map(move |written| (group.as_str(), written.as_str(), operation))
        })
    })
}

/// Whether `wide` is sure to match every request that `narrow` does.
pub(crate) fn contains(wide: &Match, narrow: &Match) -> bool {
    let has_condition = |expression: &String| {
        let mut conditions = narrow.match_conditions.iter();
        conditions.any(|condition| condition.expression == *expression)
    };
    (narrow.rules.iter()).all(|rule| wide.rules.iter().any(|other| contains_rule(other, rule)))
        && (wide.match_policy == MatchPolicy::Equivalent
            || narrow.match_policy == MatchPolicy::Exact)
        && wide.exclude_rules.is_empty()
        && has_terms(&narrow.namespace_selector, &wide.namespace_selector)
        && has_terms(&narrow.object_selector, &wide.object_selector)
        && (wide.match_conditions.iter()).all(|condition| has_condition(&condition.expression))
}

pub(crate) fn contains_rule(wide: &Rule, narrow: &Rule) -> bool {
    let mut resources = narrow.resources.iter().map(|name| split_resource(name));
    (narrow.api_groups.iter()).all(|group| lists(&wide.api_groups, group))
        && (narrow.api_versions.iter()).all(|version| lists(&wide.api_versions, version))
        && (narrow.operations.iter()).all(|&operation| lists_operation(wide, operation))
        && resources.all(|(resource, subresource)| lists_resource(wide, resource, subresource))
        && wide.resource_names.is_empty()
        && (wide.scope == Scope::Any || wide.scope == narrow.scope)
}

fn has_terms(selector: &LabelSelector, of: &LabelSelector) -> bool {
    (of.match_labels.iter()).all(|(key, value)| selector.match_labels.get(key) == Some(value))
        && (of.match_expressions.iter()).all(|term| selector.match_expressions.contains(term))
}
