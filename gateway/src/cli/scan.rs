//! The `scan` command: its arguments and its course.

mod print;

use std::io::Write;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use admission_gateway_config::{Until, is_dns_label};
use anyhow::{Context, ensure};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde_json::Value;

use super::backends::{self, BackendAccess};
use super::cluster::GatewayName;
use super::input::{Clock, Configuration, or_installed};
use super::output::TableFormat;
use super::progress::Progress;
use super::{ShowSecrets, Status, output};
use crate::cluster::events::tell_owner;
use crate::engine::snapshot::Checked;
use crate::load;
use crate::tools::scan::exceptions::Terms;
use crate::tools::scan::scope::Scope;
use crate::tools::scan::{Scan, exceptions, reports};

const AFTER_HELP: &str = "\
Each object is sent to the validators as a dry-run CREATE. No gateway need be installed.

Examples:
  admission-gateway scan -c gateway.yaml --port-forward
  admission-gateway scan -c gateway.yaml --backend images --exceptions 30d --reason SEC-412
  kubectl get validatingwebhookconfigurations -o yaml | admission-gateway import |
    admission-gateway scan -c - --port-forward

Exit status: 0 clean, 1 findings that no exception covers, 2 could not see or judge everything.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP, mut_arg("config", or_installed))]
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
    /// Print exceptions instead, which cover today's findings until this day or time, or for so many days, as in 30d
    #[arg(
        long,
        value_name = "UNTIL",
        requires = "reason",
        conflicts_with = "output"
    )]
    exceptions: Option<End>,
    /// The reason to give in those exceptions
    #[arg(long, value_name = "TEXT", requires = "exceptions")]
    reason: Option<String>,
    /// The owner to give in them
    #[arg(long, value_name = "TEXT", requires = "exceptions")]
    owner: Option<String>,
    /// Print only where shadows differ from their primaries, and exit 1 if any does
    #[arg(long, conflicts_with = "exceptions")]
    shadows: bool,
    /// Write Reports, and Events on the objects and their GitOps owners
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
    #[command(flatten)]
    gateway: GatewayName,
}

#[derive(Clone, Copy)]
enum End {
    At(Until),
    InDays(u16),
}

impl FromStr for End {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_suffix('d').map(str::parse) {
            Some(Ok(days)) => Ok(Self::InDays(days)),
            _ => text
                .parse()
                .map(Self::At)
                .map_err(|why| format!("{why}, nor a number of days such as 30d")),
        }
    }
}

impl Args {
    fn terms(&self, now: Timestamp) -> anyhow::Result<Option<Terms<'_>>> {
        let Some((end, reason)) = self.exceptions.zip(self.reason.as_deref()) else {
            return Ok(None);
        };
        let until = match end {
            End::At(until) => until,
            End::InDays(days) => Until::Day(
                now.to_zoned(TimeZone::UTC)
                    .date()
                    .checked_add(i32::from(days).days())?,
            ),
        };
        let owner = self.owner.as_deref();
        ensure!(now < until.end(), "--exceptions: {until} has passed");
        ensure!(!reason.trim().is_empty(), "--reason is empty");
        ensure!(
            owner.is_none_or(|owner| !owner.trim().is_empty()),
            "--owner is empty"
        );
        Ok(Some(Terms {
            until,
            reason,
            owner,
        }))
    }
}

pub(super) fn namespace(written: &str) -> Result<String, &'static str> {
    let name = is_dns_label(written).then(|| written.to_owned());
    name.ok_or("that can't be the name of a namespace")
}

pub(super) async fn run(args: Args) -> anyhow::Result<Status> {
    let now = args.clock.now();
    let terms = args.terms(now)?;
    let loading = args
        .config
        .load_or_installed(args.access.client(), &args.gateway.service);
    let (checked, invalid_teams) = loading.await?;
    let scan = prepare(&args, checked, now).await?;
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
    match (terms, args.output) {
        (Some(terms), _) => {
            let section = exceptions::covering(&findings, config, &terms);
            std::io::stdout().write_all(section.yaml.as_bytes())?;
            section.notes.iter().for_each(output::note);
        }
        (None, format) if args.shadows => outcome.only_shadows(format)?,
        (None, TableFormat::Text) => outcome.text()?,
        (None, TableFormat::Json) => outcome.json()?,
        (None, TableFormat::Csv) => outcome.csv()?,
    }
    outcome.remarks();
    backends::suggest_port_forward(&outcome.errors);
    ensure!(findings.gaps.is_empty(), "the scan is incomplete");
    if args.shadows {
        ensure!(
            !findings.shadows.is_empty(),
            "no shadow was asked about anything"
        );
        let are_whole = findings.shadows.values().all(|one| one.failure.is_none());
        ensure!(are_whole, "a shadow could not be compared on everything");
    }
    ensure!(outcome.errors.is_empty(), "not everything was published");
    let has_findings = match args.shadows {
        true => findings
            .shadows
            .values()
            .any(|one| !one.differences.is_empty()),
        false => findings.uncovered() > 0,
    };
    Ok(Status::finding_if(has_findings && !args.exit_zero))
}

async fn prepare(args: &Args, mut checked: Checked, now: Timestamp) -> anyhow::Result<Scan> {
    // A stand-in would have every kind listed, only to fail on each object.
    checked.unloaded.clear();
    for name in &args.backend {
        backends::position(&checked.config, name).context("--backend")?;
    }
    args.access.apply(&mut checked.config).await?;
    let scope = Scope::narrow(&mut checked, &args.namespace, &args.backend, args.secrets)?;
    for backend in checked
        .config
        .backends
        .iter()
        .filter(|_| !args.config.is_given())
    {
        // A cluster must not choose which of this machine's files are read and sent.
        let files = backend
            .connection()
            .into_iter()
            .flat_map(|(_, c)| [&c.ca_file, &c.cert_file, &c.key_file, &c.token_file]);
        ensure!(
            files.flatten().next().is_none(),
            "{} needs files of the gateway's Pods; give --config, or leave it out with --backend",
            backend.name
        );
    }
    let second = Duration::from_secs(1);
    Ok(Scan {
        snapshot: load::snapshot(checked, None)?,
        client: args.access.client().await?.clone(),
        scope,
        now,
        pause: args.rate.map_or(Duration::ZERO, |rate| second / rate.get()),
        shows_secrets: args.show_secrets.shown,
        publishes: args.publish,
    })
}
