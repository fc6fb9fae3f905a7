//! The `replay` command: its arguments and its report.

use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;
use serde_json::json;

use super::backends::BackendAccess;
use super::input::{Clock, Configuration};
use super::output::{self, BAD, CAUTION, FAINT, Format, GOOD, Output, STRONG, counted, inert};
use super::progress::Progress;
use super::{ShowSecrets, Status};
use crate::load;
use crate::record::{Damage, Logs};
use crate::tools::manifests::documents::Documents;
use crate::tools::manifests::namespaces::KnownNamespaces;
use crate::tools::manifests::requests::{RequestBuilder, RequestDefaults};
use crate::tools::replay::{Change, Group, Replay, ReplayCounts};
use crate::tools::review::offline::Simulation;

const AFTER_HELP: &str = "\
The log must have been recorded with `decisionLog.requests: true`. The backends are called again,
with dry runs.

Example:
  admission-gateway replay --config stricter.yaml decisions.jsonl decisions.jsonl.1

Exit status: 0 nothing would change, 1 something would, 2 could not tell.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Args {
    #[command(flatten)]
    config: Configuration,
    /// Decision logs, of all replicas if there are several, or - for standard input
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// Namespaces, as from `kubectl get namespaces -o yaml`, for records that lack them
    #[arg(long, value_name = "FILE")]
    namespaces: Vec<PathBuf>,
    /// The most requests to list in each group [default: 20, or all in JSON]
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
    #[command(flatten)]
    clock: Clock,
    #[command(flatten)]
    backends: BackendAccess,
    #[command(flatten)]
    secrets: ShowSecrets,
    #[command(flatten)]
    output: Output,
}

pub(super) async fn run(args: Args) -> anyhow::Result<Status> {
    let (mut checked, _) = args.config.load()?;
    args.backends.apply(&mut checked.config).await?;
    let snapshot = load::snapshot(checked, None)?;
    let namespaces = Documents::read(&args.namespaces, args.config.files()).into_result()?;
    let namespaces = RequestBuilder::new(&snapshot.config, &[], RequestDefaults::default())
        .namespaces(&namespaces);
    let as_json = args.output.format == Format::Json;
    let replay = Replay {
        namespaces: KnownNamespaces::new(&snapshot.config, &namespaces, None),
        listed: args.limit.unwrap_or(if as_json { usize::MAX } else { 20 }),
        shows_secrets: args.secrets.shown,
        simulation: Simulation::at(args.clock.now()),
        snapshot,
    };
    let mut logs = Logs::open(&args.logs)?;
    let mut progress = Progress::new();
    let outcome = replay
        .run(&mut logs, |done, percent| {
            let read = percent.map_or(String::new(), |p| format!(", {p}%"));
            progress.show(format_args!("{done} replayed{read}"))
        })
        .await;
    progress.clear();
    let (summary, groups) = outcome?;

    note_damage(&logs.damage);
    let counts = &summary.records;
    ensure!(counts.records > 0, "the log holds no decisions");
    ensure!(
        summary.replayed > 0 || counts.without_request == 0,
        "the log holds no requests; record it with `decisionLog.requests: true`"
    );
    if as_json {
        output::json(&json!({"summary": summary, "changes": groups, "damage": logs.damage}))?;
    } else {
        print(&summary, &groups, &logs.damage)?;
        note_limits(&summary);
    }
    ensure!(
        summary.changed > 0 || summary.undecided == 0,
        "{} could not be decided: a backend failed, or --namespaces is needed",
        counted(summary.undecided, "request")
    );
    Ok(Status::finding_if(summary.changed > 0))
}

fn print(summary: &ReplayCounts, groups: &[Group], damage: &Damage) -> std::io::Result<()> {
    let mut out = output::stdout();
    for section in groups.chunk_by(|a, b| (a.change, &a.backend) == (b.change, &b.backend)) {
        let (style, title) = match section[0].change {
            Change::NewlyDenied => (BAD, "Newly denied by"),
            Change::NewlyAllowed => (GOOD, "Newly allowed, once denied by"),
            Change::NewlyWarned => (CAUTION, "Newly warned of by"),
            Change::NoLongerWarned => (GOOD, "No longer warned of by"),
            Change::PatchedDifferently => (CAUTION, "Patched differently by"),
            Change::NewlyFlagged => (CAUTION, "Newly flagged under Audit by"),
            Change::ShadowDiffers => (CAUTION, "Answered differently by the shadow"),
            Change::Undecided => (BAD, "Undecided, for want of an answer from"),
        };
        let total = counted(section.iter().map(|group| group.count).sum(), "request");
        let backend = inert(&section[0].backend);
        writeln!(out, "{style}{title} {backend}{style:#}: {total}")?;
        for group in section {
            let place = match group.namespace.as_str() {
                "" => "cluster-scoped".into(),
                name => format!("namespace {}", inert(name)),
            };
            writeln!(out, "  {STRONG}{place}{STRONG:#}: {}", group.count)?;
            for request in &group.requests {
                let (about, user) = (inert(&request.about), inert(&request.about.user));
                let detail = inert(&request.detail);
                let dry_run = output::text_if(request.about.dry_run, ", dry run");
                writeln!(
                    out,
                    "    {about} {FAINT}by {user}{dry_run}{FAINT:#}: {detail}"
                )?;
            }
            if let unlisted @ 1.. = group.count - group.requests.len() {
                writeln!(out, "    {FAINT}and {unlisted} more; see --limit{FAINT:#}")?;
            }
        }
        writeln!(out)?;
    }
    let replayed = counted(summary.replayed, "request");
    write!(out, "{replayed} replayed: {} would change", summary.changed)?;
    if summary.undecided > 0 {
        write!(out, ", {} undecided", summary.undecided)?;
    }
    if summary.shadows_differ > 0 {
        write!(out, ", {} where a shadow differs", summary.shadows_differ)?;
    }
    let skipped = [
        (summary.records.redacted, "redacted"),
        (summary.records.without_request, "no request"),
    ];
    for (count, why) in skipped.into_iter().filter(|(count, _)| *count > 0) {
        write!(out, "; {} not replayable ({why})", counted(count, "record"))?;
    }
    if damage.unreadable_lines > 0 {
        let lines = counted(damage.unreadable_lines, "line");
        write!(out, "; {lines} unreadable")?;
    }
    writeln!(out)
}

fn note_damage(damage: &Damage) {
    for line in &damage.unreadable {
        output::note(format_args!("skipped {line}"));
    }
    if let unlisted @ 1.. = damage.unreadable_lines - damage.unreadable.len() {
        output::note(format_args!("skipped {}", counted(unlisted, "more line")));
    }
}

fn note_limits(summary: &ReplayCounts) {
    if summary.partly_compared > 0 {
        output::note(format_args!(
            "for {} a backend was left out: it had failed or was overridden, or another replica's log has its answer",
            counted(summary.partly_compared, "request")
        ));
    }
    if summary.without_user_extra > 0 {
        output::note(format_args!(
            "userInfo.extra is not recorded, which matters for {} if a policy reads it",
            counted(summary.without_user_extra, "changed request")
        ));
    }
}
