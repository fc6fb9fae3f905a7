//! Webhook configurations and policies as backends and routes.

mod connection;
mod document;
mod entries;
pub(crate) mod managers;
pub(crate) mod manifests;
mod names;
mod notes;
mod parking;
mod translate;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use admission_gateway_config::manifests as policies;
use admission_gateway_config::{Config, Overrides, Problem, Problems};

pub(crate) use self::manifests::Manifests;
use self::manifests::Origin;
pub(crate) use self::notes::Notes;
pub(crate) use self::parking::patches;
use crate::engine::snapshot::Checked;

/// What to print, and everything about it that would behave differently.
pub(crate) struct Imported {
    pub(crate) yaml: String,
    pub(crate) notes: Vec<String>,
}

/// Fails with everything in the webhooks that the API server would refuse too, and every policy that can't be run.
pub(crate) fn convert(manifests: &Manifests) -> Result<Imported, Problems> {
    let (mut notes, mut errors) = (Notes::default(), Vec::new());
    // Each webhook has the same index among the origins, the backends and the routes.
    let (mut origins, mut config) = (Vec::new(), Config::default());
    for configuration in manifests.in_order(&mut notes) {
        let before = origins.len();
        for origin in configuration.webhooks(&mut notes) {
            match translate::webhook(origin, &mut notes) {
                Ok(Some((backend, route))) => {
                    origins.push(origin);
                    config.backends.push(backend);
                    config.routes.push(route);
                }
                Ok(None) => {}
                Err(problems) => errors.extend(problems),
            }
        }
        let mut connections = config.backends[before..].iter().flat_map(|one| &one.http);
        if connections.any(|one| one.ca_bundle_from.is_some()) {
            notes.add(managers::note(configuration));
        }
    }
    names::make_unique(&mut config, &origins, &mut notes);
    let translation = policies::translate(&manifests.others, false);
    errors.extend(translation.problems);
    let mut of_policies = PolicyOrigins::default();
    for policy in translation.policies {
        for hazard in policy.hazards {
            notes.add(policy.origin.problem(&hazard.place, hazard.message));
        }
        match policy.route {
            Some(_) => of_policies.routes.push(policy.origin.clone()),
            None => notes.about(
                &policy.backend.name,
                "gets no route, since no binding gives it any request",
            ),
        }
        of_policies.backends.push(policy.origin);
        config.backends.push(policy.backend);
        config.routes.extend(policy.route);
    }
    entries::dedicate(&mut config, &mut notes);
    entries::note_differences(&config, &mut notes);

    let file = "the result";
    let sources = origins.iter().map(|one| one.configuration.to_string());
    let sources = sources.chain(of_policies.backends.iter().map(ToString::to_string));
    let yaml = document::write(&config, sources).map_err(|e| Problems::of_file(file, None, e))?;
    let checked = Checked::parse(Path::new(file), yaml.as_bytes(), &Overrides::default());
    let refused = checked.err().into_iter().flat_map(|problems| problems.0);
    errors.extend(refused.map(|problem| at_its_source(problem, &origins, &of_policies)));
    // A policy's fault is found once for each of its bindings.
    let mut seen = HashSet::new();
    errors.retain(|problem| seen.insert(problem.to_string()));
    if !errors.is_empty() {
        return Err(Problems(errors));
    }
    let notes = notes.into_lines();
    Ok(Imported { yaml, notes })
}

/// Where each backend and each route after the webhooks' comes from.
#[derive(Default)]
struct PolicyOrigins {
    backends: Vec<Arc<policies::Origin>>,
    routes: Vec<Arc<policies::Origin>>,
}

/// Points a problem of the result at the webhook or the policy that it came from.
fn at_its_source(problem: Problem, origins: &[Origin<'_>], of_policies: &PolicyOrigins) -> Problem {
    let Some((index, rest)) = item_of(&problem.place) else {
        return problem;
    };
    if let Some(index) = index.checked_sub(origins.len()) {
        let list = match problem.place.starts_with("routes") {
            true => &of_policies.routes,
            false => &of_policies.backends,
        };
        return list[index].problem(rest, &problem.message);
    }
    let key = match rest.strip_prefix("match.").unwrap_or(rest) {
        "timeout" => "timeoutSeconds",
        key if key.starts_with("http") => "clientConfig",
        key if key.starts_with("apiServerConditions") => "matchConditions",
        key => key,
    };
    origins[index].problem(key, &problem.message)
}

/// `routes[2].match` as `(2, "match")`.
fn item_of(place: &str) -> Option<(usize, &str)> {
    let (index, rest) = place.split_once('[')?.1.split_once(']')?;
    Some((index.parse().ok()?, rest.trim_start_matches('.')))
}

#[cfg(test)]
mod tests;
