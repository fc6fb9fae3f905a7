//! Checks one backend against the protocol, and against what its configuration assumes of it.

mod pointers;
mod samples;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::{Cause, Failure, Review, Verdict, json};
use admission_gateway_config::{Action, Backend, Config, Operation, ReviewVersion, View};
use anyhow::{anyhow, bail};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use self::samples::Sample;
use super::manifests::documents::Document;
use super::review::offline::{changed_paths, object_of};
use crate::engine::caller::{CallResult, Caller};
use crate::engine::memory::Memory;
use crate::engine::patch::{self, Patch};
use crate::record::{Filter, is_sent_values};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Check {
    Uid,
    Shapes,
    Latency,
    Repeatable,
    Patches,
    Idempotent,
    ViewPointers,
    ViewVerdicts,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Grade {
    /// No answer gave anything to check.
    Skip,
    Pass,
    Warn,
    Fail,
}

#[derive(Serialize)]
pub(crate) struct Finding {
    pub(crate) grade: Grade,
    pub(crate) message: String,
}

#[derive(Serialize)]
pub(crate) struct CheckResult {
    pub(crate) grade: Grade,
    pub(crate) findings: Vec<Finding>,
}

#[derive(Default)]
pub(crate) struct Report {
    /// The checks that apply to this backend.
    pub(crate) checks: BTreeMap<Check, CheckResult>,
    pub(crate) samples: usize,
    pub(crate) slowest: Duration,
}

struct Tester<'a> {
    backend: &'a Backend,
    caller: Arc<Caller>,
    /// Calls the same backend with the whole request, if it has a view.
    without_view: Option<Arc<Caller>>,
    shows_secrets: bool,
    report: Report,
}

/// Fails if the backend can't be reached at all.
pub(crate) async fn run(
    config: &Config,
    backend: &Backend,
    given: Vec<Document>,
    shows_secrets: bool,
) -> anyhow::Result<Report> {
    let samples = samples::of(config, &backend.name, given)?;
    let mut tester = Tester::new(backend, shows_secrets)?;
    let (mut unreachable, mut reached) = (None, false);
    for sample in &samples.sent {
        match tester.try_sample(sample).await? {
            Err(failure) if failure.cause == Cause::Connection => unreachable = Some(failure),
            // Every further sample would take as long.
            Err(failure) if failure.cause == Cause::Timeout => {
                reached = true;
                break;
            }
            _ => reached = true,
        }
    }
    if let Some(failure) = unreachable.filter(|_| !reached) {
        bail!("{} answered no request: {failure}", backend.name);
    }
    let mut report = tester.report;
    let requests = pointers::targets(&samples.known);
    for pointer in backend.view.only.as_ref().unwrap_or(&backend.view.omit) {
        report.record(Check::ViewPointers, pointers::check(pointer, &requests));
    }
    let (slowest, timeout) = (report.slowest, backend.timeout);
    if slowest > timeout.0 / 2 && slowest < timeout.0 {
        let message = format!("an answer took {slowest:.0?}, over half the timeout of {timeout}");
        let grade = Grade::Warn;
        report.record(Check::Latency, Some(Finding { grade, message }));
    }
    Ok(report)
}

impl Report {
    /// Records a finding, or a pass if there is none.
    fn record(&mut self, check: Check, finding: Option<Finding>) {
        if let Some(outcome) = self.checks.get_mut(&check) {
            let grade = finding.as_ref().map_or(Grade::Pass, |f| f.grade);
            outcome.grade = outcome.grade.max(grade);
            outcome.findings.extend(finding);
        }
    }
}

impl<'a> Tester<'a> {
    fn new(backend: &'a Backend, shows_secrets: bool) -> anyhow::Result<Self> {
        // A cache, a retry or a breaker would hide what the backend itself does.
        let caller = |view: &View| {
            let bare = Backend {
                cache: None,
                retry: false,
                breaker: false,
                view: view.clone(),
                ..backend.clone()
            };
            let made = Caller::new(&bare, &Memory::new(&Default::default())).map(Arc::new);
            made.map_err(|fault| anyhow!("{}: {}: {}", backend.name, fault.place, fault.message))
        };
        let view = &backend.view;
        let has_pointers = view.only.is_some() || !view.omit.is_empty();
        let applicable = [
            (Check::Uid, backend.http.is_some()),
            (Check::Shapes, true),
            (Check::Latency, true),
            (Check::Repeatable, true),
            (Check::Patches, backend.mutating),
            (Check::Idempotent, backend.mutating),
            (Check::ViewPointers, has_pointers),
            (Check::ViewVerdicts, has_pointers),
        ];
        let mut report = Report::default();
        for (check, _) in applicable.into_iter().filter(|(_, applies)| *applies) {
            let (grade, findings) = (Grade::Skip, Vec::new());
            report.checks.insert(check, CheckResult { grade, findings });
        }
        // A backend that is not trusted with Secrets does not get them here either.
        let whole = View {
            redact_secrets: view.redact_secrets,
            ..View::default()
        };
        Ok(Self {
            backend,
            caller: caller(view)?,
            without_view: has_pointers.then(|| caller(&whole)).transpose()?,
            shows_secrets,
            report,
        })
    }

    async fn call(&mut self, caller: &Arc<Caller>, review: &Arc<Review>) -> CallResult {
        let started = Instant::now();
        let context = caller.context(Action::Deny, started + 2 * self.backend.timeout.0);
        let (reply, _) = caller.call(review, context).await;
        self.report.slowest = self.report.slowest.max(started.elapsed());
        reply
    }

