//! Finds the backends that would lose the API server's version conversion by sharing an entry.
//!
//! The API server converts a request only if no rule of the entry names its own version.

use std::collections::{BTreeSet, HashMap};

use admission_gateway_config::builtin::versions;
use admission_gateway_config::{Config, Match, MatchPolicy, Operation, split_resource};

use super::Plan;
use crate::engine::routing::rule::coverage::combinations;
use crate::engine::routing::rule::{lists, lists_operation, lists_resource};

/// A route that pins the version of a resource which its entry also takes in another.
pub(crate) struct Unconverted<'a> {
    pub(crate) route: usize,
    pub(crate) backend: usize,
    pub(crate) resource: &'a str,
}

/// The versions that an entry names, by operation, group and resource. `None` gathers them all.
type Named<'a> = HashMap<(Operation, Option<&'a str>, Option<&'a str>), BTreeSet<&'a str>>;

impl Plan {
    pub(crate) fn unconverted<'a>(&self, config: &'a Config) -> Vec<Unconverted<'a>> {
        let positions = config.backend_positions();
        let mut found = Vec::new();
        for entry in &self.entries {
            if entry.matchers(config).count() < 2 && !entry.covers_probe {
                continue;
            }
            let mut named = Named::new();
            for rule in entry.rules(config).chain(entry.probe_rules(config)) {
                for (group, written, operation) in combinations(rule) {
                    let resource = Some(split_resource(written).0);
                    let groups = [Some(group), None];
                    for (group, name) in groups.into_iter().flat_map(|g| [(g, resource), (g, None)])
                    {
                        let versions = named.entry((operation, group, name)).or_default();
                        versions.extend(rule.api_versions.iter().map(String::as_str));
                    }
                }
            }
            for &number in &entry.routes {
                let route = &config.routes[number];
                let Some(resource) = contested(&route.matcher, &named) else {
                    continue;
                };
                let backends = route.backends.iter().filter_map(|b| positions.get(&**b));
                let backends = backends.filter(|backend| entry.backends.contains(backend));
                found.extend(backends.map(|&backend| Unconverted {
                    route: number,
                    backend,
                    resource,
                }));
            }
        }
        found
    }
}

/// The first resource of which the entry takes a form that the route does not.
fn contested<'a: 'b, 'b>(matcher: &'a Match, named: &Named<'b>) -> Option<&'a str> {
    if matcher.match_policy == MatchPolicy::Exact {
        return None;
    }
    let overlapping = |written: &'b str| match written {
        "*" => [None, None],
        name => [Some(name), Some("*")],
    };
    let mut wanted = matcher.rules.iter().flat_map(combinations);
    let found = wanted.find(|&(group, written, operation)| {
        let (resource, subresource) = split_resource(written);
        let takes_another_in = |group: &'b str| {
            let keys = overlapping(group).into_iter();
            let keys = keys.flat_map(|g| overlapping(resource).map(|r| (operation, g, r)));
            let mut taken = keys.filter_map(|key| named.get(&key)).flatten();
            taken.any(|version| {
                versions::may_be_served(group, resource, version)
                    && !matcher.rules.iter().any(|rule| {
                        lists(&rule.api_groups, group)
                            && lists(&rule.api_versions, version)
                            && lists_resource(rule, resource, subresource)
                            && lists_operation(rule, operation)
                    })
            })
        };
        (versions::has_several(group, resource) && takes_another_in(group))
            || versions::twin_group(group, resource).is_some_and(takes_another_in)
    });
    found.map(|(_, written, _)| written)
}
