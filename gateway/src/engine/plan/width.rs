//! Finds where an outage of the gateway would block requests that no route can refuse.

use std::collections::HashSet;

use admission_gateway_config::{
    Config, LabelSelector, Match, Operation, Rule, Scope, split_resource,
};

use super::{Entry, Plan};
use crate::engine::failures::fails_closed;
use crate::engine::routing::rule::coverage::combinations;
use crate::engine::routing::selector::shared;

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
            let lost_clause = lost_clause(config, entry);
            let (mut blocked, mut narrower) = (HashSet::new(), Vec::new());
            for (index, (number, matcher)) in entry.matchers(config).enumerate() {
                let route = &config.routes[number];
                let backends = route.backends.iter().filter_map(|b| positions.get(&**b));
                // Workloads join a fail-closed entry only for calls that block.
                let is_for_workloads = index >= entry.routes.len();
                let blocks = is_for_workloads
                    || backends
                        .filter(|backend| entry.backends.contains(backend))
                        .any(|&b| fails_closed(route.action, config.backends[b].failure_policy));
                match lost_clause(matcher) {
                    None if blocks => blocked.extend(matcher.rules.iter().flat_map(requests)),
                    clause => narrower.push((number, matcher, clause.filter(|_| blocks))),
                }
            }
            narrower.retain(|(_, matcher, _)| {
                let mut wanted = matcher.rules.iter().flat_map(requests);
                !wanted.all(|one| is_among(one, &blocked))
            });
            narrower.sort_by_key(|(route, ..)| *route);
            narrower.dedup_by_key(|(route, ..)| *route);
            for (route, _, clause) in narrower {
                found.push(Widened { route, clause });
            }
        }
        found
    }
}

fn lost_clause(config: &Config, entry: &Entry) -> impl Fn(&Match) -> Option<&'static str> {
    let terms =
        |selector: &LabelSelector| selector.match_labels.len() + selector.match_expressions.len();
    let matchers: Vec<_> = entry.matchers(config).map(|(_, matcher)| matcher).collect();
    let of_namespaces = terms(&shared(&matchers, |matcher| &matcher.namespace_selector));
    let of_objects = terms(&shared(&matchers, |matcher| &matcher.object_selector));
    let dedicated = entry.dedicated.map(|backend| &config.backends[backend]);
    let registered = dedicated.map_or(&[][..], |backend| &backend.api_server_conditions);
    move |matcher| {
        if terms(&matcher.namespace_selector) > of_namespaces {
            Some("namespaceSelector")
        } else if terms(&matcher.object_selector) > of_objects {
            Some("objectSelector")
        } else if !matcher.exclude_rules.is_empty() {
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