    fn filter<'s>(&self, sample: &'s Sample) -> Filter<'s> {
        let mut callers = self.without_view.iter().chain([&self.caller]);
        let knows_values = self.backend.mutating || callers.any(|c| is_sent_values(&c.settings));
        Filter::new(&sample.review, self.shows_secrets).for_author(|| knows_values)
    }

    /// Like `record`, but withholds a fault that may quote a Secret.
    fn record_filtered(&mut self, check: Check, sample: &Sample, fault: Option<String>) {
        let fault = fault.map(|fault| self.filter(sample).text(&fault).to_string());
        self.record(check, sample, fault);
    }

    fn record(&mut self, check: Check, sample: &Sample, fault: Option<String>) {
        const UNROUTED: &str = " (no route sends this yet)";
        let finding = fault.map(|fault| {
            let (grade, aside) = match sample.review.operation {
                _ if sample.is_routed => (Grade::Fail, ""),
                // A policy for some kind need not understand an exec that it is never sent.
                Operation::Connect => (Grade::Warn, UNROUTED),
                _ => (Grade::Fail, UNROUTED),
            };
            let message = format!("{}{aside}: {fault}", sample.name);
            Finding { grade, message }
        });
        self.report.record(check, finding);
    }

    async fn try_sample(&mut self, sample: &Sample) -> anyhow::Result<CallResult> {
        self.report.samples += 1;
        let caller = self.caller.clone();
        let verdict = match self.call(&caller, &sample.review).await {
            Ok(verdict) => verdict,
            Err(failure) => {
                let check = match failure.cause {
                    Cause::Timeout | Cause::Deadline => Check::Latency,
                    _ if failure == Failure::wrong_uid() => Check::Uid,
                    _ => Check::Shapes,
                };
                let detail = self.filter(sample).failure(&failure).to_string();
                self.record(check, sample, Some(detail));
                return Ok(Err(failure));
            }
        };
        self.record_filtered(Check::Shapes, sample, None);
        self.record_filtered(Check::Latency, sample, None);
        // As in the API server, a v1beta1 reply's uid is not looked at.
        if self.backend.review_version == ReviewVersion::V1 {
            self.record_filtered(Check::Uid, sample, None);
        }
        let repeated = samples::changed(&sample.review, &json!({}), &[])?;
        let again = self.call(&caller, &repeated).await;
        let fault = difference(&verdict, &again).map(|[a, b]| format!("first {a}, then {b}"));
        self.record_filtered(Check::Repeatable, sample, fault);
        if let Some(without_view) = self.without_view.clone() {
            let whole = self.call(&without_view, &repeated).await;
            let fault = difference(&verdict, &whole);
            let fault = fault.map(|[a, b]| format!("with the view {a}, without it {b}"));
            self.record_filtered(Check::ViewVerdicts, sample, fault);
        }
        if verdict.denial.is_none() && !verdict.patch.is_empty() {
            self.try_patch(sample, &verdict).await?;
        }
        Ok(Ok(verdict))
    }

    /// The API server may show a mutator its own output, and every later UPDATE does.
    async fn try_patch(&mut self, sample: &Sample, verdict: &Verdict) -> anyhow::Result<()> {
        let object = object_of(&sample.review);
        let once = self.apply(verdict, &object);
        self.record_filtered(Check::Patches, sample, once.as_ref().err().cloned());
        let Some(once) = once.ok().filter(|once| *once != object) else {
            return Ok(());
        };
        let review = Arc::new(sample.review.with_object(&once)?);
        let fault = match self.call(&self.caller.clone(), &review).await {
            Err(failure) => Some(format!("given its own output, {failure}")),
            Ok(again) => match (&again.denial, self.apply(&again, &once)) {
                (Some(denial), _) => Some(format!(
                    "it denies its own output: {}",
                    denial.explanation()
                )),
                (None, Err(fault)) => Some(format!("given its own output, {fault}")),
                (None, Ok(twice)) => (twice != once).then(|| {
                    let paths = changed_paths(&once, &twice);
                    format!("given its own output, it changes {paths} again")
                }),
            },
        };
        self.record_filtered(Check::Idempotent, sample, fault);
        Ok(())
    }

    fn apply(&self, verdict: &Verdict, object: &Value) -> Result<Value, String> {
        let applied = Patch::decode(&verdict.patch).and_then(|patch| {
            let patched = patch.apply(object)?;
            if let Some(paths) = &self.backend.patch_paths {
                patch::confine(object, &patched, paths)?;
            }
            Ok(patched)
        });
        applied.map_err(|error| format!("its patch can't be applied: {error}"))
    }
}

/// Describes both answers by the first difference that a client would notice, if there is one.
fn difference(first: &Verdict, second: &CallResult) -> Option<[String; 2]> {
    let describe = |verdict: &Verdict| match &verdict.denial {
        Some(denial) => format!("denied ({})", denial.explanation()),
        None => "allowed".into(),
    };
    let second = match second {
        Ok(second) => second,
        Err(failure) => return Some([describe(first), format!("failed ({failure})")]),
    };
    let both = [first, second];
    let patches = both.map(|verdict| json::parse(&verdict.patch).ok());
    let warnings = both.map(|verdict| format!("warned {:?}", verdict.warnings));
    let patched = (patches[0] != patches[1]).then(|| ["one patch", "another"].map(String::from));
    let mut comparisons = [both.map(describe), warnings].into_iter().chain(patched);
    comparisons.find(|[a, b]| a != b)
}
