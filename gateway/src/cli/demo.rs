//! `demo`.

mod api_server;
pub(super) mod backends;
mod policies;
mod setup;

use std::io::Write;

use admission_gateway_backends::Verdict;
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};

use self::setup::Demo;
use super::Status;
use super::output::{self, BAD, CAUTION, FAINT, GOOD, STRONG};

const AFTER_HELP: &str = "\
It needs no cluster, listens on loopback only, and removes its files when it ends.

Example:
  admission-gateway demo --once";

const INTRODUCTION: &str =
    "  defaults  HTTP  mutates  turns off the API token unless a Pod asks for it
  images    HTTP  denies   images without a version (cached)
  security  gRPC  denies   privileged containers
  limits    HTTP  warns    of containers without a memory limit
  owners    HTTP  audits   Pods without a team label";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Args {
    /// Exit after the sample reviews
    #[arg(long)]
    once: bool,
}

pub(super) async fn run(args: Args) -> anyhow::Result<Status> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let demo = Demo::start(!args.once).await?;
    let mut out = output::stdout();
    let url = format!("https://{}", demo.gateway.listen);
    writeln!(
        out,
        "{STRONG}One webhook{STRONG:#} at {url}, with five policies behind it:\n\n\
         {INTRODUCTION}\n\nWhat kubectl would show for three Pods and a Deployment:"
    )?;
    for (name, verdict) in demo.apply_samples().await? {
        print_as_kubectl(&mut out, &name, &verdict)?;
    }
    if args.once {
        writeln!(
            out,
            "\nWithout --once it keeps serving, with a status page and commands to try."
        )?;
        demo.stop().await;
        return Ok(Status::Fine);
    }
    print_next_steps(&mut out, &demo)?;
    tokio::select! {
        ended = demo.keep_busy() => ended?,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        _ = hangup.recv() => {}
    }
    demo.stop().await;
    Ok(Status::Fine)
}

fn print_as_kubectl(out: &mut impl Write, name: &str, verdict: &Verdict) -> std::io::Result<()> {
    writeln!(out, "\n{STRONG}$ kubectl apply -f {name}.yaml{STRONG:#}")?;
    for warning in &verdict.warnings {
        writeln!(out, "{CAUTION}Warning:{CAUTION:#} {warning}")?;
    }
    if let Some(denial) = &verdict.denial {
        return writeln!(
            out,
            "{BAD}Error from server ({}):{BAD:#} error when creating \"{name}.yaml\": admission webhook\n\
             \"validate.admission-gateway.internal\" denied the request:\n{}",
            denial.reason, denial.message
        );
    }
    writeln!(out, "pod/{name} {GOOD}created{GOOD:#}")?;
    let patch: Vec<Value> = serde_json::from_slice(&verdict.patch).unwrap_or_default();
    for operation in &patch {
        let path = operation["path"].as_str().unwrap_or_default();
        let value = &operation["value"];
        writeln!(out, "{FAINT}# patched: {path} = {value}{FAINT:#}")?;
    }
    Ok(())
}

fn print_next_steps(out: &mut impl Write, demo: &Demo) -> std::io::Result<()> {
    // After `cargo run` the program is not on PATH, and the commands change directory.
    let typed = std::env::args().next().unwrap_or_default();
    let program = match std::env::current_exe() {
        Ok(path) if typed.contains('/') => quoted(&path.to_string_lossy()),
        _ => quoted(&typed),
    };
    let directory = quoted(&demo.directory().to_string_lossy());
    let (listen, admin) = (demo.gateway.listen, demo.gateway.admin);
    writeln!(
        out,
        "
{STRONG}Status page:{STRONG:#} http://{admin}/

Try these in another terminal, and edit gateway.yaml while it serves:

  cd {directory}
  {program} review -c gateway.yaml --explain pods.yaml
  {program} replay -c stricter.yaml decisions.jsonl
  {program} decisions --log decisions.jsonl
  {program} test-backend -c gateway.yaml images
  curl -sS --cacert tls.crt -d @review.json https://{listen}/validate

Serving, with a sample every two seconds. Ctrl-C stops it."
    )
}

/// As one word of a shell command.
fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-".contains(c);
    if word.chars().all(is_plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
