//! `review`.

use std::collections::BTreeSet;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::pin::pin;

use admission_gateway_backends::Labels;
use admission_gateway_config::{Action, Problem, Problems};
use anstyle::{AnsiColor, Style};
use anyhow::ensure;
use futures_util::StreamExt;
use serde::Serialize;

use super::output::{self, BAD, CAUTION, FAINT, Format, GOOD, Output, counted, inert};
use super::{ConfigFile, Status};
use crate::call::Effect;
use crate::decision_log::record::CallRecord;
use crate::rehearsal::documents::Documents;
use crate::rehearsal::namespaces::Namespaces;
use crate::rehearsal::requests::{Requester, Requests};
use crate::rehearsal::review::{Reviewed, Reviewer};
use crate::snapshot::Snapshot;

const AFTER_HELP: &str = "\
Examples:
  kustomize build overlays/prod | admission-gateway review --config gateway.yaml
  admission-gateway review -c gateway.yaml --explain --namespace-labels env=prod pod.yaml

Exit status: 0 all allowed, 1 something denied, 2 something could not be reviewed.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Args {
    #[command(flatten)]
    config: ConfigFile,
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
    #[command(flatten)]
    output: Output,
}

fn labels(written: &str) -> Result<Labels, String> {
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

#[derive(Serialize)]
struct Report<'a> {
    allowed: bool,
    summary: &'a Summary,
    results: Vec<Reviewed>,
    notes: BTreeSet<String>,
    errors: &'a [Problem],
}

#[derive(Default, Serialize)]
struct Summary {
    reviewed: usize,
    denied: usize,
    warned: usize,
    patched: usize,
    unrouted: usize,
}

pub(super) async fn run(mut args: Args) -> anyhow::Result<Status> {
    let snapshot = Snapshot::new(args.config.load()?, None)?;
    if args.files.is_empty() {
        let piped = !std::io::stdin().is_terminal();
        ensure!(piped, "name a file or a directory, or pipe manifests in");
        args.files.push("-".into());
    }
    let Documents {
        found,
        mut problems,
    } = Documents::read(&args.files, &args.config.path);
    // An empty pipe is what a failed `kustomize build` leaves.
    ensure!(
        found.len() + problems.len() > 0,
        "the input holds no manifests"
    );
    let common = args.namespace_labels.into_iter();
    let common = common.reduce(|all, more| all.into_iter().chain(more).collect());
    let reviewer = Reviewer {
        namespaces: Namespaces::new(&snapshot.config, &found, common),
        explains: args.explain,
        snapshot,
    };
    let requester = Requester {
        user: args.user,
        groups: args.group,
        namespace: args.namespace,
    };
    let mut requests = Requests::new(&reviewer.snapshot.config, &found, requester);
    requests.store(Documents::read(&args.old, &args.config.path).into_result()?)?;

    let (mut summary, mut results) = (Summary::default(), Vec::new());
    let mut out = output::stdout();
    {
        let built = found.into_iter().map(|document| requests.build(document));
        let mut outcomes = pin!(reviewer.review_all(built));
        while let Some(outcome) = outcomes.next().await {
            match outcome.inspect(|reviewed| summary.add(reviewed)) {
                Ok(reviewed) if args.output.format == Format::Json => results.push(reviewed),
                Ok(reviewed) => print(&mut out, &reviewed, args.explain)?,
                Err(problem) => problems.push(problem),
            }
        }
    }
    let notes = requests.notes();
    if args.output.format == Format::Json {
        output::json(&Report {
            allowed: summary.denied == 0 && problems.is_empty(),
            summary: &summary,
            results,
            notes,
            errors: &problems,
        })?;
    } else if summary.reviewed > 0 {
        writeln!(out, "\n{summary}")?;
        notes.iter().for_each(output::note);
    }
    ensure!(problems.is_empty(), Problems(problems));
    Ok(Status::finding_if(summary.denied > 0))
}

