//! The `scan` command: its arguments and its course.

mod print;

use std::io::Write;
use std::num::NonZeroU32;
use std::time::Duration;

use admission_gateway_config::{Until, is_dns_label};
use anyhow::{Context, ensure};
use serde_json::Value;

use super::backends::{self, BackendAccess};
use super::input::{Clock, Configuration};
use super::output::TableFormat;
use super::progress::Progress;
use super::{ShowSecrets, Status, output};
use crate::cluster::events::tell_owner;
use crate::engine::snapshot::Checked;
use crate::load;
use crate::tools::scan::scope::Scope;
use crate::tools::scan::{Scan, exceptions, reports};

const AFTER_HELP: &str = "\
Each object is sent to the validators as a dry-run CREATE. No gateway need be installed.

Examples:
  admission-gateway scan -c gateway.yaml --port-forward
  admission-gateway scan -c gateway.yaml --backend images --exceptions 2027-01-24 --reason SEC-412
  kubectl get validatingwebhookconfigurations -o yaml | admission-gateway import |
    admission-gateway scan -c - --port-forward

Exit status: 0 clean, 1 findings that no exception covers, 2 could not see or judge everything.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Args {
    #[command(flatten)]
    config: Configuration,
    /// Ask only this backend; may be repeated
    #[arg(long, value_name = "NAME")]
    backend: Vec<String>,
    /// Scan only this namespace; may be repeated [default: the whole cluster]
    #[arg(long, short = 'n', value_name = "NAME", value_parser = namespace)]
    namespace: Vec<String>,
    /// Read Secrets too, and send them to the backends of their routes
    #[arg(long)]
    secrets: bool,
    /// The form of the result
    #[arg(long, short = 'o', value_name = "FORMAT", default_value = "text")]
    output: TableFormat,
    /// Print exceptions instead, which cover today's findings until this day or time
    #[arg(
        long,
        value_name = "UNTIL",
        requires = "reason",
        conflicts_with = "output"
    )]
    exceptions: Option<Until>,
    /// The reason to give in those exceptions
    #[arg(long, value_name = "TEXT", requires = "exceptions")]
    reason: Option<String>,
    /// Write Reports, and Events on GitOps owners, where findings have changed
    #[arg(long, conflicts_with = "show-secrets")]
    publish: bool,
    /// Exit 0 despite findings, as a scheduled scan should
    #[arg(long)]
    exit_zero: bool,
    /// The most objects to judge in a second [default: no limit but eight at a time]
    #[arg(long, value_name = "COUNT")]
    rate: Option<NonZeroU32>,
    #[command(flatten)]
    clock: Clock,
    #[command(flatten)]
    show_secrets: ShowSecrets,
    #[command(flatten)]
    access: BackendAccess,
}

pub(super) fn namespace(written: &str) -> Result<String, &'static str> {
    let name = is_dns_label(written).then(|| written.to_owned());
    name.ok_or("that can't be the name of a namespace")
}

pub(super) async fn run(args: Args) -> anyhow::Result<Status> {
    let (checked, invalid_teams) = args.config.load_from(args.access.client()).await?;
    let scan = prepare(&args, checked).await?;
    let mut progress = Progress::new();
    let findings = scan
        .run(|resource, read| progress.show(format_args!("{read} read, now {resource}")))
        .await;
    progress.clear();
    let mut findings = findings?;
    for (team, problems) in invalid_teams {
        findings.add_unloaded(&scan, &team, problems).await;
    }

    let (config, mut published) = (&scan.snapshot.config, None);
    if args.publish {
        let tell = async |object: &Value, text: &str| {
            tell_owner(&scan.client, &config.events, object, text).await
        };
        published = Some(reports::publish(&scan, &findings, tell).await);
    }
    let failures = published.iter().flat_map(|all| all.failures.lines());
    let outcome = print::Outcome {
        findings: &findings,
        unused: findings.unused_exceptions(&scan),
        errors: findings.gaps.lines().chain(failures).collect(),
        published: published.as_ref(),
        now: scan.now,
    };
    match (args.exceptions.zip(args.reason), args.output) {
        (Some((until, reason)), _) => {
            let section = exceptions::covering(&findings, config, until, &reason);
            std::io::stdout().write_all(section.yaml.as_bytes())?;
            section.notes.iter().for_each(output::note);
        }
        (None, TableFormat::Text) => outcome.text()?,
        (None, TableFormat::Json) => outcome.json()?,
        (None, TableFormat::Csv) => outcome.csv()?,
    }
    outcome.remarks();
    backends::suggest_port_forward(&outcome.errors);
    ensure!(findings.gaps.is_empty(), "the scan is incomplete");
    ensure!(outcome.errors.is_empty(), "not everything was published");
    Ok(Status::finding_if(
        findings.uncovered() > 0 && !args.exit_zero,
    ))
}

async fn prepare(args: &Args, mut checked: Checked) -> anyhow::Result<Scan> {
    // A stand-in would have every kind listed, only to fail on each object.
    checked.unloaded.clear();
    let now = args.clock.now();
    if let Some((until, reason)) = args.exceptions.zip(args.reason.as_ref()) {
        ensure!(now < until.end(), "--exceptions: {until} has passed");
        ensure!(!reason.trim().is_empty(), "--reason is empty");
    }
    for name in &args.backend {
        backends::position(&checked.config, name).context("--backend")?;
    }
    args.access.apply(&mut checked.config).await?;
    let scope = Scope::narrow(&mut checked, &args.namespace, &args.backend, args.secrets)?;
    let second = Duration::from_secs(1);
    Ok(Scan {
        snapshot: load::snapshot(checked, None)?,
        client: args.access.client().await?.clone(),
        scope,
        now,
        pause: args.rate.map_or(Duration::ZERO, |rate| second / rate.get()),
        shows_secrets: args.show_secrets.shown,
    })
}
