//! Runs a policy's test cases through the engine, as `review` runs manifests.

pub(crate) mod cases;
mod enforced;
mod expectations;
mod expected_object;
mod input;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::{Config, Problem, Problems};
use jiff::Timestamp;
use serde::Serialize;
use tokio::time::Instant;

use self::cases::Case;
use self::expectations::ExpectedVerdict;
pub(crate) use self::expectations::Mismatch;
use super::manifests::namespaces::KnownNamespaces;
use super::review::Reviewer;
use super::review::offline::{Simulation, object_of};
use crate::engine::snapshot::Snapshot;
use crate::record::Filter;

pub(crate) struct Runner {
    snapshot: Arc<Snapshot>,
    /// The same with the routes at these positions enforced.
    enforced: HashMap<Vec<usize>, Arc<Snapshot>>,
    skipped: Vec<String>,
    now: Timestamp,
    shows_secrets: bool,
    updates: bool,
    /// Files that a case of this run agrees with, which a later case must not rewrite.
    settled: HashSet<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CaseStatus {
    Passed,
    /// An expectation does not hold.
    Failed,
    /// The case could not be judged, since its input is wrong or a call failed.
    Error,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CaseResult {
    pub(crate) name: String,
    pub(crate) file: String,
    pub(crate) line: u64,
    pub(crate) status: CaseStatus,
    #[serde(skip)]
    pub(crate) elapsed: Duration,
    #[serde(skip)]
    was_allowed: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) mismatches: Vec<Mismatch>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) errors: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) notes: Vec<String>,
}

/// Lets a backend that cases stub do without its credentials, which often exist only in a cluster.
pub(crate) fn forget_missing_files(config: &mut Config, cases: &[Case]) {
    for backend in &mut config.backends {
        let name = &*backend.name;
        if !cases.iter().any(|case| case.stubs.contains_key(name)) {
            continue;
        }
        for c in backend.connections_mut() {
            c.ca_bundle_from = None;
            for file in [
                &mut c.ca_file,
                &mut c.cert_file,
                &mut c.key_file,
                &mut c.token_file,
            ] {
                file.take_if(|path| !path.exists());
            }
        }
    }
}

impl Runner {
    /// With `updates`, expected objects are rewritten instead of compared.
    pub(crate) fn new(
        snapshot: Arc<Snapshot>,
        skipped: Vec<String>,
        now: Timestamp,
        shows_secrets: bool,
        updates: bool,
    ) -> Self {
        Self {
            snapshot,
            enforced: HashMap::new(),
            skipped,
            now,
            shows_secrets,
            updates,
            settled: HashSet::new(),
        }
    }

    /// A case that fails only because its routes don't enforce yet passes, so that it outlives a rollout.
    pub(crate) async fn run(&mut self, case: &Case) -> CaseResult {
        let (as_written, enforced) = (self.snapshot.clone(), self.enforcing(case));
        let updates = self.updates && enforced.is_none();
        let first = self.run_under(&as_written, case, updates).await;
        let Some(enforced) = enforced.filter(|_| first.status != CaseStatus::Passed) else {
            return first;
        };
        if first.was_allowed || first.mismatches.iter().any(|one| one.field == "by") {
            let mut second = self.run_under(&enforced, case, self.updates).await;
            let is_as_meant =
                second.was_allowed == (case.expect.verdict == ExpectedVerdict::Allowed);
            if second.status == CaseStatus::Passed || (first.was_allowed && is_as_meant) {
                second
                    .notes
                    .push("judged as under `Deny`, which not all of its routes have yet".into());
                return second;
            }
        }
        match self.updates {
            true => self.run_under(&as_written, case, true).await,
            false => first,
        }
    }

    async fn run_under(
        &mut self,
        snapshot: &Arc<Snapshot>,
        case: &Case,
        updates: bool,
    ) -> CaseResult {
        let started = Instant::now();
        let mut result = CaseResult {
            name: case.name.clone(),
            file: case.origin.file.clone(),
            line: case.origin.position.line,
            status: CaseStatus::Passed,
            elapsed: Duration::ZERO,
            was_allowed: false,
            mismatches: Vec::new(),
            errors: Vec::new(),
            notes: Vec::new(),
        };
        if let Err(Problems(problems)) = self.judge(snapshot, case, updates, &mut result).await {
            let errors = problems.iter().map(Problem::to_string);
            result.errors.extend(errors);
        }
        if !result.errors.is_empty() {
            result.status = CaseStatus::Error;
        } else if !result.mismatches.is_empty() {
            result.status = CaseStatus::Failed;
        }
        result.elapsed = started.elapsed();
        result
    }

    async fn judge(
        &mut self,
        snapshot: &Arc<Snapshot>,
        case: &Case,
        updates: bool,
        result: &mut CaseResult,
    ) -> Result<(), Problems> {
        let (config, now) = (&snapshot.config, case.now.unwrap_or(self.now));
        let input = input::read(case, config, now)?;
        let reviewer = Reviewer {
            namespaces: KnownNamespaces::new(config, &input.namespaces, case.labels.clone()),
            labels_option: "`namespaceLabels`",
            simulation: Simulation {
                stored: input.builder.workloads(),
                ..Simulation::stubbed(now, &self.skipped, &case.stubs)
            },
            skipped: Vec::from_iter(
                self.skipped
                    .iter()
                    .filter(|name| !case.stubs.contains_key(&***name))
                    .cloned(),
            ),
            explains: false,
            // Patterns are matched against the real words, which are withheld afterwards.
            shows_secrets: true,
            snapshot: snapshot.clone(),
        };
        let (review, mut builder) = (input.request.review.clone(), input.builder);
        let reviewed = reviewer.review(input.request).await?;
        result.was_allowed = reviewed.allowed;
        let filter = Filter::new(&review, self.shows_secrets);
        let show = |text: &str| filter.text(text).to_string();
        for call in &reviewed.calls {
            if let Some(cause) = call.cause {
                let failure = filter.failure(&cause.because(&call.message));
                let error = format!("the call to {} failed: {failure}", call.backend);
                result.errors.push(error);
            }
        }
        if result.errors.is_empty() {
            result.mismatches = expectations::compare(&case.expect, &reviewed, show);
            let mutated = reviewed
                .patched_object
                .clone()
                .unwrap_or_else(|| object_of(&review));
            // Without a skipped mutator's patch, the object is not the one to expect.
            let updates = updates && reviewed.skipped.is_empty();
            self.check_patched(case, mutated, updates, &mut builder, result, show)?;
        }
        if result.mismatches.is_empty() {
            result
                .notes
                .extend(expectations::unexplained(&case.expect, &reviewed));
        }
        let skipped = reviewed.skipped.iter();
        result
            .notes
            .extend(skipped.map(|name| format!("{name} was skipped")));
        result.notes.extend(input.notes);
        result.notes.extend(builder.notes());
        result.notes.extend(reviewed.notes);
        Ok(())
    }
}
