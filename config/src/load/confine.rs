//! Fits what a team wrote into its limits. `validate/team.rs` refuses what can't be made to fit.

use std::collections::HashMap;
use std::sync::Arc;

use super::merge::Part;
use crate::source::File;
use crate::{
    Backend, ByteSize, Cel, Config, Fault, Include, Match, Operation, Problem, Route, Rule, Scope,
    Team,
};

const MAX_BACKENDS: usize = 20;
const MAX_ROUTES: usize = 100;
/// Every team's rules go into one object of the cluster, which holds about 1.5 MiB.
const MAX_REGISTERED_BYTES: usize = 16 << 10;
/// Finding hazards takes time and memory for each group, version and resource that a rule combines.
const MAX_COMBINATIONS: usize = 2000;
/// Shared evenly by a team's backends that have a cache.
const CACHE_BYTES: usize = 8 << 20;

/// Marks the backends and routes as the team's. Every name gets its prefix, so none can mean another's.
pub(super) fn adopt(part: &mut Part, team: &Arc<Team>) {
    let prefix = format!("{}.", team.name);
    let qualify = |name: &mut String| {
        if !name.is_empty() && !name.starts_with(&prefix) {
            name.insert_str(0, &prefix);
        }
    };
    for backend in &mut part.backends {
        qualify(&mut backend.name);
        backend.shadow_of.iter_mut().for_each(qualify);
        backend.team = Some(team.clone());
    }
    for route in &mut part.routes {
        qualify(&mut route.name);
        route.backends.iter_mut().for_each(qualify);
        route.team = Some(team.clone());
    }
}

impl Config {
    /// Gives a team whose files can't be loaded a policy that takes all its writes and fails with `problem`.
    pub fn add_stand_in(&mut self, team: &str, problem: &str) {
        let mut teams = self.include.iter().filter_map(Include::team);
        let Some(team) = teams.find(|one| one.name == team) else {
            return;
        };
        let team = Arc::new(Team {
            unloaded: Some(format!("the team's files can't be loaded: {problem}")),
            ..team
        });
        let kinds = [("files", false), ("mutators", true)].into_iter();
        let kinds = kinds.filter(|(_, mutating)| team.allow.mutating || !mutating);
        let backends: Vec<_> = kinds
            .map(|(name, mutating)| Backend {
                name: format!("{}.{name}", team.name),
                cel: Some(Cel::default()),
                mutating,
                team: Some(team.clone()),
                ..Backend::default()
            })
            .collect();
        self.routes.push(Route {
            name: format!("{}.files", team.name),
            matcher: Match {
                rules: vec![Rule::namespaced_wildcard(vec![Operation::Any])],
                namespace_selector: team.namespace_selector.clone(),
                ..Match::default()
            },
            backends: backends.iter().map(|one| one.name.clone()).collect(),
            team: Some(team),
            ..Route::default()
        });
        self.backends.extend(backends);
    }
}

/// The first limit that a team's files pass together. It is checked before anything costly is compiled.
pub(super) fn excess(files: &[(File, Part)]) -> Option<Problem> {
    let (mut backends, mut routes, mut registered, mut expanded) = (0, 0, 0, 0);
    let mut combinations = 0;
    files.iter().find_map(|(file, part)| {
        backends += part.backends.len();
        routes += part.routes.len();
        expanded += file.document.to_json().to_string().len();
        for matcher in part.routes.iter().map(|route| &route.matcher) {
            let sent = (
                &matcher.rules,
                &matcher.namespace_selector,
                &matcher.object_selector,
            );
            for rule in &matcher.rules {
                combinations +=
                    rule.api_groups.len() * rule.api_versions.len() * rule.resources.len();
            }
            registered += serde_json::json!(sent).to_string().len();
        }
        let over = |place, message: &str| Some(file.locate(Fault::new(place, message)));
        if !part.exceptions.is_empty() {
            over("exceptions", "only the admin's files can hold exceptions")
        } else if backends > MAX_BACKENDS {
            over(
                "backends",
                &format!("a team may have {MAX_BACKENDS} backends"),
            )
        } else if routes > MAX_ROUTES {
            over("routes", &format!("a team may have {MAX_ROUTES} routes"))
        } else if registered > MAX_REGISTERED_BYTES {
            let most = ByteSize(MAX_REGISTERED_BYTES);
            let message = format!("a team's rules and selectors may take {most}B as JSON");
            over("routes", &message)
        } else if combinations > MAX_COMBINATIONS {
            let message = format!(
                "a team's rules may combine groups, versions and resources \
                 in {MAX_COMBINATIONS} ways"
            );
            over("routes", &message)
        } else if expanded > Team::MAX_BYTES {
            let most = ByteSize(Team::MAX_BYTES);
            over("", &format!("a team's files may take {most}B as JSON"))
        } else {
            None
        }
    })
}

/// Writes each team's limits into its routes and caches, so that whatever reads them respects these.
pub(super) fn narrow(config: &mut Config) {
    for route in &mut config.routes {
        let Some(team) = &route.team else { continue };
        for rule in &mut route.matcher.rules {
            rule.scope = Scope::Namespaced;
        }
        let selector = &mut route.matcher.namespace_selector;
        *selector = std::mem::take(selector).and(&team.namespace_selector);
    }
    let mut caches: HashMap<_, Vec<_>> = HashMap::new();
    for backend in &mut config.backends {
        if let Some((team, cache)) = backend.team.as_ref().zip(backend.cache.as_mut()) {
            caches.entry(&team.name).or_default().push(cache);
        }
    }
    for of_team in caches.into_values() {
        let most = ByteSize(CACHE_BYTES / of_team.len());
        for cache in of_team {
            cache.max_bytes = cache.max_bytes.min(most);
        }
    }
}
