//! Requests that a route seems to cover, and that never reach its backends.

use std::collections::HashSet;

use admission_gateway_config::{Action, Backend, Config, Fault, Operation, Operator};

use super::Routed;
use crate::registration::Plan;
use crate::routing::rule::coverage::{NAME_LABEL, WRITES, covers, mentions};
use crate::routing::rule::{lists, split_resource};

/// Their requests hold an object of another kind, without the labels of the parent.
const UNLABELLED: [&str; 8] = [
    "attach",
    "binding",
    "eviction",
    "exec",
    "portforward",
    "proxy",
    "scale",
    "token",
];

/// A subresource through which a write gets round a policy on its parent.
struct SideDoor {
    group: &'static str,
    written: &'static str,
    command: &'static str,
    /// If set, the door matters only to a policy that is seen to read this field.
    field: Option<&'static str>,
}

#[rustfmt::skip]
const SIDE_DOORS: [SideDoor; 4] = [
    SideDoor { group: "", written: "pods/ephemeralcontainers", command: "debug", field: None },
    SideDoor { group: "apps", written: "deployments/scale", command: "scale", field: Some("replicas") },
    SideDoor { group: "apps", written: "replicasets/scale", command: "scale", field: Some("replicas") },
    SideDoor { group: "apps", written: "statefulsets/scale", command: "scale", field: Some("replicas") },
];

pub(super) fn uncovered_subresources(routes: &[Routed<'_>]) -> Vec<Fault> {
    let enforced = || routes.iter().filter(|r| r.route.action == Action::Deny);
    let mut found = Vec::new();
    for SideDoor {
        group,
        written,
        command,
        field,
    } in SIDE_DOORS
    {
        let parent = split_resource(written).0;
        let guarded: HashSet<_> = enforced()
            .filter(|routed| covers(&routed.route.matcher, group, written, &[Operation::Update]))
            .flat_map(|routed| &routed.route.backends)
            .collect();
        for routed in enforced().filter(|r| covers(&r.route.matcher, group, parent, WRITES)) {
            let mut validators = routed.backends.iter().filter(|backend| {
                !backend.mutating && backend.ownership.is_none() && !guarded.contains(&backend.name)
            });
            let bypassed = validators.find(|backend| {
                field.is_none_or(|field| {
                    mentions(&routed.route.matcher, field) || views(backend, field)
                })
            });
            found.extend(bypassed.map(|Backend { name, .. }| {
                routed.hazard(
                    "match.rules",
                    format!(
                        "{parent} are covered but {written} is not, so `kubectl {command}` gets \
                         round {name}; add UPDATE of `{written}` to the rules"
                    ),
                )
            }));
        }
    }
    found
}

fn views(backend: &Backend, field: &str) -> bool {
    let mut pointers = backend.view.only.iter().flatten();
    pointers.any(|pointer| pointer.0.iter().any(|step| step == field))
}

pub(super) fn unlabelled_subresources(routed: &Routed<'_>) -> Option<Fault> {
    let matcher = &routed.route.matcher;
    if matcher.object_selector.is_empty() {
        return None;
    }
    let mut resources = matcher.rules.iter().flat_map(|rule| &rule.resources);
    let written = resources.find(|written| UNLABELLED.contains(&split_resource(written).1))?;
    Some(routed.hazard(
        "match.objectSelector",
        format!(
            "a request for {written} does not carry the labels of its parent, so this selector \
             can't tell which to take; give {written} a route without an objectSelector"
        ),
    ))
}

/// What the route names outright, and the registration leaves out.
pub(super) fn exempted(config: &Config, routed: &Routed<'_>) -> Vec<Fault> {
    let (matcher, registration) = (&routed.route.matcher, &config.registration);
    let mut found = Vec::new();
    for (index, rule) in matcher.rules.iter().enumerate() {
        let hidden = registration.exempt.group_resources().find(|(group, name)| {
            let mut named = rule.resources.iter().map(|text| split_resource(text).0);
            lists(&rule.api_groups, group) && named.any(|named| named == *name)
        });
        found.extend(hidden.map(|(_, name)| {
            routed.hazard(
                &format!("match.rules[{index}]"),
                format!(
                    "{name} are exempt, so the API server never sends them here; set \
                     registration.exempt.resources to a list without them, or drop them from the rule"
                ),
            )
        }));
    }
    let selector = &matcher.namespace_selector;
    let listed = (selector.match_expressions.iter())
        .filter(|term| term.key == NAME_LABEL && term.operator == Operator::In)
        .flat_map(|term| &term.values);
    let named = listed.chain(selector.match_labels.get(NAME_LABEL));
    for name in named.filter(|name| registration.exempt_namespaces().contains(name)) {
        let remedy = if registration.exempt.namespaces.contains(name) {
            "set registration.exempt.namespaces to a list without it"
        } else {
            "set `registration.exempt.ownNamespace: false`"
        };
        found.push(routed.hazard(
            "match.namespaceSelector",
            format!(
                "namespace {name} is exempt, so the API server never sends its requests here; \
                 {remedy}, or drop it from the selector"
            ),
        ));
    }
    found
}

pub(super) fn unconverted(config: &Config, plan: &Plan) -> Vec<Fault> {
    let hazards = plan.unconverted(config).into_iter().map(|found| {
        let backend = &config.backends[found.backend];
        let remedy = if backend.dedicated {
            "name the same versions in all routes to"
        } else {
            "set `dedicated: true` on"
        };
        Fault::new(
            format!("routes[{}].match.rules", found.route),
            format!(
                "this route pins a version of {}, and another rule of its entry stops the API \
                 server converting to it, so calls for other versions would fail; {remedy} {}",
                found.resource, backend.name
            ),
        )
    });
    hazards.collect()
}
