//! `override`.

use std::io::Write;
use std::time::Duration;

use admission_gateway_config::{Service, Span, Until};
use anyhow::{Context, ensure};
use clap::builder::NonEmptyStringValueParser;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Status;
use super::cluster::InstalledGateway;
use super::output::{self, CAUTION, Format, Output, STRONG, inert};
use crate::cluster::overrides::editor::Editor;
use crate::cluster::overrides::stored::{self, Entry, OverrideAction, Stored};
use crate::record::Override;
use crate::tools::installed::Installed;

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("change").args(["action", "clear"]).requires("backend"),
    after_help = "It ends by printing the overrides in force. Replicas apply a change within five seconds."
)]
pub(super) struct Args {
    /// The backend to override. Without one, the overrides are only listed
    #[arg(requires = "change")]
    backend: Option<String>,
    /// Turn its denials into warnings, only record them, or stop calling it
    #[arg(long, ignore_case = true, requires_all = ["duration", "reason"])]
    action: Option<OverrideAction>,
    /// How long from now, such as 30m or 2h
    #[arg(
        long = "for",
        value_name = "DURATION",
        requires = "action",
        conflicts_with = "clear"
    )]
    duration: Option<Span>,
    /// Why, such as the number of an incident
    #[arg(long, value_name = "TEXT", requires = "action", conflicts_with = "clear", value_parser = NonEmptyStringValueParser::new())]
    reason: Option<String>,
    /// End the backend's override now
    #[arg(long)]
    clear: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    gateway: InstalledGateway,
}

pub(super) async fn run(args: Args) -> anyhow::Result<Status> {
    let client = args.gateway.cluster.connect()?;
    let stored = tokio::time::timeout(TIMEOUT, change(&client, &args)).await;
    let stored = stored.context("the API server did not answer in time")??;
    match args.output.format {
        Format::Text => print(&stored, &args.gateway.name.service)?,
        Format::Json => {
            let overrides = Vec::from_iter(stored.overrides.iter().map(as_json));
            output::json(&json!({"overrides": overrides, "problems": stored.problems}))?;
        }
    }
    // A change that was made has succeeded, whatever is wrong with other entries.
    let only_lists = args.backend.is_none();
    Ok(Status::finding_if(
        only_lists && !stored.problems.is_empty(),
    ))
}

pub(super) fn as_json(one: &Override) -> Value {
    json!({"backend": one.backend, "action": one.action_name(), "until": one.until, "reason": one.reason, "by": one.by})
}

/// Makes the change, if one is asked for, and returns what is stored then.
async fn change(client: &kube::Client, args: &Args) -> anyhow::Result<Stored> {
    let gateway = &args.gateway.name.service;
    let editor = Editor::new(client.clone(), gateway);
    let names = match editor.backends().await? {
        None => Installed::read(client, gateway)
            .await
            .ok()
            .and_then(|one| one.backends()),
        names => names,
    };
    let known: Option<Vec<_>> =
        (names.as_ref()).map(|all| all.iter().map(|name| &**name).collect());
    let require_known = |backend: &str| match &known {
        Some(known) => stored::require_known(backend, known).map_err(anyhow::Error::msg),
        None => {
            output::note(format_args!(
                "can't tell from the gateway's ConfigMap whether {backend} is one of its backends"
            ));
            Ok(())
        }
    };
    let found = match (&args.backend, entry(args)?) {
        (Some(backend), Some(entry)) => {
            require_known(backend)?;
            Some(editor.set(backend, &entry).await?)
        }
        (Some(backend), None) => {
            let (found, was_there) = editor.clear(backend).await?;
            if was_there {
                output::note(format_args!("cleared the override of {backend}"));
            } else {
                require_known(backend)?;
                output::note(format_args!("{backend} had no override"));
            }
            found
        }
        (None, _) => editor.read().await?,
    };
    Ok(Stored::read(found, known.as_deref(), Timestamp::now()))
}

fn entry(args: &Args) -> anyhow::Result<Option<Entry>> {
    let (Some(action), Some(duration), Some(reason)) = (args.action, args.duration, &args.reason)
    else {
        return Ok(None);
    };
    ensure!(
        duration >= Span::seconds(1),
        "--for must be a second or more; --clear ends an override"
    );
    let end = Timestamp::now().checked_add(duration.0)?;
    Ok(Some(Entry {
        action,
        until: Until::Time(end.round(jiff::Unit::Second)?),
        reason: reason.clone(),
    }))
}

fn print(stored: &Stored, gateway: &Service) -> std::io::Result<()> {
    let mut out = output::stdout();
    for one in &stored.overrides {
        let (backend, described) = (inert(&one.backend), inert(one.describe()));
        writeln!(out, "{STRONG}{backend}{STRONG:#}: {described}")?;
    }
    if stored.overrides.is_empty() {
        let (namespace, name) = (&gateway.namespace, &gateway.name);
        writeln!(out, "{namespace}/{name} has no override in force")?;
    }
    output::labelled(&mut out, CAUTION, "problem", &stored.problems)
}
