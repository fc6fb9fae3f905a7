//! Finds where an outage of the gateway would block requests that no route can refuse.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use admission_gateway_backends::Labels;
use admission_gateway_config::{
    Config, LabelSelector, Match, MatchCondition, Operation, Rule, Scope, split_resource,
};

use super::Plan;
use crate::engine::failures::fails_closed;
use crate::engine::routing::rule::coverage::combinations;
use crate::engine::routing::selector::{keys, named_values, shared};

const MAX_SAMPLES: usize = 64;
type Selector = fn(&Match) -> &LabelSelector;
const SELECTORS: [(&str, Selector); 2] = [
    ("namespaceSelector", |matcher| &matcher.namespace_selector),
    ("objectSelector", |matcher| &matcher.object_selector),
];

/// A route of a fail-closed entry, and what the entry does not keep of it.
pub(crate) struct Widened {
    pub(crate) route: usize,
    /// The key of the clause of `match` that is lost, or `None` if it is that the route fails open.
    pub(crate) clause: Option<&'static str>,
}

/// Group, version, resource, subresource, operation and scope.
type Request<'a> = (&'a str, &'a str, &'a str, &'a str, Operation, Scope);

impl Plan {
    pub(crate) fn widened(&self, config: &Config) -> Vec<Widened> {
        let positions = config.backend_positions();
        let mut found = Vec::new();
        for entry in self.entries.iter().filter(|entry| entry.fails_closed) {
            let matchers = Vec::from_iter(entry.matchers(config).map(|(_, matcher)| matcher));
            let dedicated = entry.dedicated.map(|backend| &config.backends[backend]);
            let conditions = dedicated.map_or(&[][..], |backend| &backend.api_server_conditions);
            let parts = entry
                .matchers(config)
                .enumerate()
                .map(|(index, (number, matcher))| {
                    let route = &config.routes[number];
                    let backends = route.backends.iter().filter_map(|b| positions.get(&**b));
                    // Workloads join a fail-closed entry only for calls that block.
                    let blocks = index >= entry.routes.len()
                        || backends
                            .filter(|backend| entry.backends.contains(backend))
                            .any(|&b| {
                                fails_closed(route.action, config.backends[b].failure_policy)
                            });
                    (number, matcher, blocks)
                });
            let parts = Vec::from_iter(parts);
            let mut narrower = BTreeMap::new();
            for sample in samples(&matchers) {
                let lost = |matcher| {
                    sample
                        .lost_clause(matcher)
                        .or(unregistered_clause(matcher, conditions))
                };
                let whole = parts
                    .iter()
                    .filter(|(_, matcher, blocks)| *blocks && lost(matcher).is_none());
                let blocked = HashSet::from_iter(
                    whole.flat_map(|part| part.1.rules.iter().flat_map(requests)),
                );
                for &(route, matcher, blocks) in &parts {
                    if !matcher
                        .rules
                        .iter()
                        .flat_map(requests)
                        .all(|one| is_among(one, &blocked))
                    {
                        narrower
                            .entry(route)
                            .or_insert(lost(matcher).filter(|_| blocks));
                    }
                }
            }
            found.extend(
                narrower
                    .into_iter()
                    .map(|(route, clause)| Widened { route, clause }),
            );
        }
        found
    }
}

/// A namespace and an object that an entry's selectors take.
enum Sample {
    Labelled([Labels; 2]),
    /// Any at all, where there are too many kinds to try. It holds the entry's own selectors.
    Any([LabelSelector; 2]),
}

impl Sample {
    fn lost_clause(&self, matcher: &Match) -> Option<&'static str> {
        let misses = |side: &usize| match self {
            Self::Labelled(labels) => !SELECTORS[*side].1(matcher).matches(&labels[*side]),
            Self::Any(registered) => *SELECTORS[*side].1(matcher) != registered[*side],
        };
        (0..2).find(misses).map(|side| SELECTORS[side].0)
    }
}

/// One of each kind that the routes tell apart. Routes for `dev` and for `prod` then cover both between them.
fn samples(matchers: &[&Match]) -> Vec<Sample> {
    let registered = SELECTORS.map(|(_, selector)| shared(matchers, selector));
    let mut all = vec![[Labels::new(), Labels::new()]];
    for (side, (_, selector)) in SELECTORS.into_iter().enumerate() {
        let selectors = || matchers.iter().map(|matcher| selector(matcher));
        for key in BTreeSet::from_iter(selectors().flat_map(keys)) {
            let named = selectors().flat_map(|one| named_values(one, key)).cloned();
            // No label can have the last value, which stands for all that are not named.
            let values = BTreeSet::from_iter(named.chain(["*".into()]).map(Some).chain([None]));
            let mut terms = registered[side].clone();
            terms.match_labels.retain(|other, _| other == key);
            terms.match_expressions.retain(|term| term.key == *key);
            let choices = values
                .into_iter()
                .map(|value| Labels::from_iter(value.map(|value| (key.clone(), value))));
            let choices = Vec::from_iter(choices.filter(|label| terms.matches(label)));
            if all.len() * choices.len() > MAX_SAMPLES {
                return vec![Sample::Any(registered)];
            }
            let with = |labels: &[Labels; 2], label: &Labels| {
                let mut labels = labels.clone();
                labels[side].extend(label.clone());
                labels
            };
            all = all
                .iter()
                .flat_map(|labels| choices.iter().map(|label| with(labels, label)))
                .collect();
        }
    }
    all.into_iter().map(Sample::Labelled).collect()
}

/// The first clause that only the gateway evaluates.
fn unregistered_clause(matcher: &Match, registered: &[MatchCondition]) -> Option<&'static str> {
    if !matcher.exclude_rules.is_empty() {
        Some("excludeRules")
    } else if matcher
        .rules
        .iter()
        .any(|rule| !rule.resource_names.is_empty())
    {
        Some("rules")
    } else {
        let mut conditions = matcher.match_conditions.iter();
        conditions
            .any(|condition| !registered.contains(condition))
            .then_some("matchConditions")
    }
}

fn requests(rule: &Rule) -> impl Iterator<Item = Request<'_>> {
    combinations(rule).flat_map(move |(group, written, operation)| {
        let (resource, subresource) = split_resource(written);
        let versions = rule.api_versions.iter();
        versions.map(move |v| {
            (
                group,
                v.as_str(),
                resource,
                subresource,
                operation,
                rule.scope,
            )
        })
    })
}

/// Tries each part as it is and as a wildcard.
fn is_among<'a>(request: Request<'a>, others: &HashSet<Request<'a>>) -> bool {
    let (group, version, resource, subresource, operation, scope) = request;
    (0..32).any(|wildcards| {
        let part = |bit: u8, text| if wildcards & bit == 0 { text } else { "*" };
        let scope = if wildcards & 16 == 0 {
            scope
        } else {
            Scope::Any
        };
        let (group, version) = (part(1, group), part(2, version));
        others.contains(&(
            group,
            version,
            part(4, resource),
            part(8, subresource),
            operation,
            scope,
        ))
    })
}
