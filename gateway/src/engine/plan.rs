//! Divides the calls among the entries of a registration, so that each belongs to exactly one.

mod conversion;
mod paths;
mod width;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::{
    Action, Config, FailurePolicy, Match, ReinvocationPolicy, Rule, Team,
};

pub(crate) use self::paths::team_in;
use crate::engine::failures::fails_closed;
use crate::engine::routing::{Stage, template_action};
use crate::engine::timeouts::LONGEST_NEEDED;
use crate::engine::workloads;
use crate::record::Phase;

pub(crate) struct Plan {
    /// Mutating entries in the order they must run, then validating ones.
    pub(crate) entries: Vec<Entry>,
    /// In configuration order.
    backends: Vec<BackendEntries>,
}

/// The entries that carry one backend's calls.
struct BackendEntries {
    policy: FailurePolicy,
    is_stand_in: bool,
    /// The fail-open and the fail-closed entry, for requests and for Pod templates.
    requests: [Option<usize>; 2],
    templates: [Option<usize>; 2],
}

/// One webhook of a webhook configuration.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) phase: Phase,
    pub(crate) path: String,
    pub(crate) fails_closed: bool,
    /// A team's entries are its own, so that its routes widen and slow no other.
    pub(crate) team: Option<Arc<Team>>,
    /// The backend that has this entry to itself.
    pub(crate) dedicated: Option<usize>,
    /// Positions in the configuration.
    pub(crate) backends: BTreeSet<usize>,
    pub(crate) routes: BTreeSet<usize>,
    /// For each route whose `workloads` it serves, the writes that this needs.
    pub(crate) templates: BTreeMap<usize, Match>,
    /// Whether the probe's rules join it.
    pub(crate) covers_probe: bool,
    /// How long its backends may take together.
    pub(crate) time_needed: Duration,
    /// The longest timeout of its author's backends that judge Pod templates.
    template_timeout: Duration,
    /// Whether any of its routes has it, by [`Stage`] and [`Action`].
    actions: [[bool; 3]; 3],
}

/// The calls that a request is to make.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Selection {
    Everything,
    Entry(usize),
    /// Everything but the stand-ins for teams' files.
    Loaded,
}

/// Who wrote a backend. A team is known by the position of its first backend.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Author {
    Team(usize),
    Admin,
}

/// Calls with the same key share an entry. The order of keys is the order of entries.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    /// This comes first, so that all mutating entries sort before the validating ones.
    validates: bool,
    author: Author,
    /// Mutators must keep their order, so a dedicated one ends a run of shared ones.
    run: usize,
    dedicated: Option<usize>,
    fails_open: bool,
    templates_only: bool,
}

