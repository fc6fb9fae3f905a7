//! `decisions`.

use std::io::Write;
use std::path::PathBuf;

use admission_gateway_config::Span;
use anyhow::ensure;
use jiff::Timestamp;
use serde_json::json;

use super::Status;
use super::cluster::InstalledGateway;
use super::output::{self, BAD, CAUTION, FAINT, GOOD, STRONG, TableFormat, counted, inert};
use super::scan::namespace;
use crate::record::{Line, Outcome, Reason, describe_waiver};
use crate::tools::decisions::{Found, Query};

const AFTER_HELP: &str = "\
The retries of a write are one line, and so are the Pods of a workload.

Examples:
  admission-gateway decisions --since 1h -n shop
  admission-gateway decisions --denied-by images --log decisions.jsonl.1 decisions.jsonl

Exit status: 0 everything was read, 2 a replica or a line of a log was not.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Args {
    /// Only this far back, such as 30m or 24h [default: all that is kept]
    #[arg(long, value_name = "DURATION")]
    since: Option<Span>,
    /// Only in this namespace; may be repeated
    #[arg(long, short = 'n', value_name = "NAME", value_parser = namespace)]
    namespace: Vec<String>,
    /// Only what this backend or route refused, by a denial or a failed call
    #[arg(long, value_name = "NAME")]
    denied_by: Option<String>,
    /// Also what was allowed without an objection, a warning, a failure or a skipped call
    #[arg(long, conflicts_with = "denied_by")]
    all: bool,
    /// Read these decision logs instead of the replicas; - is standard input
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["gateway", "kubeconfig", "context"])]
    log: Vec<PathBuf>,
    /// The form of the result
    #[arg(long, short = 'o', value_name = "FORMAT", default_value = "text")]
    output: TableFormat,
    #[command(flatten)]
    gateway: InstalledGateway,
}

pub(super) async fn run(args: Args) -> anyhow::Result<Status> {
    let since = args.since.map(|span| Timestamp::now().checked_sub(span.0));
    let query = Query {
        since: since.transpose()?,
        namespaces: args.namespace,
        denied_by: args.denied_by,
        all: args.all,
    };
    let (found, source) = if args.log.is_empty() {
        let client = args.gateway.cluster.connect()?;
        let found = query
            .ask_replicas(&client, &args.gateway.name.service)
            .await?;
        (found, "replica")
    } else {
        (query.search_logs(&args.log)?, "log")
    };
    match args.output {
        TableFormat::Text => text(&found, source)?,
        TableFormat::Csv => csv(&found.decisions)?,
        TableFormat::Json => {
            let mut document = json!(found);
            document["complete"] = found.is_complete().into();
            output::json(&document)?;
        }
    }
    found.gaps.iter().for_each(output::note);
    found.errors.iter().for_each(output::error);
    ensure!(found.errors.is_empty(), "the list is incomplete");
    Ok(Status::Fine)
}

fn text(found: &Found, source: &str) -> std::io::Result<()> {
    let mut out = output::stdout();
    let lines = &found.decisions;
    let objects: Vec<_> = lines.iter().map(object).collect();
    // One very long name must not push every reason off the screen.
    let widths = objects.iter().map(|object| object.chars().count());
    let width = widths.filter(|width| *width <= 60).max().unwrap_or(0);
    if !lines.is_empty() {
        let (last, outcome, object) = ("LAST", "OUTCOME", "OBJECT");
        writeln!(
            out,
            "{STRONG}{last:20}  TIMES  {outcome:13}  {object:width$}  REASON{STRONG:#}"
        )?;
    }
    for (line, object) in lines.iter().zip(objects) {
        let style = match line.outcome {
            Outcome::Denied | Outcome::FailedClosed => BAD,
            Outcome::Allowed | Outcome::Patched => GOOD,
            _ => CAUTION,
        };
        let (last, count, outcome) = (line.last, line.count, words(line.outcome));
        let (reasons, user) = (inert(reasons(line)), inert(&line.target.user));
        let user = user.trim_start_matches("system:serviceaccount:");
        let operation = line.target.operation;
        let gap = if reasons.is_empty() { "" } else { " " };
        writeln!(
            out,
            "{last:.0}  {count:5}  {style}{outcome:13}{style:#}  {object:width$}  \
             {reasons}{gap}{FAINT}({operation} by {user}){FAINT:#}"
        )?;
    }
    let total: u64 = lines.iter().map(|line| line.count).sum();
    let since = found.since.map(|since| format!(", since {since:.0}"));
    let incomplete = (!found.is_complete()).then_some("; some may be missing");
    writeln!(
        out,
        "{} in {}, from {}{}{}",
        counted(total as usize, "decision"),
        counted(lines.len(), "line"),
        counted(found.sources.len(), source),
        since.unwrap_or_default(),
        incomplete.unwrap_or_default(),
    )
}

fn words(outcome: Outcome) -> String {
    outcome.as_str().replace('_', " ")
}

/// As in `shop Deployment/web (Pod)`.
fn object(Line { target: write, .. }: &Line) -> String {
    let is_own = write.object.starts_with(&format!("{}/", write.kind));
    let details = [
        if is_own { "" } else { &write.kind },
        &write.subresource,
        if write.dry_run { "dry run" } else { "" },
    ];
    let details = details.into_iter().filter(|detail| !detail.is_empty());
    let name = format!("{} {}", write.namespace, write.object);
    inert(match Vec::from_iter(details).join(", ").as_str() {
        "" => name.trim_start().to_owned(),
        details => format!("{} ({details})", name.trim_start()),
    })
}

fn reasons(line: &Line) -> String {
    let describe = |reason: &Reason| {
        let (backend, message) = (&reason.backend, &reason.message);
        let waiver = describe_waiver(&reason.exception);
        match reason.outcome {
            _ if reason.shadow_of.is_some() => format!("shadow {backend} {message}"),
            outcome if outcome == line.outcome => format!("{backend}{waiver}: {message}"),
            outcome => format!("{backend} {}{waiver}: {message}", words(outcome)),
        }
    };
    let earlier = line.earlier_reasons.iter().map(describe);
    let earlier = earlier.map(|reason| format!("earlier, {reason}"));
    Vec::from_iter(line.reasons.iter().map(describe).chain(earlier)).join("; ")
}

fn csv(lines: &[Line]) -> std::io::Result<()> {
    let rows = lines.iter().map(|line| {
        let write = line.target.clone();
        #[rustfmt::skip]
        let cells = [
            line.first.to_string(), line.last.to_string(), line.count.to_string(),
            line.outcome.as_str().into(), write.namespace, write.object, write.operation.into(), write.kind,
            write.subresource, write.user, write.dry_run.to_string(), reasons(line),
        ];
        cells
    });
    output::csv(
        "first,last,count,outcome,namespace,object,operation,kind,subresource,user,dryRun,reasons",
        rows,
    )
}
