//! The API server accepts rules that can never match, which a configuration refuses.

use std::collections::HashSet;

use admission_gateway_config::{Operation, Rule, rule_faults};

use super::{item_of, webhook};

/// The rules without the parts that match nothing. Nothing is corrected: that would send the webhook requests
/// that it has never had.
pub(super) fn that_can_match(written: Vec<webhook::Rule>, notes: &mut Vec<String>) -> Vec<Rule> {
    let rules = written.into_iter().enumerate().filter_map(|(index, rule)| {
        let groups = rule.api_groups.into_iter().flatten();
        let rule = Rule {
            api_groups: lone_wildcard(groups.map(Option::unwrap_or_default).collect(), "*".into()),
            api_versions: lone_wildcard(rule.api_versions.unwrap_or_default(), "*".into()),
            operations: lone_wildcard(rule.operations.unwrap_or_default(), Operation::Any),
            resources: rule.resources.unwrap_or_default(),
            resource_names: Vec::new(),
            scope: rule.scope.unwrap_or_default(),
        };
        pruned(rule, |what| notes.push(format!("rules[{index}] {what}")))
    });
    rules.collect()
}

fn lone_wildcard<T: PartialEq>(values: Vec<T>, wildcard: T) -> Vec<T> {
    if values.contains(&wildcard) {
        vec![wildcard]
    } else {
        values
    }
}

/// One list at a time, since what is wrong with a resource depends on the groups that remain.
fn pruned(mut rule: Rule, mut note: impl FnMut(String)) -> Option<Rule> {
    loop {
        let faults = rule_faults(&rule);
        let Some(first) = faults.first() else {
            return Some(rule);
        };
        let (key, values) = match first.place.split_once('[') {
            Some((key @ "apiGroups", _)) => (key, &mut rule.api_groups),
            Some((key @ "apiVersions", _)) => (key, &mut rule.api_versions),
            Some((key @ "resources", _)) => (key, &mut rule.resources),
            _ => {
                note(format!("is left out: `{}` {}", first.place, first.message));
                return None;
            }
        };
        let mut dead = HashSet::new();
        for fault in faults.iter().filter(|fault| fault.place.starts_with(key)) {
            dead.insert(item_of(&fault.place)?.0);
            note(format!(
                "loses a part that has no effect: {}",
                fault.message
            ));
        }
        let kept = values.drain(..).enumerate();
        let kept = kept.filter(|(index, _)| !dead.contains(index));
        *values = kept.map(|(_, value)| value).collect();
        if values.is_empty() {
            return None;
        }
    }
}
