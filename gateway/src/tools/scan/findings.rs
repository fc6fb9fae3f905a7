//! What a scan has found, folded by top owner, and what it has missed.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use admission_gateway_backends::Cause;
use admission_gateway_config::{Exception, NamespaceNeed, Problems, Rule};

use super::finding::{Finding, denial};
use super::object::Target;
use super::owners::{Case, Subject};
use super::scope::NotScannable;
use super::{Scan, namespaces};
use crate::record::{Agreement, BackendId, CallRecord, Outcome, Phase, Record, ShadowRecord};
use crate::tools::policies::may_be_teams;

#[derive(Default)]
pub(crate) struct Findings {
    /// One for each top owner and backend.
    pub(crate) all: BTreeMap<(Target, BackendId), Finding>,
    pub(crate) shadows: BTreeMap<BackendId, Shadow>,
    pub(crate) not_scannable: Vec<NotScannable>,
    pub(crate) gaps: Gaps,
    pub(super) unseen: Unseen,
    /// The stored objects and the Pod templates about which some validator was to be asked.
    pub(crate) objects: usize,
    pub(crate) templates: usize,
    /// The validators of the routes that were scanned.
    pub(super) asked: BTreeSet<String>,
    used_exceptions: BTreeSet<Arc<str>>,
}

pub(crate) struct Shadow {
    pub(crate) primary: BackendId,
    pub(crate) results: BTreeMap<&'static str, usize>,
    /// Why it first gave no answer.
    pub(crate) failure: Option<String>,
    /// In what the answers differ, and the shadow's denial if it gave one.
    pub(crate) differences: BTreeMap<Target, (&'static str, String)>,
}

/// What could not be seen, judged or written: how often, and why not the first time.
#[derive(Default)]
pub(crate) struct Gaps(BTreeMap<String, (usize, String)>);

/// Where the gaps lie. Anywhere else, a finding that the scan has not made again is mended.
#[derive(Default)]
pub(super) struct Unseen {
    /// Backends whose objects could not all be read.
    backends: BTreeSet<String>,
    teams: BTreeSet<String>,
    /// A namespace, with the backend that gave no verdict there, or with none if no backend could.
    verdicts: BTreeSet<(String, Option<String>)>,
}

impl Unseen {
    pub(super) fn covers(&self, namespace: &str, backend: &str) -> bool {
        let team = backend.split_once('.').unwrap_or_default().0;
        self.backends.contains(backend)
            || self.teams.contains(team)
            || [None, Some(backend.into())]
                .into_iter()
                .any(|one| self.verdicts.contains(&(namespace.into(), one)))
    }
}

impl Gaps {
    pub(crate) fn add(&mut self, what: String, why: String) {
        self.0.entry(what).or_insert((0, why)).0 += 1;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(what, (count, why))| match count {
            1 => format!("{what}: {why}"),
            _ => format!("{what}: {why} (and {} more)", count - 1),
        })
    }
}

impl Findings {
    /// Objects that could not be read, for the routes with a rule that `takes` them.
    pub(super) fn add_unread(
        &mut self,
        scan: &Scan,
        takes: impl Fn(&Rule) -> bool,
        what: String,
        why: String,
    ) {
        let routes = scan.snapshot.config.routes.iter();
        let routes = routes.filter(|route| route.matcher.rules.iter().any(&takes));
        let backends = routes.flat_map(|route| route.backends.clone());
        self.unseen.backends.extend(backends);
        self.gaps.add(what, why);
    }

    /// A team whose files are invalid. That is a gap unless the scan kept out of its namespaces.
    pub(crate) async fn add_unloaded(&mut self, scan: &Scan, team: &str, problems: Problems) {
        self.unseen.teams.insert(team.into());
        let mut is_in_scope = scan.scope.namespaces.is_empty();
        for namespace in &scan.scope.namespaces {
            let found = namespaces::get(&scan.client, namespace, NamespaceNeed::Labels).await;
            let labels = found.ok().map(|one| one.labels.clone());
            is_in_scope |= may_be_teams(&scan.snapshot.config, team, namespace, labels);
        }
        for problem in problems.0.iter().filter(|_| is_in_scope) {
            self.gaps.add(format!("team {team}"), problem.to_string());
        }
    }

