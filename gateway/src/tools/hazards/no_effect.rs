//! Routes that probably match nothing, which turns a policy off without a sign.

use std::collections::HashSet;

use admission_gateway_config::builtin::versions;
use admission_gateway_config::{
    Backend, BackendKind, Config, Fault, Operation, Rule, builtin, split_resource,
};

use super::ResolvedRoute;
use crate::engine::routing::rule::coverage::{WRITES, covers};

/// The endings of plurals that don't end in `s`.
const IRREGULAR_PLURALS: [&str; 7] = [
    "children", "criteria", "data", "info", "media", "men", "people",
];

pub(super) fn of(resolved: &ResolvedRoute<'_>) -> Vec<Fault> {
    let mut found = Vec::from_iter(pod_policy_without_pods(resolved));
    for (index, rule) in resolved.route.matcher.rules.iter().enumerate() {
        let hazard =
            |key: &str, message| resolved.hazard(&format!("match.rules[{index}].{key}"), message);
        if let Some(message) = unserved(rule) {
            found.push(hazard("apiVersions", message));
            continue;
        }
        for (index, written) in rule.resources.iter().enumerate() {
            let message = unlikely_resource(rule, written);
            found.extend(message.map(|message| hazard(&format!("resources[{index}]"), message)));
        }
    }
    found
}

pub(super) fn unused_backends(config: &Config) -> impl Iterator<Item = Fault> {
    let used: HashSet<_> = config.routes.iter().flat_map(|r| &r.backends).collect();
    let backends = config.backends.iter().enumerate();
    let unused = backends.filter(move |(_, b)| !used.contains(&b.name) && b.shadow_of.is_none());
    unused.map(|(index, backend)| {
        let name = &backend.name;
        let message = match backend.is_from_manifest {
            true => "no binding gives it any request, so it enforces nothing; a policy needs a \
                     binding, and their rules must have something in common"
                .into(),
            false => {
                format!("{name} is unused: no route leads to it; add it to a route, or remove it")
            }
        };
        Fault::new(format!("backends[{index}].name"), message)
    })
}

/// An old version listed beside a current one is harmless.
fn unserved(rule: &Rule) -> Option<String> {
    let is_served = |group: &String| {
        rule.resources.iter().any(|written| {
            let mut named = rule.api_versions.iter();
            named.any(|version| versions::may_be_served(group, split_resource(written).0, version))
        })
    };
    (!rule.api_groups.iter().any(is_served)).then(|| {
        format!(
            "Kubernetes no longer serves {} of {:?}, or never did, so this rule matches nothing; \
             name the group and version that `kubectl api-resources` shows",
            rule.api_versions.join(" or "),
            rule.api_groups.join(", "),
        )
    })
}

fn unlikely_resource(rule: &Rule, written: &str) -> Option<String> {
    let (name, subresource) = split_resource(written);
    let is_built_in = builtin::all().iter().any(|known| known.name == name);
    let is_plural = name.ends_with('s') || IRREGULAR_PLURALS.iter().any(|end| name.ends_with(end));
    if rule.operations == [Operation::Connect] && subresource.is_empty() {
        Some(format!(
            "CONNECT is only for subresources such as pods/exec, so {written:?} matches nothing; \
             name the subresource, or another operation"
        ))
    } else if name == "*" || is_built_in {
        None
    } else if (rule.api_groups.iter())
        .all(|group| builtin::is_group(group) && !versions::may_be_new(group, name))
    {
        Some(format!(
            "{name:?} is not known in these built-in groups, so it probably matches nothing; \
             compare with `kubectl api-resources`"
        ))
    } else {
        (!is_plural).then(|| {
            format!(
                "{name:?} looks singular, so it probably matches nothing; write the plural that \
                 `kubectl api-resources` shows"
            )
        })
    }
}

fn pod_policy_without_pods(resolved: &ResolvedRoute<'_>) -> Option<Fault> {
    const REVIEWED: [&str; 2] = ["pods", "pods/ephemeralcontainers"];
    let kind = |backend: &Backend| match backend.kind()? {
        BackendKind::ImagePolicy(_) => Some("an imagePolicy"),
        BackendKind::PodSecurity(_) => Some("a podSecurity"),
        _ => None,
    };
    let (matcher, backends) = (&resolved.route.matcher, &resolved.backends);
    let (name, what) = backends.iter().find_map(|b| Some((&b.name, kind(b)?)))?;
    let has_pods = REVIEWED.iter().any(|r| covers(matcher, "", r, WRITES));
    let mut named = matcher.rules.iter().flat_map(|rule| &rule.resources);
    let names_others = named.any(|written| !["pods", "*"].contains(&split_resource(written).0));
    // Beside another kind of backend, the other resources may be meant for that one.
    let alone = backends.iter().all(|b| kind(b).is_some());
    let message = format!(
        "{name} is {what} backend, which is asked only about new and changed Pods, so \
         anything else passes unchecked; route CREATE and UPDATE of `pods` and \
         `pods/ephemeralcontainers` to it instead"
    );
    (!has_pods || (names_others && alone)).then(|| resolved.hazard("match.rules", message))
}
