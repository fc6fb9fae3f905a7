//! Sorts the hazards of a file by whether it accepts them.

use std::collections::HashSet;
use std::fmt;

use admission_gateway_config::{AcceptedHazard, Config, Fault, HazardName, Problem};
use serde::Serialize;

use crate::engine::snapshot::Checked;

/// Each list is in the order of the file.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) hazards: Vec<Hazard>,
    pub(crate) accepted: Vec<Hazard>,
    /// The entries of `acceptedHazards` that accept nothing, and other advice.
    pub(crate) notes: Vec<Problem>,
}

#[derive(Serialize)]
pub(crate) struct Hazard {
    name: HazardName,
    #[serde(flatten)]
    problem: Problem,
    /// Why it is accepted, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, problem) = (self.name, self.problem.clone());
        let message = self.reason.clone().unwrap_or(problem.message);
        write!(f, "{} [{name:?}]", Problem { message, ..problem })
    }
}

impl Report {
    pub(crate) fn of(checked: &Checked) -> Self {
        let (config, source) = (&checked.config, &checked.source);
        let mut found = super::of(config);
        found.extend(super::named(
            HazardName::NoEffect,
            super::fields::unknown(config, &checked.policies),
        ));
        found.extend(super::named(
            HazardName::NoEffect,
            source.without_effect.clone(),
        ));
        let mut hazards = Vec::new();
        for (name, fault) in &found {
            let mut entries = config.accepted_hazards.iter();
            let entry = entries.find(|entry| accepts(config, entry, *name, fault));
            let located = source.locate([fault.clone()]).0.into_iter();
            hazards.extend(located.map(|problem| Hazard {
                name: *name,
                problem,
                reason: entry.map(|entry| entry.reason.clone()),
            }));
        }
        hazards.sort_by_cached_key(|hazard| (hazard.problem.file.clone(), hazard.problem.position));
        // A policy's hazard is found once for each of its bindings.
        let mut seen = HashSet::new();
        hazards.retain(|hazard| seen.insert((hazard.problem.to_string(), hazard.reason.clone())));
        let (accepted, hazards) = hazards.into_iter().partition(|h| h.reason.is_some());

        let entries = config.accepted_hazards.iter().enumerate();
        let unused = entries.filter(|(_, entry)| {
            !(found.iter()).any(|(name, fault)| accepts(config, entry, *name, fault))
        });
        let notes = unused.map(|(index, _)| {
            let message = "there is no such hazard to accept; remove this";
            Fault::new(format!("acceptedHazards[{index}]"), message)
        });
        let notes = notes.chain(super::notes::of(config));
        let mut notes = source
            .locate(notes.chain(source.unread.iter().map(|(_, why)| why.clone())))
            .0;
        notes.extend_from_slice(&source.notes);
        Self {
            hazards,
            accepted,
            notes,
        }
    }
}

fn accepts(config: &Config, entry: &AcceptedHazard, name: HazardName, fault: &Fault) -> bool {
    let lies_in = |list: &str, index: Option<usize>| {
        index.is_some_and(|index| fault.place.starts_with(&format!("{list}[{index}]")))
    };
    let in_route =
        |name: &String| lies_in("routes", config.routes.iter().position(|r| r.name == *name));
    let backend = |name: &String| config.backends.iter().position(|b| b.name == *name);
    // A binding gives its name to both, and its author can't tell which of them has the hazard.
    let is_binding =
        |name: &String| backend(name).is_some_and(|index| config.backends[index].is_from_manifest);
    entry.name == name
        && match (&entry.route, &entry.backend) {
            (Some(own), _) | (_, Some(own)) if is_binding(own) => {
                in_route(own) || lies_in("backends", backend(own))
            }
            (Some(route), _) => in_route(route),
            (_, Some(own)) => lies_in("backends", backend(own)),
            (None, None) => true,
        }
}