    pub(super) fn add(&mut self, scan: &Scan, case: &Case, records: &[Record]) {
        let (mut was_routed, has_pods) = (false, case.subject == Subject::Template);
        for record in records {
            // A route that wants another version gets the object from another listing.
            let calls = record
                .calls
                .iter()
                .filter(|call| call.cause != Some(Cause::Version));
            let counts = |call: &&CallRecord| {
                !has_pods
                    || record.phase == Phase::Mutate
                    || scan
                        .snapshot
                        .routes(&call.routes)
                        .any(|route| route.workloads.is_some())
            };
            for call in calls.filter(counts) {
                was_routed |= record.phase == Phase::Validate;
                self.add_call(scan, case, record.phase, call);
            }
            for comparison in record.shadows.iter().filter(|_| !has_pods) {
                self.add_comparison(case, comparison);
            }
        }
        self.objects += usize::from(was_routed && !case.is_predicted());
        self.templates += usize::from(was_routed && case.is_predicted());
    }

    fn add_call(&mut self, scan: &Scan, case: &Case, phase: Phase, call: &CallRecord) {
        let skipped = (call.effect == Outcome::Skipped).then_some("it stopped answering");
        if let Some(why) = call.cause.map(|_| &*call.message).or(skipped) {
            // After a mutator's failure, no validator is asked.
            let backend = (phase == Phase::Validate).then(|| call.backend.to_string());
            let namespace = case.top.namespace.to_string();
            self.unseen.verdicts.insert((namespace, backend));
            let what = format!("no verdict from {}", call.backend);
            return self.gaps.add(what, format!("{}: {why}", case.top));
        }
        self.used_exceptions.extend(call.waivers().cloned());
        let is_wanted = scan.scope.includes_backend(&call.backend);
        if let Some(new) = Finding::of(scan, case, call).filter(|_| is_wanted) {
            self.used_exceptions.extend(new.ended.clone());
            match self.all.entry((case.top.clone(), call.backend.clone())) {
                Entry::Vacant(place) => _ = place.insert(new),
                Entry::Occupied(old) => old.into_mut().join(new),
            }
        }
    }

    fn add_comparison(&mut self, case: &Case, comparison: &ShadowRecord) {
        let call = &comparison.call;
        let shadow = self.shadows.entry(call.backend.clone());
        let shadow = shadow.or_insert_with(|| Shadow {
            primary: comparison.primary.clone(),
            results: BTreeMap::new(),
            failure: None,
            differences: BTreeMap::new(),
        });
        if call.cause.is_some() && shadow.failure.is_none() {
            shadow.failure = Some(call.message.to_string());
        }
        let result = match call.effect {
            Outcome::Skipped => Agreement::Failed,
            _ => comparison.result,
        };
        *shadow.results.entry(result.as_str()).or_default() += 1;
        if !matches!(result, Agreement::Same | Agreement::Failed) {
            let new = (result.as_str(), denial(call).unwrap_or_default());
            let kept = shadow.differences.entry(case.top.clone());
            let kept = kept.or_insert_with(|| new.clone());
            *kept = new.min(kept.clone());
        }
    }

    pub(crate) fn uncovered(&self) -> usize {
        self.all.values().filter(|f| f.exception.is_none()).count()
    }

    /// The exceptions that covered nothing, of those whose whole reach the scan has seen.
    pub(crate) fn unused_exceptions<'a>(&self, scan: &'a Scan) -> Vec<&'a Exception> {
        let scope = &scan.scope;
        let was_seen = |exception: &Exception| {
            let places = exception.namespaces.iter().map(String::as_str);
            let mut places = places.chain(exception.cluster_scoped.then_some(""));
            let mut objects = exception.objects.iter().flatten();
            self.gaps.is_empty()
                && exception.users.is_none()
                && exception.backends.iter().all(|b| self.asked.contains(b))
                && places.all(|namespace| scope.includes_namespace(namespace))
                && (scope.reads_secrets || !objects.any(|name| name.starts_with("Secret/")))
        };
        let all = scan.snapshot.config.exceptions.iter();
        all.filter(|one| was_seen(one) && !self.used_exceptions.contains(&*one.name))
            .collect()
    }
}