impl Plan {
    pub(crate) fn new(config: &Config) -> Self {
        let positions = config.backend_positions();
        let mut dedicated_mutators = 0;
        let runs: Vec<_> = (config.backends.iter())
            .map(|backend| {
                let run = dedicated_mutators;
                dedicated_mutators += usize::from(backend.mutating && backend.dedicated);
                run
            })
            .collect();
        let mut teams = HashMap::new();
        let authors: Vec<_> = (config.backends.iter().enumerate())
            .map(|(position, backend)| match &backend.team {
                Some(team) => Author::Team(*teams.entry(&team.name).or_insert(position)),
                None => Author::Admin,
            })
            .collect();
        let new_entry = |key: &Key| Entry::new(config, key);
        let key = |position: usize, closed: bool| {
            let backend = &config.backends[position];
            let validates = Phase::of(backend) == Phase::Validate;
            Key {
                validates,
                author: authors[position],
                run: if validates { 0 } else { runs[position] },
                dedicated: backend.dedicated.then_some(position),
                fails_open: validates && !closed,
                templates_only: false,
            }
        };

        // Workloads can't be selected by their Pods' labels, so they would cost an entry its object selector.
        let by_labels = config
            .routes
            .iter()
            .filter(|route| !route.matcher.object_selector.is_empty());
        let selects_objects: BTreeSet<_> = by_labels
            .filter_map(|route| Some(authors[*positions.get(&**route.backends.first()?)?]))
            .collect();
        let template_key = |position: usize, closed: bool| {
            let (backend, author) = (&config.backends[position], authors[position]);
            Key {
                validates: true,
                author,
                run: 0,
                dedicated: (backend.dedicated && !backend.mutating).then_some(position),
                fails_open: !closed,
                templates_only: selects_objects.contains(&author),
            }
        };

        let (mut entries, mut template_timeouts) = (BTreeMap::new(), BTreeMap::new());
        let mut enforced_pod_mutators = BTreeSet::new();
        for (number, route) in config.routes.iter().enumerate() {
            for &position in route
                .backends
                .iter()
                .filter_map(|name| positions.get(&**name))
            {
                let backend = &config.backends[position];
                let closed = fails_closed(route.action, backend.failure_policy);
                let entry = entries
                    .entry(key(position, closed))
                    .or_insert_with_key(new_entry);
                entry.fails_closed |= closed;
                entry.backends.insert(position);
                entry.routes.insert(number);
                entry.actions[Stage::from(entry.phase) as usize][route.action as usize] = true;
                if backend.mutating && route.action == Action::Deny && route.takes_pods() {
                    enforced_pod_mutators.insert(position);
                }
                if let Some(action) = template_action(route) {
                    let closed = fails_closed(action, backend.failure_policy);
                    let entry = entries
                        .entry(template_key(position, closed))
                        .or_insert_with_key(new_entry);
                    entry.fails_closed |= closed;
                    entry
                        .templates
                        .entry(number)
                        .or_insert_with(|| workloads::matcher(config, route));
                    entry.actions[Stage::Template as usize][action as usize] = true;
                    let longest = template_timeouts.entry(authors[position]).or_default();
                    *longest = backend.timeout.0.max(*longest);
                }
            }
        }
        if !config.events.probe_rules().is_empty() {
            let fail_open = Key {
                validates: true,
                author: Author::Admin,
                run: 0,
                dedicated: None,
                fails_open: true,
                templates_only: false,
            };
            entries
                .entry(fail_open)
                .or_insert_with_key(new_entry)
                .covers_probe = true;
        }

        let (keys, mut entries): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        for (&Key { author, .. }, entry) in keys.iter().zip(&mut entries) {
            let template_timeout = template_timeouts.get(&author).copied().unwrap_or_default();
            entry.template_timeout = template_timeout;
            let mutators = enforced_pod_mutators.iter();
            let mutators = mutators.filter(|&&b| [author, Author::Admin].contains(&authors[b]));
            let prediction: Duration = mutators.map(|&b| config.backends[b].timeout.0).sum();
            let repeats = entry.backends.len() > 1;
            let timeouts = entry.backends.iter().map(|&position| {
                let backend = &config.backends[position];
                let twice = repeats && backend.reinvocation_policy == ReinvocationPolicy::IfNeeded;
                backend.timeout.0 * (1 + u32::from(twice))
            });
            let (mut essential, mut wanted) = (together(entry.phase, timeouts), Duration::ZERO);
            if !entry.templates.is_empty() {
                (essential, wanted) = (
                    essential.max(template_timeout),
                    prediction + template_timeout,
                );
            }
            let asks_twice = entry
                .matchers(config)
                .any(|(route, _)| config.routes[route].existing_violations == Action::Warn);
            wanted = wanted.max(essential) * (1 + u32::from(asks_twice));
            // Predictions and second calls make do with less, since no failure of theirs lets a write pass.
            entry.time_needed = essential.max(wanted.min(LONGEST_NEEDED));
        }
        paths::assign(config, &mut entries);
        let entry = |key| keys.binary_search(&key).ok();
        let backends = config.backends.iter().enumerate();
        let backends = backends.map(|(position, backend)| BackendEntries {
            policy: backend.failure_policy,
            is_stand_in: backend.team.iter().any(|team| team.unloaded.is_some()),
            requests: [false, true].map(|closed| entry(key(position, closed))),
            templates: [false, true].map(|closed| entry(template_key(position, closed))),
        });
        Self {
            backends: backends.collect(),
            entries,
        }
    }

    /// A path that this plan does not know was made for another configuration, and any policy may
    /// have moved there. Running everything may repeat a call, but loses none.
    pub(crate) fn selection(&self, path: &str) -> Selection {
        match self.entries.iter().position(|entry| entry.path == path) {
            Some(entry) => Selection::Entry(entry),
            None if paths::is_teams_fail_open(path) => Selection::Loaded,
            None => Selection::Everything,
        }
    }

