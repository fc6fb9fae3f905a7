//! The `review` command: its arguments and its report.

mod sarif;
mod text;

use std::collections::BTreeSet;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use admission_gateway_backends::{Cause, Labels};
use admission_gateway_config::{Action, Backend, Config, Operation, Problem, Problems};
use anyhow::ensure;
use futures_util::StreamExt;
use serde::Serialize;

use super::backends::{BackendAccess, SkippedBackends, describe_skipped, suggest_port_forward};
use super::input::{Clock, Configuration};
use super::output::{self, counted};
use super::{ShowSecrets, Status};
use crate::cluster::Workloads;
use crate::engine::workloads::StoredWorkloads;
use crate::load;
use crate::record::{Agreement, CallRecord, Outcome};
use crate::tools::manifests::documents::Documents;
use crate::tools::manifests::namespaces::KnownNamespaces;
use crate::tools::manifests::requests::{RequestBuilder, RequestDefaults};
use crate::tools::review::offline::{Simulation, Stubs};
use crate::tools::review::{Reviewed, Reviewer};

const AFTER_HELP: &str = "\
Examples:
  kustomize build overlays/prod | admission-gateway review --config gateway.yaml
  admission-gateway review -c gateway.yaml --explain --namespace-labels env=prod pod.yaml

Exit status: 0 all allowed, 1 something denied, 2 something could not be reviewed.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Args {
    #[command(flatten)]
    config: Configuration,
    /// Files or directories of manifests or AdmissionReviews [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Show why each route matched or did not, and every call
    #[arg(long)]
    explain: bool,
    /// The namespace of objects that name none
    #[arg(long, short = 'n', value_name = "NAME", default_value = "default")]
    namespace: String,
    /// Labels of every namespace, over those of Namespaces in the input; '' for none
    #[arg(long, value_name = "KEY=VALUE,...", value_parser = labels)]
    namespace_labels: Vec<Labels>,
    /// Who makes the requests [default: rehearsal]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// A group of that user; may be repeated
    #[arg(long, value_name = "NAME")]
    group: Vec<String>,
    /// Objects as they are now; a manifest of the same kind, namespace and name is an UPDATE
    #[arg(long, value_name = "FILE")]
    old: Vec<PathBuf>,
    /// Read the namespaces, the definitions and the objects as they are now from the cluster
    #[arg(long, conflicts_with = "old")]
    cluster: bool,
    /// Exit 2 if a call fails, whatever its action and failure policy
    #[arg(long)]
    strict: bool,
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
    Sarif,
}

pub(super) fn labels(written: &str) -> Result<Labels, String> {
    let pairs = written.split(',').filter(|pair| !pair.trim().is_empty());
    pairs
        .map(|pair| match pair.split_once('=') {
            Some((key, value)) if !key.trim().is_empty() && !value.contains('=') => {
                Ok((key.trim().to_owned(), value.trim().to_owned()))
            }
            _ => Err(format!("{pair:?} is not KEY=VALUE")),
        })
        .collect()
}

/// The labels of every `--namespace-labels`, of which the last wins, or `None` without that flag.
pub(super) fn merged_labels(given: &[Labels]) -> Option<Labels> {
    (!given.is_empty()).then(|| given.iter().flat_map(Clone::clone).collect())
}

#[derive(Serialize)]
struct Report<'a> {
    allowed: bool,
    summary: &'a ReviewCounts,
    /// The backends that were left out.
    skipped: &'a [String],
    results: Vec<Reviewed>,
    notes: BTreeSet<String>,
    errors: &'a [Problem],
}

/// How many requests ended in each way.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct ReviewCounts {
    reviewed: usize,
    /// By a backend's verdict.
    denied: usize,
    /// With a call that failed.
    failed: usize,
    /// That an `Audit` route would deny.
    audited: usize,
    /// Denied, or refused because a call failed.
    #[serde(skip)]
    refused: usize,
    /// That a shadow answers differently from its primary, or not at all.
    shadows_differ: usize,
    warned: usize,
    patched: usize,
    unrouted: usize,
    exempt: usize,
    /// Of manifests whose object is stored.
    #[serde(skip)]
    updates: usize,
}

