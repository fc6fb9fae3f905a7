//! What is valid in a configuration, yet likely to hurt. Every hazard says what to do about it.

mod accepted;
mod clauses;
pub(crate) mod direct;
mod fields;
mod gaps;
mod no_effect;
mod notes;
mod outage;
mod secrets;

use admission_gateway_config::{Backend, Config, Fault, HazardName, Route};

pub(crate) use self::accepted::Report;
pub(crate) use self::clauses::contradicted_label;
pub(crate) use self::notes::pod_routes_without_workloads;
pub(crate) use self::outage::Place;
use crate::engine::plan::Plan;

/// A route with its backends looked up.
struct ResolvedRoute<'a> {
    index: usize,
    route: &'a Route,
    backends: Vec<&'a Backend>,
}

impl ResolvedRoute<'_> {
    /// Whether the namespace is within the limits of the route's team, if it has one.
    fn may_reach(&self, namespace: &str) -> bool {
        (self.route.team.as_ref()).is_none_or(|team| team.may_own(namespace))
    }

    /// A hazard at a key of this route, such as `match.rules`.
    fn hazard(&self, key: &str, message: impl std::fmt::Display) -> Fault {
        Fault::new(format!("routes[{}].{key}", self.index), message)
    }
}

fn of(config: &Config) -> Vec<(HazardName, Fault)> {
    use HazardName::{Bypass, Exempt, Forgery, Lockout, NoEffect, Secrets, Version, WiderOutage};
    let (routes, plan) = (resolve(config), Plan::new(config));
    let forgotten = config.registration.exempt.forgotten_defaults();
    let mut found = of_settings(config);
    found.extend(named(NoEffect, no_effect::unused_backends(config)));
    found.extend(named(WiderOutage, outage::widened(config, &plan)));
    found.extend(named(Version, gaps::unconverted(config, &plan)));
    found.extend(named(Bypass, gaps::uncovered_subresources(&routes)));
    found.extend(named(Lockout, forgotten));
    found.extend(named(Forgery, secrets::borrowed_credentials(config)));
    found.extend(named(Exempt, gaps::exempted_teams(config)));
    for route in &routes {
        found.extend(named(Lockout, outage::lockouts(config, route)));
        found.extend(named(Lockout, outage::workload_lockouts(config, route)));
        found.extend(named(WiderOutage, outage::all_workloads(route)));
        found.extend(named(Exempt, gaps::exempted(config, route)));
        found.extend(named(Exempt, gaps::exempted_workloads(config, route)));
        found.extend(named(Bypass, gaps::unlabelled_subresources(route)));
        found.extend(named(NoEffect, no_effect::of(route)));
        found.extend(named(NoEffect, clauses::of(route)));
        found.extend(named(Secrets, secrets::sent_by_wildcard(config, route)));
    }
    found
}

fn named(
    name: HazardName,
    faults: impl IntoIterator<Item = Fault>,
) -> impl Iterator<Item = (HazardName, Fault)> {
    faults.into_iter().map(move |fault| (name, fault))
}

/// The hazards that webhooks registered directly would not have.
pub(crate) fn of_sharing_a_registration(config: &Config) -> Vec<Fault> {
    let mut found = outage::widened(config, &Plan::new(config));
    for route in &resolve(config) {
        found.extend(gaps::exempted(config, route));
    }
    found
}

fn resolve(config: &Config) -> Vec<ResolvedRoute<'_>> {
    let positions = config.backend_positions();
    let backend = |name: &String| Some(&config.backends[*positions.get(&**name)?]);
    let routes = config.routes.iter().enumerate();
    let routes = routes.map(|(index, route)| ResolvedRoute {
        index,
        route,
        backends: route.backends.iter().filter_map(backend).collect(),
    });
    routes.collect()
}

fn of_settings(config: &Config) -> Vec<(HazardName, Fault)> {
    let events = &config.events;
    let mut found = Vec::new();
    let mut add = |name, place, message| found.push((name, Fault::new(place, message)));
    if config.routes.is_empty() && config.include.is_empty() && events.probe_rules().is_empty() {
        let message = "there are no routes, so every request is allowed; add a route to a backend";
        add(HazardName::NoEffect, "routes", message);
    }
    if events.enabled && config.server.tls.client_ca_file.is_none() {
        let message = "whoever reaches the port can forge a review, and with it an Event in any \
                       namespace; set server.tls.clientCaFile, so that only the API server can call";
        add(HazardName::Forgery, "events.enabled", message);
    }
    if !events.enabled && !events.probe.rules.is_empty() {
        let message =
            "the probe does nothing while Events are off; set `events.enabled: true`, or remove it";
        add(HazardName::NoEffect, "events.probe", message);
    }
    found
}

#[cfg(test)]
mod tests;
