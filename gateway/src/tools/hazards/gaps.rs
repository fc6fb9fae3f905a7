//! Requests that a route seems to cover, and that never reach its backends.

use std::collections::HashSet;

use admission_gateway_config::{
    Action, Backend, Cel, Config, Fault, Match, Operation, Operator, Rule, builtin, split_resource,
};

use super::ResolvedRoute;
use crate::engine::plan::Plan;
use crate::engine::routing::rule::coverage::{NAME_LABEL, WRITES, covers, mentions};
use crate::engine::routing::rule::lists;
use crate::engine::workloads;

/// Subresources whose requests hold an object of another kind, without the labels of the parent.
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

/// An update, mostly of a subresource, that gets round a policy on the resource.
pub(super) struct Bypass {
    group: &'static str,
    pub(super) resource: &'static str,
    pub(super) command: &'static str,
    /// If set, this bypasses only a policy whose view, conditions or expressions name this field.
    field: Option<&'static str>,
}

#[rustfmt::skip]
pub(super) const BYPASSES: [Bypass; 6] = [
    Bypass { group: "", resource: "pods", command: "set image", field: None },
    Bypass { group: "", resource: "pods/resize", command: "patch --subresource resize", field: Some("resources") },
    Bypass { group: "", resource: "pods/ephemeralcontainers", command: "debug", field: None },
    Bypass { group: "apps", resource: "deployments/scale", command: "scale", field: Some("replicas") },
    Bypass { group: "apps", resource: "replicasets/scale", command: "scale", field: Some("replicas") },
    Bypass { group: "apps", resource: "statefulsets/scale", command: "scale", field: Some("replicas") },
];

impl Bypass {
    /// Whether it gets round a validator of these requests, unless something closes it.
    pub(super) fn threatens(&self, matcher: &Match, reads: impl Fn(&str) -> bool) -> bool {
        covers(matcher, self.group, split_resource(self.resource).0, WRITES)
            && (self.field).is_none_or(|field| mentions(matcher, field) || reads(field))
    }

    pub(super) fn is_closed_by(&self, matcher: &Match) -> bool {
        covers(matcher, self.group, self.resource, &[Operation::Update])
    }
}

