//! The `test-backend` command: its arguments and its report.

use std::io::Write;
use std::path::PathBuf;

use admission_gateway_config::Backend;
use anyhow::ensure;
use serde_json::json;

use super::backends::{self, BackendAccess};
use super::input::Configuration;
use super::output::{self, BAD, CAUTION, FAINT, Format, GOOD, Output, counted, inert};
use super::{ShowSecrets, Status};
use crate::record::milliseconds;
use crate::tools::manifests::documents::Documents;
use crate::tools::test_backend::{self, Check, Grade, Report};

const AFTER_HELP: &str = "\
Each object is sent under every operation, as a dry run. A denial is not a fault.

Example:
  admission-gateway test-backend --config gateway.yaml images good-pod.yaml bad-pod.yaml

Exit status: 0 it conforms, 1 a check failed, 2 it could not be reached.";
/// The most findings printed for a check, since one fault tends to show in every sample.
const MAX_SHOWN: usize = 3;

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Args {
    #[command(flatten)]
    config: Configuration,
    /// The backend's name in the configuration
    name: String,
    /// Manifests or AdmissionReviews to send [default: built-in objects that its routes take]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Exit 1 on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    backends: BackendAccess,
    #[command(flatten)]
    secrets: ShowSecrets,
    #[command(flatten)]
    output: Output,
}

pub(super) async fn run(args: Args) -> anyhow::Result<Status> {
    let (checked, mut invalid_teams) = args.config.load()?;
    let team = args
        .name
        .split_once('.')
        .and_then(|(team, _)| invalid_teams.remove(team));
    let mut config = team.map_or(Ok(checked.config), Err)?;
    args.backends.apply(&mut config).await?;
    let backend = &config.backends[backends::position(&config, &args.name)?];
    let given = Documents::read(&args.files, args.config.files()).into_result()?;
    ensure!(
        args.files.is_empty() || !given.is_empty(),
        "the input holds no manifests"
    );
    let report = test_backend::run(&config, backend, given, args.secrets.shown).await;
    let report =
        report.inspect_err(|error| backends::suggest_port_forward([format!("{error:#}")]))?;
    let failing_grade = if args.strict {
        Grade::Warn
    } else {
        Grade::Fail
    };
    let grades = report.checks.values().map(|check| check.grade);
    let failed = grades.filter(|grade| *grade >= failing_grade).count();
    if args.output.format == Format::Json {
        output::json(&json!({
            "backend": backend.name,
            "passed": failed == 0,
            "samples": report.samples,
            "slowestMs": milliseconds(report.slowest),
            "checks": report.checks,
        }))?;
    } else {
        print(backend, &report, failed)?;
    }
    Ok(Status::finding_if(failed > 0))
}

fn print(backend: &Backend, report: &Report, failed: usize) -> std::io::Result<()> {
    let mut out = output::stdout();
    for (check, outcome) in &report.checks {
        let (style, grade) = match outcome.grade {
            Grade::Skip => (FAINT, "skip"),
            Grade::Pass => (GOOD, "ok  "),
            Grade::Warn => (CAUTION, "warn"),
            Grade::Fail => (BAD, "FAIL"),
        };
        let claim = match check {
            Check::Uid => "echoes the uid",
            Check::Shapes => "answers every operation and null shape",
            Check::Latency => &format!(
                "answers within its timeout of {} (slowest: {:.1} ms)",
                backend.timeout,
                milliseconds(report.slowest)
            ),
            Check::Repeatable => "gives equal answers to equal input",
            Check::Patches => "returns patches that apply",
            Check::Idempotent => "leaves its own output unchanged",
            Check::ViewPointers => "has a view whose pointers match something",
            Check::ViewVerdicts => "decides the same with and without the view",
        };
        let is_untried = outcome.grade == Grade::Skip;
        let untried = output::text_if(is_untried, ": no answer put it to the test");
        writeln!(out, "{style}{grade}{style:#} {claim}{untried}")?;
        let mut findings: Vec<_> = outcome.findings.iter().collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.grade));
        for finding in findings.iter().take(MAX_SHOWN) {
            writeln!(out, "       {}", inert(&finding.message))?;
        }
        if let unlisted @ 1.. = findings.len().saturating_sub(MAX_SHOWN) {
            writeln!(
                out,
                "       {FAINT}and {unlisted} more, in --output json{FAINT:#}"
            )?;
        }
    }
    let (name, samples) = (&backend.name, counted(report.samples, "sample"));
    match failed {
        0 => writeln!(out, "\n{name} {GOOD}passed{GOOD:#}, on {samples}"),
        _ => writeln!(
            out,
            "\n{name} {BAD}failed{BAD:#} {}, on {samples}",
            counted(failed, "check")
        ),
    }
}
