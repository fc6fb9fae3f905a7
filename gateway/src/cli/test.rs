//! The `test` command: its arguments and its report.

mod junit;

use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;
use regex::Regex;
use serde::Serialize;
use serde_json::json;

use super::backends::{BackendAccess, SkippedBackends, describe_skipped, suggest_port_forward};
use super::input::{Clock, Configuration};
use super::output::{self, BAD, CAUTION, FAINT, GOOD, counted, inert};
use super::{ShowSecrets, Status};
use crate::load;
use crate::tools::test::{self, CaseResult, CaseStatus, Runner, cases};

const AFTER_HELP: &str = "\
Examples:
  admission-gateway test --config gateway.yaml policies/
  admission-gateway test -c gateway.yaml --run 'default profile' --update pods.test.yaml

Exit status: 0 all cases pass, 1 an expectation fails, 2 a case is invalid or a call failed.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Args {
    #[command(flatten)]
    config: Configuration,
    /// Files of cases, or directories with *.test.yaml files
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Run only the cases whose name matches this regular expression
    #[arg(long, value_name = "PATTERN")]
    run: Option<Regex>,
    /// Write each case's `patched` file, instead of comparing with it
    #[arg(long)]
    update: bool,
    #[command(flatten)]
    clock: Clock,
    #[command(flatten)]
    backends: BackendAccess,
    #[command(flatten)]
    skipped: SkippedBackends,
    #[command(flatten)]
    secrets: ShowSecrets,
    /// The form of the result
    #[arg(long, short = 'o', value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Junit,
}

#[derive(Serialize)]
struct CaseCounts {
    cases: usize,
    passed: usize,
    failed: usize,
    errors: usize,
}

impl CaseCounts {
    fn of(results: &[CaseResult]) -> Self {
        let count = |status| results.iter().filter(|r| r.status == status).count();
        Self {
            cases: results.len(),
            passed: count(CaseStatus::Passed),
            failed: count(CaseStatus::Failed),
            errors: count(CaseStatus::Error),
        }
    }
}

pub(super) async fn run(args: Args) -> anyhow::Result<Status> {
    let (mut checked, _) = args.config.load()?;
    let mut cases = cases::read(&args.paths, &checked.config)?;
    test::forget_missing_files(&mut checked.config, &cases);
    if let Some(pattern) = &args.run {
        cases.retain(|case| pattern.is_match(&case.name));
        ensure!(!cases.is_empty(), "no case's name matches `{pattern}`");
    }
    let skipped = args.skipped.apply(&mut checked.config)?;
    args.backends.apply(&mut checked.config).await?;
    let snapshot = load::snapshot(checked, None)?;
    let mut runner = Runner::new(
        snapshot,
        skipped.clone(),
        args.clock.now(),
        args.secrets.shown,
        args.update,
    );
    let (mut results, mut out) = (Vec::new(), output::stdout());
    for case in &cases {
        let result = runner.run(case).await;
        if args.output == Format::Text {
            print(&mut out, &result)?;
        }
        results.push(result);
    }
    let counts = CaseCounts::of(&results);
    match args.output {
        Format::Text => print_counts(&mut out, &counts, &skipped)?,
        Format::Junit => junit::write(&mut out, &results, &skipped)?,
        Format::Json => {
            let passed = counts.passed == counts.cases;
            output::json(
                &json!({"passed": passed, "summary": counts, "skipped": skipped, "cases": results}),
            )?;
        }
    }
    suggest_port_forward(results.iter().flat_map(|result| &result.errors));
    let unjudged = counted(counts.errors, "case");
    ensure!(counts.errors == 0, "{unjudged} could not be judged");
    Ok(Status::finding_if(counts.failed > 0))
}

fn print(out: &mut impl Write, result: &CaseResult) -> std::io::Result<()> {
    let (style, status) = match result.status {
        CaseStatus::Passed => (GOOD, "ok   "),
        CaseStatus::Failed => (BAD, "FAIL "),
        CaseStatus::Error => (BAD, "ERROR"),
    };
    let (name, file, line) = (inert(&result.name), inert(&result.file), result.line);
    writeln!(
        out,
        "{style}{status}{style:#} {name} {FAINT}({file}:{line}){FAINT:#}"
    )?;
    for mismatch in &result.mismatches {
        writeln!(out, "  {}:", mismatch.field)?;
        output::diff(out, &mismatch.diff)?;
    }
    for error in &result.errors {
        writeln!(out, "  {}", inert(error))?;
    }
    for note in &result.notes {
        writeln!(out, "  {CAUTION}note{CAUTION:#}: {}", inert(note))?;
    }
    Ok(())
}

fn print_counts(
    out: &mut impl Write,
    counts: &CaseCounts,
    skipped: &[String],
) -> std::io::Result<()> {
    let cases = counted(counts.cases, "case");
    write!(out, "\n{cases}: {} passed", counts.passed)?;
    if counts.failed > 0 {
        write!(out, ", {} failed (- expected, + found)", counts.failed)?;
    }
    if counts.errors > 0 {
        write!(out, ", {}", counted(counts.errors, "error"))?;
    }
    writeln!(out, "{}", describe_skipped(skipped))
}
