//! Advice that is no hazard, so that `check --strict` passes with it.

use std::collections::HashSet;

use admission_gateway_config::{Action, Backend, Config, Fault, Route};

use crate::engine::routing::rule::coverage::{WRITES, contains, covers};

pub(super) fn of(config: &Config) -> Vec<Fault> {
    let mut notes = pod_routes_without_workloads(config);
    for (index, backend) in config.backends.iter().enumerate() {
        if backend.view.only.as_ref().is_some_and(Vec::is_empty) {
            notes.push(Fault::new(
                format!("backends[{index}].view.only"),
                "the list is empty, so the backend sees no object and no user; \
                 list what it reads, or remove `only` to send everything",
            ));
        }
    }
    let known = config.backend_positions();
    for (index, exception) in config.exceptions.iter().enumerate() {
        let mut named = exception.backends.iter();
        let unknown = named.find(|name| !known.contains_key(&***name));
        notes.extend(unknown.map(|name| {
            let message = format!("no included file has a backend named {name}");
            Fault::new(format!("exceptions[{index}].backends"), message)
        }));
    }
    let enforced = || config.routes.iter().filter(|r| r.action == Action::Deny);
    let routes = config.routes.iter().enumerate();
    for (index, route) in routes.filter(|(_, route)| route.action != Action::Deny) {
        for backend in &route.backends {
            let mut same_backend = enforced().filter(|other| {
                other.backends.contains(backend)
                    && (route.workloads.is_none() || other.workloads.is_some())
            });
            if let Some(wider) = same_backend.find(|other| contains(&other.matcher, &route.matcher))
            {
                let message = format!(
                    "the route {} enforces {backend} on all that this route matches, and the \
                     stricter action wins; to spare some requests, use `exceptions`",
                    wider.name
                );
                notes.push(Fault::new(format!("routes[{index}].action"), message));
            }
        }
    }
    notes
}

/// The routes whose validators say nothing when a workload is applied, and then object to its Pods.
pub(crate) fn pod_routes_without_workloads(config: &Config) -> Vec<Fault> {
    let sees_workloads = |route: &&Route| {
        route.workloads.is_some() || covers(&route.matcher, "apps", "deployments", WRITES)
    };
    let seeing = config.routes.iter().filter(sees_workloads);
    let seeing: HashSet<_> = seeing.flat_map(|route| &route.backends).collect();
    let is_late = |backend: &&Backend| !backend.mutating && !seeing.contains(&backend.name);
    let forbids_workloads = |backend: &&Backend| !backend.api_server_conditions.is_empty();
    let routes = super::resolve(config).into_iter().filter(|resolved| {
        resolved.route.takes_pods()
            && resolved.route.action != Action::Audit
            && resolved.backends.iter().any(is_late)
            && !resolved.backends.iter().any(forbids_workloads)
    });
    let notes = routes.map(|resolved| {
        let message = format!(
            "the route {} judges Pods but not the workloads that make them, so whoever applies a \
             Deployment hears nothing; set `workloads: {:?}` on it",
            resolved.route.name, resolved.route.action
        );
        resolved.hazard("name", message)
    });
    notes.collect()
}
