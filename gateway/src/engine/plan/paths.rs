//! The path at which the API server calls each entry.

use std::collections::HashSet;

use admission_gateway_config::{Backend, Config};

use super::Entry;
use crate::record::Phase;

/// Tells a replica that can't load the team's files that this entry is not to refuse for that.
const FAILS_OPEN: &str = "/open";

/// The admin's entries and each team's are named apart, so that one's change moves nobody else's path.
pub(super) fn assign(config: &Config, entries: &mut [Entry]) {
    let has_teams = config.include.iter().any(|include| include.name.is_some());
    for group in entries.chunk_by_mut(|a, b| a.phase == b.phase && a.team == b.team) {
        let phase = group[0].phase.as_str();
        let base = match &group[0].team {
            Some(team) => format!("/{phase}/team/{}", team.name),
            None => format!("/{phase}"),
        };
        // Whoever calls plain `/validate` must reach the teams too, so no entry may have that path then.
        if let [only] = group
            && !has_teams
        {
            only.path = base;
            continue;
        }
        // A registration that is applied by hand is not put out of date by every edit, unless there are teams.
        let split = describe(config, group, config.registration.manage || has_teams).to_hex();
        for (number, entry) in group.iter_mut().enumerate() {
            let fails_open = entry.team.is_some() && !entry.fails_closed;
            let end = if fails_open { FAILS_OPEN } else { "" };
            entry.path = format!("{base}/{}/{number}{end}", &split[..12]);
        }
    }
}

/// The team whose entry has this path, or a URL that ends in it.
pub(crate) fn team_in(path: &str) -> Option<&str> {
    let (_, rest) =
        (path.rsplit_once("/validate/team/")).or_else(|| path.rsplit_once("/mutate/team/"))?;
    rest.split('/').next()
}

pub(super) fn is_teams_fail_open(path: &str) -> bool {
    team_in(path).is_some() && path.ends_with(FAILS_OPEN)
}

/// Everything that decides which entry a call belongs to. Replicas that disagree on any of it could
/// otherwise each leave a call to the other.
fn describe(config: &Config, entries: &[Entry], covers_policies: bool) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    for entry in entries {
        let backends: Vec<_> = (entry.backends.iter().map(|&b| &config.backends[b]))
            .map(|backend| (&backend.name, &backend.api_server_conditions))
            .collect();
        let routes: Vec<_> = (entry.routes.iter().map(|&r| &config.routes[r]))
            .map(|route| (&route.matcher, &route.backends, route.action))
            .collect();
        let described = serde_json::json!([entry.fails_closed, backends, routes]);
        hasher.update(described.to_string().as_bytes());
        // A mutator is not to be called twice for the sake of an edit.
        if entry.phase == Phase::Validate && covers_policies {
            hasher.update(policies(config, entry).to_string().as_bytes());
        }
        for (&route, matcher) in &entry.templates {
            let route = &config.routes[route];
            let policies: Vec<_> = (config
                .backends
                .iter()
                .filter(|b| route.backends.contains(&b.name)))
            .map(|backend| (backend.failure_policy, backend.dedicated))
            .collect();
            hasher.update(
                serde_json::json!([route, matcher, policies])
                    .to_string()
                    .as_bytes(),
            );
        }
    }
    hasher.finalize()
}

/// What the entry's verdicts depend on. A rule can move between two backends, and an exception too,
/// with no change to any route.
fn policies(config: &Config, entry: &Entry) -> serde_json::Value {
    let routes = entry
        .matchers(config)
        .map(|(route, _)| &config.routes[route]);
    let routes: Vec<_> = routes.collect();
    let names: HashSet<_> = routes.iter().flat_map(|route| &route.backends).collect();
    let backends = config
        .backends
        .iter()
        .filter(|one| names.contains(&one.name));
    let backends: Vec<_> = backends.map(Backend::policy).collect();
    let exceptions = config.exceptions.iter();
    let exceptions: Vec<_> = exceptions
        .filter(|one| one.backends.iter().any(|name| names.contains(name)))
        .collect();
    let tolerance: Vec<_> = routes
        .iter()
        .map(|route| route.existing_violations)
        .collect();
    let limits = entry
        .team
        .as_ref()
        .map(|team| (&team.namespaces, &team.allow));
    serde_json::json!([backends, exceptions, tolerance, limits])
}
