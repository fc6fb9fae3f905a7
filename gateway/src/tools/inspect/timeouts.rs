//! Mutators are called in turn, so their timeouts add up.

use std::collections::HashSet;

use admission_gateway_config::{LabelSelector, Operation, Operator, Requirement, Scope};

use super::{Facts, Hook};
use crate::engine::routing::rule::coverage::{combinations, takes};
use crate::text::listed;
use crate::tools::hazards::contradicted_label;
use crate::tools::qualified;

/// The API server gives up on a write after so long.
const DEADLINE_SECONDS: u64 = 34;
/// More would add nothing to the finding, and cost much.
const MAX_TOGETHER: usize = 40;

/// For each set of mutators that one write can meet, the slowest of them.
pub(super) fn outlasting<'a>(hooks: &'a [Hook<'a>], facts: &Facts) -> Vec<(&'a Hook<'a>, String)> {
    // Conditions may keep mutators apart, in ways that can't be told here.
    let mut mutators = Vec::from_iter(hooks.iter().filter(|hook| {
        hook.configuration.mutating
            && facts.is_asleep(hook) == Some(false)
            && hook
                .matcher
                .match_conditions
                .iter()
                .all(|one| one.name.starts_with("admission-gateway.internal/"))
    }));
    mutators.sort_by_key(|hook| std::cmp::Reverse(hook.written.timeout_seconds()));
    let rules = mutators.iter().flat_map(|hook| &hook.matcher.rules);
    let writes = rules
        .flat_map(combinations)
        .filter(|one| one.2 != Operation::Connect);
    let (mut found, mut seen, mut tried) = (Vec::new(), HashSet::new(), HashSet::new());
    for (group, resource, operation) in writes.filter(|write| tried.insert(*write)) {
        let asked = [Scope::Namespaced, Scope::Cluster].map(|scope| {
            Vec::from_iter(mutators.iter().copied().filter(|hook| {
                let mut rules = hook.matcher.rules.iter();
                rules.any(|rule| {
                    [scope, Scope::Any].contains(&rule.scope)
                        && takes(rule, group, resource, &[operation])
                })
            }))
        });
        let seconds = |all: &[&Hook<'_>]| {
            all.iter()
                .map(|hook| u64::from(hook.written.timeout_seconds()))
                .sum::<u64>()
        };
        let mut sets = asked.iter().flat_map(|asked| {
            (0..asked.len().min(MAX_TOGETHER)).map(|first| together(&asked[first..]))
        });
        let Some(set) = sets.find(|set| seconds(set) > DEADLINE_SECONDS) else {
            continue;
        };
        let mut names = Vec::from_iter(set.iter().map(|hook| hook.written.name.clone()));
        if seen.insert(names.clone()) {
            let rest = names.split_off(names.len().min(4)).len();
            names.extend((rest > 0).then(|| format!("{rest} more")));
            let message = format!(
                "one write of {} can wait {} s for {}, and the API server fails it after {DEADLINE_SECONDS} s even under `Ignore`; lower their `timeoutSeconds`",
                qualified(resource, group),
                seconds(&set),
                listed(&names)
            );
            found.push((set[0], message));
        }
    }
    found
}

/// The first, and each later one that can select the same object as those so far.
fn together<'a>(hooks: &[&'a Hook<'a>]) -> Vec<&'a Hook<'a>> {
    let (mut set, mut so_far) = (Vec::new(), <[LabelSelector; 2]>::default());
    for hook in hooks {
        let mut joined = so_far.clone();
        for (all, own) in joined.iter_mut().zip([
            &hook.matcher.namespace_selector,
            &hook.matcher.object_selector,
        ]) {
            let pinned = own.match_labels.iter().map(|(key, value)| Requirement {
                key: key.clone(),
                operator: Operator::In,
                values: vec![value.clone()],
            });
            all.match_expressions
                .extend(pinned.chain(own.match_expressions.clone()));
        }
        if joined
            .iter()
            .all(|selector| contradicted_label(selector).is_none())
        {
            so_far = joined;
            set.push(*hook);
        }
        if set.len() == MAX_TOGETHER {
            break;
        }
    }
    set
}
