//! The path at which the API server calls each entry.

use admission_gateway_config::Config;

use super::Entry;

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
            && (only.team.is_some() || !has_teams)
        {
            only.path = base;
            continue;
        }
        let split = describe(config, group).to_hex();
        for (number, entry) in group.iter_mut().enumerate() {
            entry.path = format!("{base}/{}/{number}", &split[..12]);
        }
    }
}

/// The start of a path that names a phase and a team, if it is a team's.
pub(super) fn team_base(path: &str) -> Option<&str> {
    let end = path
        .match_indices('/')
        .nth(3)
        .map_or(path.len(), |(at, _)| at);
    (path.split('/').nth(2) == Some("team")).then(|| &path[..end])
}

/// Everything that decides which entry a call belongs to. Replicas that disagree on any of it could
/// otherwise each leave a call to the other.
fn describe(config: &Config, entries: &[Entry]) -> blake3::Hash {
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