pub(super) fn uncovered_subresources(routes: &[ResolvedRoute<'_>]) -> Vec<Fault> {
    let enforced = || routes.iter().filter(|r| r.route.action == Action::Deny);
    let mut found = Vec::new();
    for bypass in BYPASSES {
        let (resource, command) = (bypass.resource, bypass.command);
        let parent = split_resource(resource).0;
        let missing = match parent == resource {
            true => "their updates are".into(),
            false => format!("{resource} is"),
        };
        let guarded: HashSet<_> = enforced()
            .filter(|r| bypass.is_closed_by(&r.route.matcher))
            .flat_map(|resolved| &resolved.route.backends)
            .collect();
        for resolved in enforced() {
            let mut validators = resolved.backends.iter().filter(|backend| {
                !backend.mutating && backend.ownership.is_none() && !guarded.contains(&backend.name)
            });
            let bypassed = validators.find(|backend| {
                bypass.threatens(&resolved.route.matcher, |field| reads(backend, field))
            });
            found.extend(bypassed.map(|Backend { name, .. }| {
                let message = format!(
                    "{parent} are covered but {missing} not, so `kubectl {command}` gets \
                     round {name}; add UPDATE of `{resource}` to the rules"
                );
                resolved.hazard("match.rules", message)
            }));
        }
    }
    found
}

/// The teams' namespaces that are exempt from the registration.
pub(super) fn exempted_teams(config: &Config) -> Vec<Fault> {
    let exempt = config.registration.exempt_namespaces();
    let includes = config.include.iter().enumerate();
    let hazards = includes.filter_map(|(index, include)| {
        let name = include.namespaces.iter().find(|name| exempt.contains(name))?;
        let message = format!(
            "namespace {name} is exempt, so the API server never sends its requests here; drop it from the list"
        );
        Some(Fault::new(format!("include[{index}].namespaces"), message))
    });
    hazards.collect()
}

fn reads(backend: &Backend, field: &str) -> bool {
    let mut pointers = backend.view.only.iter().flatten();
    let mut expressions = backend.cel.iter().flat_map(Cel::expressions);
    let selections = [format!(".{field}"), format!(".?{field}")];
    pointers.any(|pointer| pointer.0.iter().any(|step| step == field))
        || expressions.any(|(_, source)| selections.iter().any(|one| source.contains(one)))
}

pub(super) fn unlabelled_subresources(resolved: &ResolvedRoute<'_>) -> Option<Fault> {
    let matcher = &resolved.route.matcher;
    if matcher.object_selector.is_empty() {
        return None;
    }
    let mut resources = matcher.rules.iter().flat_map(|rule| &rule.resources);
    let resource = resources.find(|resource| UNLABELLED.contains(&split_resource(resource).1))?;
    let message = format!(
        "a request for {resource} does not carry the labels of its parent, so this selector \
         can't tell which to take; match {resource} apart, without an objectSelector"
    );
    Some(resolved.hazard("match.objectSelector", message))
}

/// The resources and namespaces that the route names, but that are exempt from the registration.
pub(super) fn exempted(config: &Config, resolved: &ResolvedRoute<'_>) -> Vec<Fault> {
    let (matcher, registration) = (&resolved.route.matcher, &config.registration);
    let mut found = Vec::new();
    for (index, rule) in matcher.rules.iter().enumerate() {
        let hidden = registration.exempt.group_resources().find(|(group, name)| {
            let mut named = rule.resources.iter().map(|text| split_resource(text).0);
            lists(&rule.api_groups, group) && named.any(|named| named == *name)
        });
        found.extend(hidden.map(|(_, name)| {
            let message = format!(
                "{name} are exempt, so the API server never sends them here; set \
                 registration.exempt.resources to a list without them, or drop them from the rule"
            );
            resolved.hazard(&format!("match.rules[{index}]"), message)
        }));
    }
    let is_never_sent = |rule: &Rule| {
        let mut named = rule.resources.iter().map(|text| split_resource(text).0);
        named.any(|name| {
            builtin::all()
                .iter()
                .any(|one| one.name == name && one.group == builtin::ADMISSION_GROUP)
        }) && lists(&rule.api_groups, builtin::ADMISSION_GROUP)
    };
    found.extend(matcher.rules.iter().position(is_never_sent).map(|index| {
        let message = "the API server sends no webhook its own admission settings; protect them with RBAC, \
                       or with a ValidatingAdmissionPolicy that it evaluates itself";
        resolved.hazard(&format!("match.rules[{index}]"), message)
    }));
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
        let message = format!(
            "namespace {name} is exempt, so the API server never sends its requests here; \
             {remedy}, or drop it from the selector"
        );
        found.push(resolved.hazard("match.namespaceSelector", message));
    }
    found
}

pub(super) fn exempted_workloads(config: &Config, resolved: &ResolvedRoute<'_>) -> Option<Fault> {
    resolved.route.workloads?;
    let mut exempt = config.registration.exempt.group_resources();
    let (_, name) = exempt.find(|one| workloads::resources(config).any(|other| other == *one))?;
    let message = format!(
        "{name} are exempt, so their Pod templates are never judged; set \
         registration.exempt.resources to a list without them"
    );
    Some(resolved.hazard("workloads", message))
}

pub(super) fn unconverted(config: &Config, plan: &Plan) -> Vec<Fault> {
    let hazards = plan.unconverted(config).into_iter().map(|found| {
        let backend = &config.backends[found.backend];
        let remedy = if backend.dedicated || backend.team.is_some() {
            "name the same versions in all routes to"
        } else {
            "set `dedicated: true` on"
        };
        let message = format!(
            "this route pins a version of {}, and another rule of its entry stops the API \
             server converting to it, so calls for other versions would fail; {remedy} {}",
            found.resource, backend.name
        );
        Fault::new(format!("routes[{}].match.rules", found.route), message)
    });
    hazards.collect()
}
