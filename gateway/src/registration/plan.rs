//! Divides the calls among the entries of a registration, so that each belongs to exactly one.

mod conversion;
mod width;

use std::collections::{BTreeMap, BTreeSet};

use admission_gateway_config::{Action, Config, FailurePolicy};

use crate::call::{Phase, fails_closed};

pub(crate) struct Plan {
    /// Mutating entries in the order they must run, then validating ones.
    pub(crate) entries: Vec<Entry>,
    /// For each backend: its policy, and the entry of its fail-open and of its fail-closed calls.
    homes: Vec<(FailurePolicy, [Option<usize>; 2])>,
}

/// One webhook of a webhook configuration.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) phase: Phase,
    pub(crate) path: String,
    pub(crate) fails_closed: bool,
    /// The backend that has this entry to itself.
    pub(crate) dedicated: Option<usize>,
    /// Positions in the configuration.
    pub(crate) backends: BTreeSet<usize>,
    pub(crate) routes: BTreeSet<usize>,
    /// Whether the probe's rules join it.
    pub(crate) covers_probe: bool,
}

/// The calls that a request is to make.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Selection {
    Everything,
    Entry(usize),
    /// The gateway's own probe.
    Nothing,
}

/// Calls with the same key share an entry. The order of keys is the order of entries.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    /// Mutators must keep their order, so a dedicated one ends a run of shared ones.
    Mutators {
        run: usize,
        dedicated: Option<usize>,
    },
    Validators {
        dedicated: Option<usize>,
        fails_open: bool,
    },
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
        let key = |position: usize, closed: bool| {
            let backend = &config.backends[position];
            let dedicated = backend.dedicated.then_some(position);
            match Phase::of(backend) {
                Phase::Mutate => Key::Mutators {
                    run: runs[position],
                    dedicated,
                },
                Phase::Validate => Key::Validators {
                    dedicated,
                    fails_open: !closed,
                },
            }
        };

        let mut entries = BTreeMap::new();
        for (number, route) in config.routes.iter().enumerate() {
            for &position in route
                .backends
                .iter()
                .filter_map(|name| positions.get(&**name))
            {
                let closed = fails_closed(route.action, config.backends[position].failure_policy);
                let entry = entries
                    .entry(key(position, closed))
                    .or_insert_with_key(Entry::new);
                entry.fails_closed |= closed;
                entry.backends.insert(position);
                entry.routes.insert(number);
            }
        }
        if !config.events.probe_rules().is_empty() {
            let fail_open = Key::Validators {
                dedicated: None,
                fails_open: true,
            };
            entries
                .entry(fail_open)
                .or_insert_with_key(Entry::new)
                .covers_probe = true;
        }

        let (keys, mut entries): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        for phase in [Phase::Mutate, Phase::Validate] {
            assign_paths(
                config,
                entries.iter_mut().filter(|e| e.phase == phase).collect(),
            );
        }
        let homes = config
            .backends
            .iter()
            .enumerate()
            .map(|(position, backend)| {
                let home = |closed| keys.binary_search(&key(position, closed)).ok();
                (backend.failure_policy, [home(false), home(true)])
            });
        Self {
            homes: homes.collect(),
            entries,
        }
    }

    /// A path that this plan does not know was made for another split. Running everything may
    /// repeat a call, but loses none.
    pub(crate) fn selection(&self, path: &str) -> Selection {
        let entry = self.entries.iter().position(|entry| entry.path == path);
        entry.map_or(Selection::Everything, Selection::Entry)
    }

    pub(crate) fn selects(&self, selection: Selection, backend: usize, action: Action) -> bool {
        let (policy, homes) = self.homes[backend];
        match selection {
            Selection::Everything => true,
            Selection::Entry(entry) => {
                homes[usize::from(fails_closed(action, policy))] == Some(entry)
            }
            Selection::Nothing => false,
        }
    }

    pub(crate) fn covers_probe(&self, selection: Selection) -> bool {
        match selection {
            Selection::Everything => true,
            Selection::Entry(entry) => self.entries[entry].covers_probe,
            Selection::Nothing => false,
        }
    }
}

impl Entry {
    fn new(key: &Key) -> Self {
        let (phase, dedicated) = match *key {
            Key::Mutators { dedicated, .. } => (Phase::Mutate, dedicated),
            Key::Validators { dedicated, .. } => (Phase::Validate, dedicated),
        };
        Self {
            phase,
            path: format!("/{}", phase.as_str()),
            fails_closed: false,
            dedicated,
            backends: BTreeSet::new(),
            routes: BTreeSet::new(),
            covers_probe: false,
        }
    }
}

/// The split is named after everything that decides which entry a call belongs to. Replicas that
/// disagree on any of it could otherwise each leave a call to the other.
fn assign_paths(config: &Config, entries: Vec<&mut Entry>) {
    if entries.len() < 2 {
        return;
    }
    let mut hasher = blake3::Hasher::new();
    for entry in &entries {
        let backends: Vec<_> = (entry.backends.iter().map(|&b| &config.backends[b]))
            .map(|backend| (&backend.name, &backend.api_server_conditions))
            .collect();
        let routes: Vec<_> = (entry.routes.iter().map(|&r| &config.routes[r]))
            .map(|route| (&route.matcher, &route.backends, route.action))
            .collect();
        let described = serde_json::json!([entry.fails_closed, backends, routes]);
        hasher.update(described.to_string().as_bytes());
    }
    let split = hasher.finalize().to_hex();
    for (number, entry) in entries.into_iter().enumerate() {
        entry.path = format!("{}/{}/{number}", entry.path, &split[..12]);
    }
}
