//! `registration`.

use std::io::Write;
use std::path::PathBuf;

use admission_gateway_backends::tls;
use admission_gateway_config::Service;
use anyhow::{Context, anyhow, ensure};
use serde_json::json;

use super::output::{self, Format, Output};
use super::{ConfigFile, Status};
use crate::cluster::manifest::{Target, manifest};
use crate::engine::plan::Plan;
use crate::files::read_file;
use crate::load;
use crate::record::Phase;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    config: ConfigFile,
    /// The gateway's https URL [default: registration.url]
    #[arg(long, conflicts_with = "service", value_parser = https_url)]
    url: Option<String>,
    /// The Service in front of the gateway [default: registration.service]
    #[arg(long, value_name = "NAMESPACE/NAME[:PORT]")]
    service: Option<Service>,
    /// The CA of the serving certificate, for the caBundle [default: registration.caFile]
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

fn https_url(text: &str) -> anyhow::Result<String> {
    let url = url::Url::parse(text)?;
    let bare = url.query().is_none() && url.fragment().is_none() && !url.authority().contains('@');
    ensure!(
        url.scheme() == "https" && bare,
        "the API server calls only https URLs without a user, query or fragment"
    );
    Ok(text.to_owned())
}

pub(super) fn run(args: Args) -> anyhow::Result<Status> {
    let mut config = load::checked(&args.config.path)?.config;
    // The Service also names the namespace that is exempt as the gateway's own.
    config.registration.service = args.service.clone().or(config.registration.service);
    let target = (args.url.map(Target::Url))
        .or_else(|| Target::of(&config.registration))
        .context("say where the API server finds the gateway, with --url or --service")?;
    let ca_file = args.ca_file.or(config.registration.ca_file.clone());
    let ca_pem = ca_file.map(|path| {
        tls::public_part(&read_file(&path)?).map_err(|why| anyhow!("{} {why}", path.display()))
    });
    let ca_pem = ca_pem.transpose()?;
    if ca_pem.is_none() {
        output::note("without --ca-file the API server trusts only its system's CAs");
    }

    let plan = Plan::new(&config);
    let manifests: Vec<_> = [Phase::Mutate, Phase::Validate]
        .into_iter()
        .filter_map(|phase| manifest(&config, &plan, phase, &target, ca_pem.as_deref()))
        .collect();
    if manifests.is_empty() {
        output::note("there are no routes, so there is nothing to register");
    }
    if args.output.format == Format::Json {
        output::json(&json!({"apiVersion": "v1", "kind": "List", "items": manifests}))?;
        return Ok(Status::Fine);
    }
    for manifest in &manifests {
        let yaml = serde_saphyr::to_string(manifest)?;
        write!(std::io::stdout(), "---\n{yaml}")?;
    }
    Ok(Status::Fine)
}