impl Summary {
    fn add(&mut self, reviewed: &Reviewed) {
        self.reviewed += 1;
        self.denied += usize::from(!reviewed.allowed);
        self.warned += usize::from(reviewed.calls.iter().any(|c| !c.warnings.is_empty()));
        self.patched += usize::from(reviewed.patch.is_some());
        self.unrouted += usize::from(reviewed.calls.is_empty());
    }
}

impl std::fmt::Display for Summary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}: {} denied",
            counted(self.reviewed, "request"),
            self.denied
        )?;
        let others = [
            (self.warned, "with warnings"),
            (self.patched, "patched"),
            (self.unrouted, "that no route matches"),
        ];
        let mut others = others.into_iter().filter(|(count, _)| *count > 0);
        others.try_for_each(|(count, what)| write!(f, ", {count} {what}"))
    }
}

fn print(out: &mut impl Write, reviewed: &Reviewed, explain: bool) -> std::io::Result<()> {
    let (style, verdict) = match reviewed.allowed {
        false => (BAD, "denied "),
        true if reviewed.calls.is_empty() => (FAINT, "allowed"),
        true => (GOOD, "allowed"),
    };
    let unrouted = if reviewed.calls.is_empty() {
        ", no route matches"
    } else {
        ""
    };
    let (about, file, line) = (inert(&reviewed.about), inert(&reviewed.file), reviewed.line);
    writeln!(
        out,
        "{style}{verdict}{style:#} {about} {FAINT}({file}:{line}{unrouted}){FAINT:#}"
    )?;
    for call in &reviewed.calls {
        print_findings(out, call)?;
    }
    for line in reviewed.diff.iter().flat_map(|diff| diff.lines()) {
        let style = match line.as_bytes().first() {
            Some(b'+') => AnsiColor::Green.on_default(),
            Some(b'-') => AnsiColor::Red.on_default(),
            _ => FAINT,
        };
        writeln!(out, "    {style}{}{style:#}", inert(line))?;
    }
    for note in &reviewed.notes {
        writeln!(out, "  {CAUTION}note{CAUTION:#}: {}", inert(note))?;
    }
    if explain {
        print_explanation(out, reviewed)?;
    }
    Ok(())
}

fn print_findings(out: &mut impl Write, call: &CallRecord) -> std::io::Result<()> {
    let finding = match call.effect {
        Effect::Denied => Some((BAD, "denied by")),
        Effect::FailedClosed => Some((BAD, "denied by a failed call to")),
        Effect::FailedOpen => Some((CAUTION, "not checked by")),
        Effect::WouldDeny if call.action == Action::Audit => Some((CAUTION, "would be denied by")),
        Effect::Patched => Some((Style::new(), "patched by")),
        Effect::WouldPatch => Some((Style::new(), "would be patched by")),
        // Under `Warn` a denial is among the warnings.
        Effect::Allowed | Effect::WouldDeny => None,
    };
    if let Some((style, finding)) = finding {
        let colon = if call.message.is_empty() { "" } else { ": " };
        let (backend, message) = (&call.backend, inert(&call.message));
        writeln!(out, "  {style}{finding}{style:#} {backend}{colon}{message}")?;
    }
    for warning in &call.warnings {
        writeln!(out, "  {CAUTION}warning{CAUTION:#}: {}", inert(warning))?;
    }
    Ok(())
}

fn print_explanation(out: &mut impl Write, reviewed: &Reviewed) -> std::io::Result<()> {
    for fit in &reviewed.routes {
        let (style, standing) = match fit.clause {
            None if fit.matched => (GOOD, "matches".into()),
            None => (CAUTION, "can't be decided".into()),
            Some(clause) => (FAINT, format!("misses on {clause}")),
        };
        let (route, reason) = (&fit.route, inert(&fit.reason));
        writeln!(out, "  route {route} {style}{standing}{style:#}: {reason}")?;
    }
    for call in &reviewed.calls {
        writeln!(
            out,
            "  backend {} ({:?}, by {}): {} in {:.1} ms, cache {}",
            call.backend,
            call.action,
            call.routes.join(", "),
            call.effect.as_str().replace('_', " "),
            call.elapsed_ms,
            call.cache.as_str()
        )?;
    }
    Ok(())
}
