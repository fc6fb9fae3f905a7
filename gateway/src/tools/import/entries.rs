//! What changes for webhooks once they share the entries of one registration.
//!
//! An imported webhook has one backend and one route, at the same index in the configuration.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use admission_gateway_config::{
    Backend, Config, Operation, ReinvocationPolicy, Scope, split_resource,
};

use super::{Notes, item_of};
use crate::engine::plan::Plan;
use crate::engine::routing::rule::coverage::{covers, covers_namespace};
use crate::engine::timeouts::LONGEST_ENFORCED_WAIT;
use crate::record::Phase;
use crate::tools::hazards;

/// Gives an entry of its own to each backend that could not behave as before without one.
pub(super) fn dedicate(config: &mut Config, notes: &mut Notes) {
    let unconverted = Plan::new(config).unconverted(config).into_iter();
    for position in unconverted.map(|found| found.backend).collect::<Vec<_>>() {
        let backend = &mut config.backends[position];
        backend.dedicated = true;
        notes.about(
            &backend.name,
            "dedicated, so that the API server goes on converting objects to the version asked for",
        );
    }
    // Only the API server knows that a mutator in another entry has changed the object.
    if config.backends.iter().any(|b| b.mutating && b.dedicated) {
        let backends = config.backends.iter_mut();
        for backend in backends.filter(|b| is_reinvoked(b) && !b.dedicated) {
            backend.dedicated = true;
            notes.about(
                &backend.name,
                "dedicated, so that a change by another dedicated mutator still brings a second call",
            );
        }
    }
}

fn is_reinvoked(backend: &Backend) -> bool {
    backend.reinvocation_policy == ReinvocationPolicy::IfNeeded
}

pub(super) fn note_differences(config: &Config, notes: &mut Notes) {
    for hazard in hazards::of_sharing_a_registration(config) {
        if let Some((index, _)) = item_of(&hazard.place) {
            notes.about(&config.routes[index].name, hazard.message);
        }
    }
    note_exemptions(config, notes);
    let backends = config.backends.iter();
    for backend in backends.filter(|b| b.timeout.0 > LONGEST_ENFORCED_WAIT) {
        let remark =
            format!("cut off after {LONGEST_ENFORCED_WAIT:?}, to answer the API server in time");
        notes.about(&backend.name, remark);
    }
    let entries = Plan::new(config).entries;
    for entry in entries.iter().filter(|entry| entry.phase == Phase::Mutate) {
        note_chain(config, &entry.backends, notes);
    }
    if config.backends.iter().any(|backend| backend.mutating) {
        notes.add(format_args!(
            "among mutating configurations outside the gateway, these mutators now run at the \
             name {:?}; set registration.name to move them",
            config.registration.name
        ));
    }
}

fn note_exemptions(config: &Config, notes: &mut Notes) {
    use Operation::{Create, Delete, Update};
    let exempt = &config.registration.exempt;
    for route in &config.routes {
        let matcher = &route.matcher;
        let mut namespaces = exempt.namespaces.iter();
        let mut rules = matcher.rules.iter();
        if rules.any(|rule| rule.scope != Scope::Cluster)
            && namespaces.any(|name| covers_namespace(matcher, name))
        {
            let remark = format!(
                "no longer called in {} or the gateway's own namespace; change that with \
                 registration.exempt",
                exempt.namespaces.join(", ")
            );
            notes.about(&route.name, remark);
        }
        let mut resources = exempt.group_resources();
        if resources.any(|(group, name)| covers(matcher, group, name, &[Create, Update, Delete])) {
            notes.about(
                &route.name,
                "no longer called for Leases, Events and access reviews; change that with \
                 registration.exempt.resources",
            );
        }
    }
}

/// Notes what changes for the mutators that share one entry.
fn note_chain(config: &Config, positions: &BTreeSet<usize>, notes: &mut Notes) {
    let all_reinvoked = positions.iter().all(|&p| is_reinvoked(&config.backends[p]));
    // For each resource, the timeouts of the mutators so far.
    let mut spent = HashMap::<&str, Duration>::new();
    for &position in positions {
        let backend = &config.backends[position];
        let rules = config.routes[position].matcher.rules.iter();
        let written = rules.flat_map(|rule| &rule.resources);
        let resources: HashSet<_> = written.map(|text| split_resource(text).0).collect();
        let named = spent.iter().filter(|(name, _)| {
            **name != "*" && (resources.contains("*") || resources.contains(*name))
        });
        let longest = named.map(|(_, time)| *time).max().unwrap_or_default();
        let before = longest + spent.get("*").copied().unwrap_or_default();
        if !before.is_zero() {
            notes.about(
                &backend.name,
                "the API server's defaults are no longer applied to what earlier mutators add; if \
                 that matters, set `dedicated: true`",
            );
            if before + backend.timeout.0 > LONGEST_ENFORCED_WAIT {
                let remark = format!(
                    "earlier mutators can use up its time, since an entry has {LONGEST_ENFORCED_WAIT:?} \
                     in all; shorten their timeouts"
                );
                notes.about(&backend.name, remark);
            }
        }
        if is_reinvoked(backend) && !all_reinvoked {
            notes.about(
                &backend.name,
                "no longer called again after a mutator outside the gateway; if that matters, set \
                 `dedicated: true`",
            );
        }
        for resource in resources {
            *spent.entry(resource).or_default() += backend.timeout.0;
        }
    }
}
