//! What is dangerous about one webhook.

use admission_gateway_config::Operator;
use admission_gateway_config::builtin::NAME_LABEL;
use jiff::{SignedDuration, Timestamp};

use super::{Facts, Hook, Name};
use crate::engine::routing::rule::coverage::contains_rule;
use crate::text::listed;
use crate::tools::hazards::{Place, direct};

const CA_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

pub(super) fn of(
    hook: &Hook<'_>,
    all: &[Hook<'_>],
    facts: &Facts,
    now: Timestamp,
) -> Vec<(Name, String)> {
    let (matcher, mut found) = (&hook.matcher, Vec::new());
    let mut add = |name, messages: Vec<String>| {
        found.extend(messages.into_iter().map(|message| (name, message)))
    };
    for dead in &hook.dead {
        add(
            Name::NoEffect,
            vec![format!(
                "its {}; mend that, or take it out",
                dead.replace("; ", ": ")
            )],
        );
    }
    if matcher.rules.is_empty() {
        // In files, its operator is going to fill them in.
        let idle = "it has no rules, so it is never called; see why its operator has not filled them in, or delete it";
        add(
            Name::NoEffect,
            Vec::from_iter((facts.is_live() && hook.dead.is_empty()).then(|| idle.into())),
        );
        return found;
    }
    let is_asleep = facts.is_asleep(hook);
    add(Name::NoEndpoints, Vec::from_iter(unreachable(hook, facts)));
    add(
        Name::Certificate,
        Vec::from_iter(certificate(hook, facts, now)),
    );
    add(
        Name::Parked,
        Vec::from_iter(abandoned(hook, all, is_asleep).filter(|_| facts.is_live())),
    );
    add(Name::FailingOpen, Vec::from_iter(failing_open(hook, facts)));
    if hook.fails_closed() {
        add(Name::OneReplica, Vec::from_iter(one_replica(hook, facts)));
    }
    if hook.fails_closed() && is_asleep != Some(true) {
        add(Name::Lockout, Vec::from_iter(locked_pods(hook, facts)));
        add(
            Name::Lockout,
            Vec::from_iter(direct::locked_resources(matcher)),
        );
    }
    // An entry of a gateway is wider than its routes, which `check` looks at.
    if !hook.written.is_gateways() {
        add(Name::Secrets, Vec::from_iter(direct::secrets(matcher)));
        add(Name::NoEffect, direct::without_effect(matcher));
        if !hook.configuration.mutating {
            let same_server = all.iter().filter(|other| {
                !other.configuration.mutating
                    && other.service() == hook.service()
                    && other.written.client_config.url == hook.written.client_config.url
            });
            add(
                Name::Bypass,
                direct::bypasses(
                    matcher,
                    &Vec::from_iter(same_server.map(|other| &other.matcher)),
                ),
            );
        }
    }
    found
}

fn consequence(hook: &Hook<'_>) -> &'static str {
    match hook.fails_closed() {
        true => "every write that it takes is refused",
        false => "every write that it takes passes unchecked",
    }
}

fn unreachable(hook: &Hook<'_>, facts: &Facts) -> Option<String> {
    let (server, service) = (
        facts.server(hook)?,
        hook.written.client_config.service.as_ref()?,
    );
    let port = service.port.unwrap_or(443);
    let fault = match server.service {
        None => "does not exist".into(),
        Some(_) if !server.has_port(port) => format!("has no port {port}"),
        Some(_) if server.ready == Some(0) => "has no ready Pod".into(),
        Some(_) => return None,
    };
    Some(format!(
        "its Service {}/{} {fault}, so {}; mend that, or delete the webhook if it is left over",
        service.namespace,
        service.name,
        consequence(hook)
    ))
}

fn one_replica(hook: &Hook<'_>, facts: &Facts) -> Option<String> {
    let (namespace, name) = hook.service().filter(|_| {
        facts
            .server(hook)
            .is_some_and(|server| server.ready == Some(1))
    })?;
    Some(format!(
        "it fails closed on one Pod behind {namespace}/{name}, so each loss of that Pod refuses the writes that it takes; run two, with a PodDisruptionBudget"
    ))
}

/// In files, a missing CA is going to be injected.
fn certificate(hook: &Hook<'_>, facts: &Facts, now: Timestamp) -> Option<String> {
    let fault = match hook.ca_expires() {
        None if facts.is_live() && hook.service().is_some() => "it has no CA, so".into(),
        Some(end) if end < now => format!("its CA expired on {}, so", end.strftime("%F")),
        Some(end) if now.duration_until(end) < CA_NOTICE => format!(
            "its CA expires on {}, and unless that is renewed",
            end.strftime("%F")
        ),
        _ => return None,
    };
    Some(format!(
        "{fault} {}; put a current CA in its `caBundle`, or see why its injector has not",
        consequence(hook)
    ))
}

fn failing_open(hook: &Hook<'_>, facts: &Facts) -> Option<String> {
    let calls = facts
        .calls(hook)
        .filter(|calls| calls.failed_open > 0 && !hook.fails_closed())?;
    Some(format!(
        "{} of its {} calls failed since the API server started, and those writes passed unchecked; the API server's log has the cause, after \"failing open\"",
        calls.failed_open,
        calls.count.max(calls.failed_open)
    ))
}

fn abandoned(hook: &Hook<'_>, all: &[Hook<'_>], is_asleep: Option<bool>) -> Option<String> {
    let parking = hook.written.parking()?;
    let gateway = Some((parking.namespace.clone(), parking.account.clone()));
    let entries = all.iter().filter(|other| {
        other.written.is_gateways()
            && other.service() == gateway
            && other.configuration.mutating == hook.configuration.mutating
    });
    let registered = Vec::from_iter(entries.flat_map(|entry| &entry.matcher.rules));
    let is_registered = (hook.matcher.rules.iter())
        .all(|rule| registered.iter().any(|wide| contains_rule(wide, rule)));
    let state = match (is_asleep, is_registered) {
        (Some(false), _) => "no longer enforces it, so it has woken",
        (Some(true), false) => {
            "is not registered for all that it takes, so those writes pass unchecked"
        }
        (None, false) => "is not registered for all that it takes",
        (_, true) => return None,
    };
    Some(format!(
        "it is parked behind the gateway {}/{}, which {state}; take out that match condition, or import it again",
        parking.namespace, parking.account
    ))
}

fn locked_pods(hook: &Hook<'_>, facts: &Facts) -> Option<String> {
    let own = facts
        .server(hook)
        .zip(hook.service())
        .and_then(|(server, (namespace, _))| {
            Some(Place {
                pod_labels: server.pod_labels.clone()?,
                ..facts.place(&namespace)?
            })
        });
    let own = own.map(|place| (place, " (so it can't come back)"));
    let plugins = facts
        .network_plugins
        .iter()
        .map(|place| (place.clone(), " (so new nodes get no network)"));
    let system = facts.place("kube-system").map(|place| (place, ""));
    let (mut names, mut described) = (Vec::new(), Vec::new());
    for (place, harm) in own.into_iter().chain(plugins).chain(system) {
        if !names.contains(&place.namespace) && direct::takes_pods(&hook.matcher, &place) {
            described.push(format!("{}{harm}", place.namespace));
            names.push(place.namespace);
        }
    }
    let remedy = if hook.written.is_gateways() {
        let terms = hook.matcher.namespace_selector.match_expressions.iter();
        let exempt =
            terms.filter(|term| term.key == NAME_LABEL && term.operator == Operator::NotIn);
        let all = Vec::from_iter(exempt.flat_map(|term| &term.values).chain(&names).cloned());
        format!(
            "give the gateway `registration.exempt.namespaces: [{}]`",
            all.join(", ")
        )
    } else {
        format!(
            "add `{{key: {NAME_LABEL}, operator: NotIn, values: [{}]}}` to its namespaceSelector",
            names.join(", ")
        )
    };
    (!names.is_empty()).then(|| {
        format!(
            "while it is down, Pods are refused in {}; {remedy}",
            listed(&described)
        )
    })
}
