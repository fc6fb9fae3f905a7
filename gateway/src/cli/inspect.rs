//! `inspect`.

mod print;

use std::path::PathBuf;

use anyhow::ensure;

use super::cluster::ClusterAccess;
use super::input::Clock;
use super::output::{self, Format, Output};
use super::{Status, import};
use crate::tools::inspect::{Facts, Report};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Release manifests in YAML or JSON, or - for standard input [default: read the cluster]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// List everything, and not just what fits a screen
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    clock: Clock,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterAccess,
}

pub(super) async fn run(args: Args) -> anyhow::Result<Status> {
    let (manifests, facts) = if args.files.is_empty() {
        Facts::of_cluster(args.cluster.connect_without_retries()?).await?
    } else {
        let manifests = import::read(&args.files)?;
        ensure!(
            !manifests.is_empty(),
            "found no webhook configuration or policy in the files"
        );
        let facts = Facts::of_files(&manifests);
        (manifests, facts)
    };
    let lacks_webhooks = facts.lacks_webhooks;
    let report = Report::of(&manifests, facts, args.clock.now()).await?;
    match args.output.format {
        Format::Text => print::text(&report, args.all)?,
        Format::Json => output::json(&report)?,
    }
    ensure!(
        !lacks_webhooks || !report.findings.is_empty(),
        "can't list the webhooks; that takes `list` on the resources of admissionregistration.k8s.io"
    );
    Ok(Status::finding_if(!report.findings.is_empty()))
}
