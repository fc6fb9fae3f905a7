//! `check`.

use std::io::Write;

use admission_gateway_config::Problems;
use anyhow::ensure;
use serde_json::json;

use super::Status;
use super::input::Configuration;
use super::output::{self, BAD, CAUTION, FAINT, Format, GOOD, Output, counted, inert};
use crate::engine::snapshot::Checked;
use crate::files::read_file;
use crate::load;
use crate::tools::hazards::Report;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    config: Configuration,
    /// The same as --release-namespace
    #[arg(
        long,
        short = 'n',
        requires = "values",
        conflicts_with = "release_namespace"
    )]
    namespace: Option<String>,
    /// Check the file as that of a team with these namespaces and nothing under `allow`
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', conflicts_with = "values", value_parser = super::scan::namespace)]
    team_namespaces: Vec<String>,
    /// Exit 1 on hazards too, unless the file accepts them
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: Output,
}

fn parse(args: &Args) -> anyhow::Result<Checked> {
    let path = args.config.path();
    if args.config.is_values() {
        let mut values = args.config.values()?;
        values.namespace = args.namespace.clone().unwrap_or(values.namespace);
        Ok(Checked::parse_values(&values, |_| false).map_err(Problems::from)?)
    } else if args.team_namespaces.is_empty() {
        Ok(load::parse(path, &read_file(path)?)?)
    } else {
        Ok(load::parse_team(
            path,
            &read_file(path)?,
            &args.team_namespaces,
        )?)
    }
}

pub(super) fn run(args: &Args) -> anyhow::Result<Status> {
    let loaded = parse(args)
        .map(Ok)
        .or_else(|error| error.downcast::<Problems>().map(Err))?;
    let (errors, report, hash) = match loaded.and_then(load::check_teams_clients) {
        Ok(checked) => {
            // A team's files can't make the admin's invalid, so a note on those will do.
            let unread = Problems::from(checked.unread(false));
            ensure!(unread.0.is_empty(), unread);
            let is_whole = !args.config.is_values() && args.team_namespaces.is_empty();
            let hash = Some(checked.hash.clone()).filter(|_| is_whole);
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
