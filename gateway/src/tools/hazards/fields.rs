//! Expressions that read a field which none of the kinds that they are sent has.

use std::collections::HashMap;

use admission_gateway_config::builtin::{self, schema};
use admission_gateway_config::{Config, Fault, Match, Rule, split_resource};

use crate::engine::caller::CelPolicy;
use crate::engine::cel::{BIG_STACK, Types, computed_name, on_own_stack};
use crate::engine::conditions::Condition;

/// Subresources whose requests hold the resource's own kind.
const OF_OWN_KIND: [&str; 6] = [
    "",
    "approval",
    "ephemeralcontainers",
    "finalize",
    "resize",
    "status",
];

const OF_OTHER_KINDS: [(&str, &str); 8] = [
    ("attach", schema::CONNECT),
    ("binding", "core.v1.Binding"),
    ("eviction", "policy.v1.Eviction"),
    ("exec", schema::CONNECT),
    ("portforward", schema::CONNECT),
    ("proxy", schema::CONNECT),
    ("scale", "autoscaling.v1.Scale"),
    ("token", "authentication.v1.TokenRequest"),
];

/// `policies` are those of the `cel` backends, in order.
pub(super) fn unknown(config: &Config, policies: &[CelPolicy]) -> Vec<Fault> {
    let find = || [in_conditions(config), in_policies(config, policies)].concat();
    on_own_stack(BIG_STACK, find).unwrap_or_default()
}

fn in_conditions(config: &Config) -> Vec<Fault> {
    let mut found = Vec::new();
    for (number, route) in config.routes.iter().enumerate() {
        for (index, written) in route.matcher.match_conditions.iter().enumerate() {
            let Ok(condition) = Condition::compile(&written.name, &written.expression) else {
                continue;
            };
            let (_, slips) = condition
                .expression
                .check_fields(&variables(&[&route.matcher]));
            let place = format!("routes[{number}].match.matchConditions[{index}].expression");
            found.extend(slips.into_iter().map(|slip| Fault::new(&place, slip)));
        }
    }
    found
}

fn in_policies(config: &Config, policies: &[CelPolicy]) -> Vec<Fault> {
    let mut routed = HashMap::<_, Vec<_>>::new();
    for route in &config.routes {
        for name in &route.backends {
            routed.entry(name).or_default().push(&route.matcher);
        }
    }
    let backends = config.backends.iter().enumerate();
    let backends = backends.filter_map(|(number, one)| Some((number, one, one.cel.as_ref()?)));
    let mut found = Vec::new();
    for ((number, backend, cel), policy) in backends.zip(policies) {
        let of_routes = routed.get(backend.shadow_of.as_ref().unwrap_or(&backend.name));
        let names = Vec::from_iter(cel.variables.iter().map(|one| computed_name(&one.name)));
        let mut known = match &backend.matcher {
            Some(own) => variables(&[own]),
            None => variables(of_routes.map_or(&[], Vec::as_slice)),
        };
        for (index, ((place, _), expression)) in
            cel.expressions().zip(&policy.expressions).enumerate()
        {
            let (types, slips) = expression.check_fields(&known);
            known.extend(names.get(index).map(|name| (&**name, types)));
            let place = format!("backends[{number}].{place}");
            found.extend(slips.into_iter().map(|slip| Fault::new(&place, slip)));
        }
    }
    found
}

fn variables(matchers: &[&Match]) -> Vec<(&'static str, Types)> {
    let rules = matchers.iter().flat_map(|matcher| &matcher.rules);
    let kinds = Types::from_iter(rules.flat_map(kinds));
    vec![
        ("object", kinds.clone()),
        ("oldObject", kinds),
        ("namespaceObject", Types::from_iter(["core.v1.Namespace"])),
    ]
}

/// The types of the objects that the rule takes.
fn kinds(rule: &Rule) -> Vec<&'static str> {
    let mut all = Vec::new();
    let resources = rule.resources.iter().map(|written| split_resource(written));
    for (group, (name, subresource)) in
        resources.flat_map(|one| rule.api_groups.iter().zip(std::iter::repeat(one)))
    {
        let others = OF_OTHER_KINDS
            .iter()
            .filter(|(known, _)| ["*", known].contains(&subresource));
        all.extend(others.clone().map(|(_, kind)| *kind));
        if subresource != "*" && !OF_OWN_KIND.contains(&subresource) {
            all.extend((others.count() == 0).then_some(schema::CUSTOM));
            continue;
        }
        let built_in = builtin::all().iter();
        let built_in =
            Vec::from_iter(built_in.filter(|one| {
                ["*", one.group].contains(&&**group) && ["*", one.name].contains(&name)
            }));
        let may_be_custom = !builtin::is_group(group) && (name == "*" || built_in.is_empty());
        let is_unpublished = name != "*" && built_in.iter().any(|one| one.types().next().is_none());
        all.extend((may_be_custom || is_unpublished).then_some(schema::CUSTOM));
        all.extend(built_in.iter().flat_map(|one| one.types()));
    }
    all
}
