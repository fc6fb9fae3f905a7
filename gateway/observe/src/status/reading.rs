//! What one replica says of itself. `dashboard` and `decisions` of the same release read it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use admission_gateway_config::{Backend, BackendKind, Exception, Route};
use admission_gateway_record::text::shortened;
use admission_gateway_record::{BackendId, Exceptions, Joiner, Outcome, Phase, Seen};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::recent::Kept;
use crate::totals::{BackendTotals, Counts};
use crate::{InForce, Observers, State};

/// A rejected configuration may have thousands of problems. The log has them all.
const MAX_PROBLEMS: usize = 50;
const MAX_CAUSE_CHARS: usize = 1000;

/// Both parts of a replica's status.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Reading {
    pub configuration: Arc<Configuration>,
    pub activity: Arc<Activity>,
}

/// What changes only with a reload. It leaves out URLs and headers, which may hold credentials.
#[derive(Serialize, Deserialize)]
pub struct Configuration {
    /// That of its files.
    pub hash: Arc<str>,
    pub(super) version: String,
    /// Each with its settings as the page shows them.
    pub(super) backends: Vec<(BackendId, Value)>,
    /// Each with the namespaces of its team.
    pub(super) routes: Vec<(Route, Value)>,
    pub(super) exceptions: Vec<Exception>,
    #[serde(skip)]
    compiled: OnceLock<Arc<Exceptions>>,
}

/// What changes all the time.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Activity {
    /// That of the configuration in force.
    pub hash: Arc<str>,
    pub started: Timestamp,
    /// For each outcome, the time up to which some decisions are missing.
    pub forgotten: BTreeMap<Outcome, Timestamp>,
    pub(super) now: Timestamp,
    pub(super) state: State,
    pub(super) reviews: Counts<Outcome>,
    pub(super) backends: BTreeMap<BackendId, BackendTotals>,
    decisions: Vec<Kept>,
}

impl Configuration {
    pub(super) fn of(
        InForce {
            config,
            hash,
            exceptions,
        }: &InForce,
    ) -> Self {
        let backends = config.backends.iter().map(|backend| {
            let shown = json!({
                "name": backend.name,
                "protocol": protocol(backend),
                "mutating": backend.mutating,
                "failurePolicy": backend.failure_policy,
                "timeout": backend.timeout.to_string(),
                "cached": backend.cache.is_some(),
                "shadowOf": backend.shadow_of,
                "owner": backend.owner,
                "description": backend.description,
            });
            (backend.name.as_str().into(), shown)
        });
        let routes = config.routes.iter().map(|route| {
            let team = route.team.as_ref();
            let team = team.map(|team| json!({"namespaces": team.namespaces, "namespaceSelector": team.namespace_selector}));
            (route.clone(), team.into())
        });
        Self {
            hash: hash.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            backends: backends.collect(),
            routes: routes.collect(),
            exceptions: config.exceptions.clone(),
            compiled: exceptions.clone().into(),
        }
    }

    /// Whether it has a backend or a route of this name.
    pub fn has(&self, name: &str) -> bool {
        self.backends.iter().any(|(own, _)| **own == *name)
            || self.routes.iter().any(|(route, _)| route.name == name)
    }

    pub(super) fn compiled_exceptions(&self) -> &Exceptions {
        self.compiled.get_or_init(|| {
            Exceptions::compile(&self.exceptions)
                .unwrap_or_default()
                .into()
        })
    }
}

fn protocol(backend: &Backend) -> &'static str {
    match backend.kind() {
        Some(BackendKind::Http(_)) => "HTTP",
        Some(BackendKind::Grpc(_)) => "gRPC",
        Some(BackendKind::ImagePolicy(_)) => "ImageReview",
        Some(BackendKind::Cel(_)) => "CEL",
        Some(BackendKind::PodSecurity(_)) => "Pod Security",
        Some(BackendKind::Ownership(_)) | None => "built in",
    }
}

impl Activity {
    pub(super) fn of(
        Observers {
            totals,
            recent,
            started,
            ..
        }: &Observers,
        in_force: &InForce,
    ) -> Self {
        let mut state = (totals.state)();
        for problems in state.reload_problems.values_mut() {
            let more = problems.len().saturating_sub(MAX_PROBLEMS);
            problems.truncate(MAX_PROBLEMS);
            problems
                .iter_mut()
                .for_each(|problem| *problem = shortened(problem, MAX_CAUSE_CHARS));
            problems.extend((more > 0).then(|| format!("and {more} more, which `check` lists")));
        }
        if let Some(Err(cause)) = &mut state.registration {
            *cause = shortened(cause, MAX_CAUSE_CHARS);
        }
        let backends = in_force.config.backends.iter();
        let (decisions, forgotten) = recent.read();
        Self {
            hash: in_force.hash.clone(),
            started: *started,
            now: Timestamp::now(),
            reviews: totals
                .reviews(Phase::Mutate)
                .plus(&totals.reviews(Phase::Validate)),
            backends: backends
                .map(|one| {
                    (
                        one.name.as_str().into(),
                        totals.backend(&one.name, Clone::clone),
                    )
                })
                .collect(),
            state,
            decisions,
            forgotten,
        }
    }
}

/// The writes that these replicas remember, each as its reviews, oldest first.
pub fn writes<'a>(
    replicas: impl Iterator<Item = (Option<&'a Arc<str>>, &'a Activity)>,
) -> Vec<Vec<Seen>> {
    let mut reviews = Vec::new();
    for (replica, activity) in replicas {
        for Kept {
            record, earlier, ..
        } in &activity.decisions
        {
            let times = earlier.iter().copied().chain([record.time]);
            reviews.extend(times.map(|time| Seen {
                record: record.clone(),
                time,
                replica: replica.cloned(),
            }));
        }
    }
    reviews.sort_by_key(|review| review.time);
    let (mut joiner, mut writes) = (Joiner::default(), Vec::new());
    for review in reviews {
        joiner.add(review);
        writes.extend(std::iter::from_fn(|| joiner.take_finished()));
    }
    writes.extend(std::iter::from_fn(|| joiner.take_oldest()));
    writes
}