    /// The team whose entry this is, if it is one team's.
    pub(crate) fn team(&self, selection: Selection) -> Option<&Team> {
        let Selection::Entry(entry) = selection else {
            return None;
        };
        self.entries[entry].team.as_deref()
    }

    pub(crate) fn selects(
        &self,
        stage: Stage,
        selection: Selection,
        backend: usize,
        action: Action,
    ) -> bool {
        let backend = &self.backends[backend];
        let entries = if stage == Stage::Template {
            backend.templates
        } else {
            backend.requests
        };
        let entry = entries[usize::from(fails_closed(action, backend.policy))];
        match selection {
            Selection::Everything => true,
            Selection::Loaded => !backend.is_stand_in,
            Selection::Entry(selected) => entry == Some(selected),
        }
    }

    /// How long the selected backends may take together.
    pub(crate) fn time_needed(&self, phase: Phase, selection: Selection) -> Duration {
        let entries = self.selected(phase, selection);
        together(phase, entries.map(|entry| entry.time_needed))
    }

    /// How long the selected backends may take to judge a Pod template.
    pub(crate) fn template_timeout(&self, selection: Selection) -> Duration {
        let entries = self.selected(Phase::Validate, selection);
        together(Phase::Validate, entries.map(|entry| entry.template_timeout))
    }

    /// Whether any selected route has this action.
    pub(crate) fn has_action(&self, stage: Stage, selection: Selection, action: Action) -> bool {
        let phase = if stage == Stage::Mutate {
            Phase::Mutate
        } else {
            Phase::Validate
        };
        (self.selected(phase, selection))
            .any(|entry| entry.actions[stage as usize][action as usize])
    }

    fn selected(&self, phase: Phase, selection: Selection) -> impl Iterator<Item = &Entry> {
        let entries = match selection {
            Selection::Everything | Selection::Loaded => &self.entries[..],
            Selection::Entry(entry) => &self.entries[entry..=entry],
        };
        entries.iter().filter(move |entry| entry.phase == phase)
    }

    pub(crate) fn covers_probe(&self, selection: Selection) -> bool {
        match selection {
            Selection::Everything | Selection::Loaded => true,
            Selection::Entry(entry) => self.entries[entry].covers_probe,
        }
    }
}

/// Mutators run in turn, and validators side by side.
fn together(phase: Phase, times: impl Iterator<Item = Duration>) -> Duration {
    match phase {
        Phase::Mutate => times.sum(),
        Phase::Validate => times.max().unwrap_or_default(),
    }
}

impl Entry {
    /// What it must be sent, each with the position of the route that needs it.
    pub(crate) fn matchers<'a>(
        &'a self,
        config: &'a Config,
    ) -> impl Iterator<Item = (usize, &'a Match)> {
        let own = self.routes.iter().map(|&r| (r, &config.routes[r].matcher));
        own.chain(self.templates.iter().map(|(&r, matcher)| (r, matcher)))
    }

    /// The rules of all its [`Self::matchers`].
    pub(crate) fn rules<'a>(&'a self, config: &'a Config) -> impl Iterator<Item = &'a Rule> {
        self.matchers(config).flat_map(|(_, one)| &one.rules)
    }

    /// The rules that it has for the probe's sake.
    pub(crate) fn probe_rules<'a>(&self, config: &'a Config) -> &'a [Rule] {
        match self.covers_probe {
            true => config.events.probe_rules(),
            false => &[],
        }
    }

    fn new(config: &Config, key: &Key) -> Self {
        Self {
            phase: match key.validates {
                true => Phase::Validate,
                false => Phase::Mutate,
            },
            path: String::new(),
            team: match key.author {
                Author::Team(backend) => config.backends[backend].team.clone(),
                Author::Admin => None,
            },
            fails_closed: false,
            dedicated: key.dedicated,
            backends: BTreeSet::new(),
            routes: BTreeSet::new(),
            templates: BTreeMap::new(),
            covers_probe: false,
            time_needed: Duration::ZERO,
            template_timeout: Duration::ZERO,
            actions: Default::default(),
        }
    }
}
