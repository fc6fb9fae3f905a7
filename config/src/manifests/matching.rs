//! One route's clauses for the requests that both a policy and its binding take.

use serde_json::json;

use super::written::Resources;
use crate::builtin::versions;
use crate::validate::selector_fault;
use crate::{
    Fault, LabelSelector, Match, MatchCondition, MatchPolicy, Operation, Operator, Rule, Scope,
    split_resource,
};

const POLICY: &str = "policy.spec.matchConstraints";
const BINDING: &str = "binding.spec.matchResources";

/// Also gives, for each rule, the number of the policy's rule that it comes from.
pub(super) fn combined(
    policy: &Resources,
    binding: &Resources,
    hazards: &mut Vec<Fault>,
) -> Result<(Match, Vec<usize>), Fault> {
    if policy.resource_rules.is_empty() {
        return Err(Fault::new(POLICY, "needs `resourceRules`"));
    }
    for (side, place) in [(policy, POLICY), (binding, BINDING)] {
        for (key, selector) in [
            ("namespaceSelector", &side.namespace_selector),
            ("objectSelector", &side.object_selector),
        ] {
            if let Some(fault) = selector_fault(selector) {
                return Err(Fault::new(
                    format!("{place}.{key}.{}", fault.place),
                    fault.message,
                ));
            }
        }
    }
    let match_policy = match_policy(policy, binding)?;
    let mut live = |rules: &[Rule], place: &str, key: &str| -> Vec<_> {
        let pruned = rules.iter().enumerate().filter_map(|(index, rule)| {
            let note = |what| {
                hazards.push(Fault::new(
                    format!("{place}.{key}[{index}]"),
                    format!("the rule {what}"),
                ))
            };
            Some((index, rule.clone().pruned(note)?))
        });
        pruned.collect()
    };
    let mut rules = live(&policy.resource_rules, POLICY, "resourceRules");
    if !binding.resource_rules.is_empty() {
        let narrowing = live(&binding.resource_rules, BINDING, "resourceRules");
        let pairs = rules.iter().flat_map(|(index, own)| {
            let common = narrowing
                .iter()
                .filter_map(|(_, other)| common(own, other, match_policy));
            common.map(|rule| (*index, rule))
        });
        rules = pairs.collect();
    }
    let excluded = [(policy, POLICY), (binding, BINDING)]
        .map(|(side, place)| live(&side.exclude_resource_rules, place, "excludeResourceRules"));
    // Each selector may take either the new or the old object, so the two can't be merged.
    let (object_selector, second) = match binding.object_selector.is_empty() {
        true => (&policy.object_selector, None),
        false => (
            &binding.object_selector,
            as_condition(&policy.object_selector),
        ),
    };
    let (numbers, rules) = rules.into_iter().unzip();
    let matcher = Match {
        rules,
        exclude_rules: excluded
            .into_iter()
            .flatten()
            .map(|(_, rule)| rule)
            .collect(),
        namespace_selector: match policy.namespace_selector.is_empty() {
            true => binding.namespace_selector.clone(),
            false => policy
                .namespace_selector
                .clone()
                .and(&binding.namespace_selector),
        },
        object_selector: object_selector.clone(),
        match_conditions: Vec::from_iter(second),
        match_policy,
    };
    Ok((matcher, numbers))
}

/// A route has one, which is enough unless the two differ for a resource with several versions.
fn match_policy(policy: &Resources, binding: &Resources) -> Result<MatchPolicy, Fault> {
    let pins_a_version = |side: &Resources| {
        let mut rules = side
            .resource_rules
            .iter()
            .chain(&side.exclude_resource_rules);
        rules.any(|rule| {
            rule.api_versions.iter().all(|version| version != "*") && has_several_versions(rule)
        })
    };
    if policy.match_policy != binding.match_policy && pins_a_version(binding) {
        let message = "it names a version of a resource that has several, so it needs the policy's `matchPolicy`";
        return Err(Fault::new(BINDING, message));
    }
    Ok(policy.match_policy)
}

fn has_several_versions(rule: &Rule) -> bool {
    let mut names = rule
        .resources
        .iter()
        .map(|written| split_resource(written).0);
    names.any(|name| {
        rule.api_groups
            .iter()
            .any(|group| versions::has_several(group, name))
    })
}

/// The narrower of two values, unless neither takes the other.
fn narrower<T: PartialEq>(one: T, other: T, any: T) -> Option<T> {
    match one == any {
        true => Some(other),
        false => (other == any || other == one).then_some(one),
    }
}

fn pairwise<T, U>(one: &[T], other: &[T], common: impl Fn(&T, &T) -> Option<U>) -> Vec<U> {
    let pairs = one.iter().flat_map(|a| other.iter().map(move |b| (a, b)));
    pairs.filter_map(|(a, b)| common(a, b)).collect()
}

fn common(policy: &Rule, binding: &Rule, match_policy: MatchPolicy) -> Option<Rule> {
    let text = |a: &String, b: &String| narrower(&**a, b, "*").map(String::from);
    let resource = |a: &String, b: &String| {
        let (a, b) = (split_resource(a), split_resource(b));
        let whole = format!("{}/{}", narrower(a.0, b.0, "*")?, narrower(a.1, b.1, "*")?);
        Some(whole.trim_end_matches('/').to_owned())
    };
    let resource_names = match (&*policy.resource_names, &*binding.resource_names) {
        ([], names) | (names, []) => names.to_vec(),
        (one, other) => {
            let both = pairwise(one, other, |a, b| (a == b).then(|| a.clone()));
            Some(both).filter(|both| !both.is_empty())?
        }
    };
    let mut rule = Rule {
        api_groups: pairwise(&policy.api_groups, &binding.api_groups, text),
        api_versions: pairwise(&policy.api_versions, &binding.api_versions, text),
        operations: pairwise(&policy.operations, &binding.operations, |a, b| {
            narrower(*a, *b, Operation::Any)
        }),
        resources: pairwise(&policy.resources, &binding.resources, resource),
        resource_names,
        scope: narrower(policy.scope, binding.scope, Scope::Any)?,
    };
    // Any version of the binding's then stands for them all, and the object comes in the policy's.
    if match_policy == MatchPolicy::Equivalent && has_several_versions(&rule) {
        rule.api_versions.clone_from(&policy.api_versions);
    }
    rule.pruned(drop)
}

fn as_condition(selector: &LabelSelector) -> Option<MatchCondition> {
    let terms = LabelSelector::default().and(selector).match_expressions;
    let tests = terms.iter().map(|term| {
        let label = format!("o.metadata.?labels[?{}]", json!(term.key));
        let values = json!(term.values);
        match term.operator {
            Operator::In => format!("{label}.orValue(null) in {values}"),
            Operator::NotIn => format!("!({label}.orValue(null) in {values})"),
            Operator::Exists => format!("{label}.hasValue()"),
            Operator::DoesNotExist => format!("!{label}.hasValue()"),
        }
    });
    let tests = Vec::from_iter(tests).join(" && ");
    (!selector.is_empty()).then(|| MatchCondition {
        name: "admission-gateway.internal/object-selector".into(),
        expression: format!("[object, oldObject].exists(o, has(o.metadata) && {tests})"),
    })
}
