//! What is valid in a configuration, yet likely to hurt. Every hazard says what to do about it.

mod clauses;
mod gaps;
mod idle;
mod outage;
mod secrets;

use std::collections::HashSet;

use admission_gateway_config::{Backend, Config, Fault, Route};

use crate::registration::Plan;

/// A route with its backends looked up.
struct Routed<'a> {
    number: usize,
    route: &'a Route,
    backends: Vec<&'a Backend>,
}

impl Routed<'_> {
    /// A hazard at a key of this route, such as `match.rules`.
    fn hazard(&self, key: &str, message: impl std::fmt::Display) -> Fault {
        Fault::new(format!("routes[{}].{key}", self.number), message)
    }
}

pub(crate) fn of(config: &Config) -> Vec<Fault> {
    let (routes, plan) = (routed(config), Plan::new(config));
    let mut found = of_settings(config);
    found.extend(outage::widened(config, &plan));
    found.extend(gaps::unconverted(config, &plan));
    found.extend(gaps::uncovered_subresources(&routes));
    for route in &routes {
        found.extend(outage::lockouts(config, route));
        found.extend(gaps::exempted(config, route));
        found.extend(gaps::unlabelled_subresources(route));
        found.extend(idle::of(route));
        found.extend(clauses::of(route));
        found.extend(secrets::sent_by_wildcard(config, route));
    }
    found
}

/// The hazards that webhooks registered directly would not have.
pub(crate) fn of_sharing_a_registration(config: &Config) -> Vec<Fault> {
    let mut found = outage::widened(config, &Plan::new(config));
    for route in &routed(config) {
        found.extend(gaps::exempted(config, route));
    }
    found
}

fn routed(config: &Config) -> Vec<Routed<'_>> {
    let positions = config.backend_positions();
    let backend = |name: &String| Some(&config.backends[*positions.get(&**name)?]);
    let routes = config.routes.iter().enumerate();
    let routes = routes.map(|(number, route)| Routed {
        number,
        route,
        backends: route.backends.iter().filter_map(backend).collect(),
    });
    routes.collect()
}

fn of_settings(config: &Config) -> Vec<Fault> {
    let events = &config.events;
    let mut found = Vec::new();
    for (holds, place, message) in [
        (
            config.routes.is_empty() && events.probe_rules().is_empty(),
            "routes",
            "there are no routes, so every request is allowed; add a route to a backend",
        ),
        (
            events.enabled && config.server.tls.client_ca_file.is_none(),
            "events.enabled",
            "whoever reaches the port can forge a review, and with it an Event in any namespace; \
             set server.tls.clientCaFile, so that only the API server can call",
        ),
        (
            !events.enabled && !events.probe.rules.is_empty(),
            "events.probe",
            "the probe does nothing while Events are off; set `events.enabled: true`, or remove it",
        ),
    ] {
        found.extend(holds.then(|| Fault::new(place, message)));
    }
    let used: HashSet<_> = config.routes.iter().flat_map(|r| &r.backends).collect();
    for (index, Backend { name, .. }) in config.backends.iter().enumerate() {
        found.extend((!used.contains(name)).then(|| {
            Fault::new(
                format!("backends[{index}].name"),
                format!("{name} is unused: no route leads to it; add it to a route, or remove it"),
            )
        }));
    }
    found
}

#[cfg(test)]
mod tests;
