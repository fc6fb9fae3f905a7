//! `check`.

use std::io::Write;

use admission_gateway_config::Problems;
use serde_json::json;

use super::output::{self, BAD, CAUTION, Format, GOOD, Output, inert};
use super::{ConfigFile, Status};
use crate::hazards;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    config: ConfigFile,
    /// Exit 1 on hazards too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(args: &Args) -> anyhow::Result<Status> {
    let (errors, hazards) = match args.config.load() {
        Ok(checked) => (
            Vec::new(),
            checked.source.locate(hazards::of(&checked.config)).0,
        ),
        Err(error) => (error.downcast::<Problems>()?.0, Vec::new()),
    };
    let status = Status::finding_if(!errors.is_empty() || (args.strict && !hazards.is_empty()));
    if args.output.format == Format::Json {
        output::json(&json!({"valid": errors.is_empty(), "errors": errors, "hazards": hazards}))?;
        return Ok(status);
    }
    let mut out = output::stdout();
    for error in &errors {
        writeln!(out, "{BAD}error{BAD:#}: {}", inert(error))?;
    }
    for hazard in &hazards {
        writeln!(out, "{CAUTION}hazard{CAUTION:#}: {}", inert(hazard))?;
    }
    if errors.is_empty() {
        let file = inert(args.config.path.display());
        match hazards.len() {
            0 => writeln!(out, "{file} is {GOOD}valid{GOOD:#}")?,
            1 => writeln!(out, "{file} is {GOOD}valid{GOOD:#}, with 1 hazard")?,
            count => writeln!(out, "{file} is {GOOD}valid{GOOD:#}, with {count} hazards")?,
        }
    }
    Ok(status)
}
