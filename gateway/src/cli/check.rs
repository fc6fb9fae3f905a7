//! `check`.

use std::io::Write;

use serde_json::json;

use super::Status;
use super::input::{Configuration, RELEASE_NAMESPACE};
use super::output::{self, BAD, CAUTION, FAINT, Format, GOOD, Output, counted, inert};
use crate::load;
use crate::tools::hazards::Report;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    config: Configuration,
    /// The namespace of the release, with --values
    #[arg(
        long,
        short = 'n',
        default_value = RELEASE_NAMESPACE,
        requires = "values"
    )]
    namespace: String,
    /// Exit 1 on hazards too, unless the file accepts them
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(args: &Args) -> anyhow::Result<Status> {
    let loaded = args.config.parse(&args.namespace)?;
    let (errors, report, hash) = match loaded.and_then(load::check_teams_clients) {
        Ok(checked) => {
            // The chart writes the file anew, so values don't tell its hash.
            let hash = Some(checked.hash.clone()).filter(|_| !args.config.is_values());
            let report = Report::of(&checked);
            (Vec::new(), report, hash)
        }
        Err(problems) => (problems.0, Report::default(), None),
    };
    let hazards = &report.hazards;
    let status = Status::finding_if(!errors.is_empty() || (args.strict && !hazards.is_empty()));
    if args.output.format == Format::Json {
        output::json(&json!({
            "valid": errors.is_empty(),
            "hash": hash,
            "errors": errors,
            "hazards": hazards,
            "accepted": report.accepted,
            "notes": report.notes,
        }))?;
        return Ok(status);
    }
    let mut out = output::stdout();
    output::labelled(&mut out, BAD, "error", &errors)?;
    output::labelled(&mut out, CAUTION, "hazard", hazards)?;
    output::labelled(&mut out, FAINT, "accepted", &report.accepted)?;
    output::labelled(&mut out, CAUTION, "note", &report.notes)?;
    output::labelled(&mut out, FAINT, "hash", hash)?;
    if errors.is_empty() {
        let with = match hazards.len() {
            0 => String::new(),
            count => format!(", with {}", counted(count, "hazard")),
        };
        let path = inert(args.config.path().display());
        writeln!(out, "{path} is {GOOD}valid{GOOD:#}{with}")?;
    }
    Ok(status)
}
