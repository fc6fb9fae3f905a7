//! What is dangerous about one webhook.

use std::iter::repeat;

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
    let matcher = &hook.matcher;
    let mut found = Vec::from_iter(
        hook.dead
            .iter()
            .map(|note| (Name::NoEffect, dead_rule(note))),
    );
    if matcher.rules.is_empty() {
        // In files, its operator is going to fill them in.
        if facts.is_live() && hook.dead.is_empty() {
            let idle = "it has no rules, so it is never called; see why its operator has not filled them in, or delete it";
            found.push((Name::NoEffect, idle.into()));
        }
        return found;
    }
    let is_asleep = facts.is_asleep(hook);
    let can_block = hook.fails_closed() && is_asleep != Some(true);
    // An entry of a gateway is wider than its routes, which `check` looks at.
    let is_direct = !hook.written.is_gateways();
    #[rustfmt::skip]
    let single = [
        (Name::NoEndpoints, unreachable(hook, facts)),
        (Name::Certificate, certificate(hook, facts, now)),
        (Name::Parked, abandoned(hook, all, is_asleep).filter(|_| facts.is_live())),
        (Name::FailingOpen, failing_open(hook, facts)),
        (Name::OneReplica, one_replica(hook, facts).filter(|_| hook.fails_closed())),
        (Name::Lockout, locked_pods(hook, facts).filter(|_| can_block)),
        (Name::Lockout, direct::locked_resources(matcher).filter(|_| can_block)),
        (Name::Secrets, direct::secrets(matcher).filter(|_| is_direct)),
    ];
    found.extend(
        single
            .into_iter()
            .filter_map(|(name, message)| Some((name, message?))),
    );
    if is_direct {
        found.extend(repeat(Name::NoEffect).zip(direct::without_effect(matcher)));
    }
    if is_direct && !hook.configuration.mutating {
        let same_server = all.iter().filter(|other| {
            !other.configuration.mutating
                && other.service() == hook.service()
                && other.written.client_config.url == hook.written.client_config.url
        });
        let beside = Vec::from_iter(same_server.map(|other| &other.matcher));
        found.extend(repeat(Name::Bypass).zip(direct::bypasses(matcher, &beside)));
    }
    found
}

/// Rewords a note of `Rule::pruned`, since nothing is taken out here.
pub(super) fn dead_rule(note: &str) -> String {
    let (rule, fault) = (note.split(' ').next(), note.split_once(": "));
    let (rule, (_, fault)) = (rule.unwrap_or_default(), fault.unwrap_or_default());
    format!(
        "in its {rule}, {}; mend that, or take it out",
        fault.replace("; ", ": ")
    )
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
            && (other.fails_closed() || !hook.fails_closed())
            && other.configuration.mutating == hook.configuration.mutating
    });
    let registered = Vec::from_iter(entries.flat_map(|entry| &entry.matcher.rules));
    let is_registered = (hook.matcher.rules.iter())
        .all(|rule| registered.iter().any(|wide| contains_rule(wide, rule)));
    let state = match (is_asleep, is_registered) {
        (Some(false), _) => "no longer enforces it, so it has woken",
        (Some(true), false) => "does not enforce all that it takes, so those writes pass unchecked",
        (None, false) => "does not enforce all that it takes",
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
