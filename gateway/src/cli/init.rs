//! The `init` command: its arguments, and writing the files.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::Status;
use super::output::{self, inert};
use crate::tools::init::{self, Language};

const AFTER_HELP: &str = "\
It writes a server with an example policy, its configuration and test cases, a Dockerfile,
manifests and a README. A policy in CEL needs no server. No file is overwritten.

Example:
  admission-gateway init python images";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Args {
    /// The language of the policy
    language: Language,
    /// Where to write it; its name becomes that of the backend and its Service
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Serve gRPC instead of HTTP; not for Go
    #[arg(long)]
    grpc: bool,
    /// Start from a policy that patches objects
    #[arg(long)]
    mutating: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<Status> {
    let absolute = std::path::absolute(&args.directory)?;
    let name = absolute.file_name().unwrap_or_default().to_string_lossy();
    let project = init::project(args.language, &name, args.grpc, args.mutating)?;
    let directory = args.directory.display();

    let mut taken: Vec<_> = project.files.keys().copied().collect();
    taken.retain(|path| args.directory.join(path).symlink_metadata().is_ok());
    ensure!(
        taken.is_empty(),
        "{directory} already has {}; nothing was written",
        taken.join(", ")
    );
    for (path, content) in &project.files {
        let path = args.directory.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| fs::write(&path, content))
            .with_context(|| format!("can't write {}", path.display()))?;
    }
    let next = match project.start.map(|commands| commands.replace('\n', "\n  ")) {
        Some(start) => {
            format!("Start it there with:\n\n  {start}\n\nThen test it from another terminal")
        }
        None => "Test it there with".into(),
    };
    writeln!(
        output::stdout(),
        "Wrote {}, with the policy in {}. {next}:\n\n  admission-gateway test --config gateway.yaml .",
        inert(directory),
        project.policy_file,
    )?;
    Ok(Status::Fine)
}
