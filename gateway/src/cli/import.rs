//! `import`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;

use super::cluster::GatewayName;
use super::{Status, output};
use crate::files::read_file;
use crate::tools::import::{self, Manifests};

const KUBECTL: &str = "`kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations -o yaml --show-managed-fields`";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Manifests in YAML or JSON; kinds other than webhook configurations, policies and their parameters are skipped [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print instead the patches that keep the API server from calling the webhooks while the gateway enforces them
    #[arg(long)]
    park: bool,
    #[command(flatten)]
    gateway: GatewayName,
}

pub(super) async fn run(
    Args {
        mut files,
        park,
        gateway,
    }: Args,
) -> anyhow::Result<Status> {
    if files.is_empty() {
        ensure!(
            !std::io::stdin().is_terminal(),
            "nothing to import; name files, or pipe in {KUBECTL}"
        );
        files.push("-".into());
    }
    let manifests = read(&files)?;
    ensure!(
        !manifests.is_empty(),
        "found no webhook configuration or policy in the input; if a cluster has any, {KUBECTL} prints them"
    );
    let imported = match park {
        true => import::patches(&manifests, &gateway.service)?,
        false => import::convert(&manifests)?,
    };
    std::io::stdout().write_all(imported.yaml.as_bytes())?;
    imported.notes.iter().for_each(output::note);
    Ok(Status::Fine)
}

pub(super) fn read(files: &[PathBuf]) -> anyhow::Result<Manifests> {
    let mut manifests = Manifests::default();
    for path in files {
        let name = if path == Path::new("-") {
            "standard input".into()
        } else {
            path.to_string_lossy()
        };
        manifests.add(&name, &read_file(path)?)?;
    }
    Ok(manifests)
}