pub(super) async fn run(mut args: Args) -> anyhow::Result<Status> {
    let now = args.clock.now();
    let (mut checked, _) = match args.cluster {
        true => args.config.load_from(args.backends.client()).await?,
        false => args.config.load()?,
    };
    let skipped = args.skipped.apply(&mut checked.config)?;
    args.backends.apply(&mut checked.config).await?;
    let snapshot = load::snapshot(checked, None)?;
    if args.files.is_empty() {
        let piped = !std::io::stdin().is_terminal();
        ensure!(piped, "name a file or a directory, or pipe manifests in");
        args.files.push("-".into());
    }
    let Documents {
        found,
        mut problems,
        notes: repeated_keys,
    } = Documents::read(&args.files, args.config.files());
    // An empty pipe is what a failed `kustomize build` leaves.
    ensure!(
        found.len() + problems.len() > 0,
        "the input holds no manifests"
    );
    let defaults = RequestDefaults {
        user: args.user.take(),
        groups: args.group.clone(),
        namespace: args.namespace.clone(),
        now,
    };
    let config = snapshot.config.clone();
    let old = Documents::read(&args.old, args.config.files()).into_result()?;
    let mut requests = RequestBuilder::new(&config, old.iter().chain(&found), defaults);
    problems.extend(
        old.into_iter()
            .filter_map(|document| requests.store(document).err()),
    );
    let mut simulation = Simulation::stubbed(now, &skipped, &Stubs::new());
    simulation.stored = requests.workloads();
    if args.cluster {
        let client = args.backends.client().await?;
        requests.read_cluster(client, &config, &found).await?;
        simulation.stored = StoredWorkloads::Cluster(Arc::new(Workloads::new(client.clone())));
    }
    let common = merged_labels(&args.namespace_labels);
    let reviewer = Reviewer {
        namespaces: KnownNamespaces::new(&config, &requests.namespaces(&found), common),
        labels_option: "--namespace-labels or --cluster",
        simulation,
        skipped,
        explains: args.explain,
        shows_secrets: args.secrets.shown,
        snapshot,
    };

    let (mut summary, mut results) = (ReviewCounts::default(), Vec::new());
    let (mut out, mut failures, mut unheard) = (output::stdout(), Vec::new(), BTreeSet::new());
    {
        let built = found.into_iter().map(|document| requests.build(document));
        let mut outcomes = pin!(reviewer.review_all(built));
        while let Some(outcome) = outcomes.next().await {
            let calls = outcome.iter().flat_map(|reviewed| &reviewed.calls);
            for call in calls.filter(|call| call.cause.is_some()) {
                failures.push(call.message.to_string());
                unheard.extend(is_unheard(&config, call).then(|| call.backend.clone()));
            }
            match outcome.inspect(|reviewed| summary.add(reviewed)) {
                Ok(reviewed) if args.output != Format::Text => results.push(reviewed),
                Ok(reviewed) => text::print(&mut out, &reviewed, args.explain)?,
                Err(problem) => problems.push(problem),
            }
        }
    }
    let mut notes = requests.notes();
    notes.extend(repeated_keys);
    if !args.old.is_empty() && summary.updates == 0 {
        notes.insert("no manifest has the kind, namespace and name of an --old object".into());
    }
    let skipped = &reviewer.skipped;
    if args.output == Format::Json {
        output::json(&Report {
            allowed: summary.refused == 0 && problems.is_empty() && unheard.is_empty(),
            summary: &summary,
            skipped,
            results,
            notes,
            errors: &problems,
        })?;
    } else {
        if args.output == Format::Sarif {
            output::json(&sarif::log(&config, &results, &problems, skipped))?;
        } else if summary.reviewed > 0 {
            writeln!(out, "\n{summary}{}", describe_skipped(skipped))?;
        }
        notes.iter().for_each(output::note);
    }
    suggest_port_forward(failures);
    ensure!(problems.is_empty(), Problems(problems));
    ensure!(
        unheard.is_empty(),
        "there is no verdict from {}, which a cluster would have; reach it with --backend-url or \
         --port-forward, or leave it out with --skip-backend",
        Vec::from_iter(unheard).join(", ")
    );
    ensure!(
        !args.strict || summary.failed == 0,
        "a call failed for {}",
        counted(summary.failed, "request")
    );
    Ok(Status::finding_if(summary.refused > 0))
}

/// Whether `Ignore` let a request pass that the backend, reached from its cluster, might refuse.
/// A built-in backend fails here only where it would fail there.
fn is_unheard(config: &Config, call: &CallRecord) -> bool {
    let is_remote = |one: &Backend| *one.name == *call.backend && one.connection().is_some();
    let is_ignored = call.action == Action::Deny && !call.effect.refuses();
    is_ignored && call.cause != Some(Cause::Condition) && config.backends.iter().any(is_remote)
}

impl ReviewCounts {
    fn add(&mut self, reviewed: &Reviewed) {
        self.reviewed += 1;
        let calls = || reviewed.calls.iter();
        let mut audits = calls().filter(|call| call.action == Action::Audit);
        self.denied += usize::from(calls().any(|call| call.effect == Outcome::Denied));
        self.failed += usize::from(calls().any(|call| call.cause.is_some()));
        self.audited += usize::from(audits.any(|call| call.effect == Outcome::WouldDeny));
        let mut shadows = reviewed.shadows.iter();
        self.shadows_differ += usize::from(shadows.any(|one| one.result != Agreement::Same));
        self.refused += usize::from(!reviewed.allowed);
        self.warned += usize::from(reviewed.calls.iter().any(|c| !c.warnings.is_empty()));
        self.patched += usize::from(reviewed.patch.is_some());
        self.unrouted += usize::from(reviewed.is_unrouted());
        self.exempt += usize::from(reviewed.exempt.is_some());
        self.updates += usize::from(reviewed.about.operation == Operation::Update);
    }
}

impl std::fmt::Display for ReviewCounts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let reviewed = counted(self.reviewed, "request");
        write!(f, "{reviewed}: {} denied", self.denied)?;
        let others = [
            (self.failed, "with a failed call"),
            (self.audited, "flagged under Audit"),
            (self.warned, "with warnings"),
            (self.patched, "patched"),
            (self.shadows_differ, "where a shadow differs"),
            (self.unrouted, "that no route matches"),
            (self.exempt, "exempt"),
        ];
        let mut others = others.into_iter().filter(|(count, _)| *count > 0);
        others.try_for_each(|(count, what)| write!(f, ", {count} {what}"))
    }
}
