//! `verify`.

use std::collections::BTreeMap;
use std::time::Duration;

use admission_gateway_config::{Overrides, Span};
use anyhow::Context;
use tokio::time::{sleep, timeout};

use super::output::{self, BAD, GOOD};
use super::{ConfigFile, Status};
use crate::cluster::Cluster;
use crate::cluster::registrar::verify;
use crate::engine::snapshot::Checked;
use crate::files::read_file;
use crate::load::included;
use crate::load::last_good::{self, IncludedCopy};
use crate::load::lenient::Lenient;
use crate::tools::network_plugins;

#[derive(clap::Args)]
#[command(
    after_help = "`helm test` runs this in a Pod. Elsewhere it uses the cluster in KUBECONFIG."
)]
pub(super) struct Args {
    #[command(flatten)]
    config: ConfigFile,
    /// The ConfigMap that holds the configuration
    #[arg(long, value_name = "NAME", env = "ADMISSION_GATEWAY_CONFIG_MAP")]
    config_map: String,
    /// How long to wait for the replicas
    #[arg(long, value_name = "DURATION", default_value = "3m")]
    timeout: Span,
}

pub(super) async fn run(args: Args) -> anyhow::Result<Status> {
    let content = read_file(&args.config.path)?;
    let config = Checked::parse(&args.config.path, &content, &Overrides::default())?.config;
    let cluster = Cluster::default();
    cluster.prepare_for(&config).await?;
    let client = cluster.client().filter(|_| config.registration.manage);
    let client = client.context("registration.manage is off, so the gateway registers nothing")?;

    let with_included = |stored: &BTreeMap<String, String>| {
        let copy = stored
            .get(last_good::FILE)
            .map(|json| IncludedCopy::parse(json.as_bytes()));
        let copy = copy.unwrap_or_default();
        // A team's invalid file must not fail the admin's release.
        let lenient = Lenient {
            path: &args.config.path,
            content: &content,
            overrides: &Overrides::default(),
            last_good: &copy.included,
        };
        let (checked, _) = lenient.load(|include| included::read(lenient.path, include), Ok)?;
        let is_loaded = config.include.is_empty() || checked.hash == copy.hash;
        Ok((checked, is_loaded))
    };
    let mut cause = "the API server did not answer".to_owned();
    let polling = async {
        loop {
            match verify(client, &config, &content, &args.config_map, with_included).await {
                Ok(whole) => return whole,
                Err(latest) => cause = latest,
            }
            sleep(Duration::from_millis(500)).await;
        }
    };
    let failure = match timeout(args.timeout.0, polling).await {
        Err(_) => Some(cause),
        Ok(whole) => (network_plugins::lockout(client, &whole).await).unwrap_or_else(|error| {
            // Outside `helm test`, the gateway's account lacks the rights.
            output::note(format_args!("{error:#}"));
            None
        }),
    };
    let mut out = output::stdout();
    if let Some(cause) = &failure {
        output::labelled(&mut out, BAD, "failed", [cause])?;
    } else {
        let fine = "the gateway runs this configuration, is registered, and answers the API server";
        output::labelled(&mut out, GOOD, "ok", [fine])?;
    }
    Ok(Status::finding_if(failure.is_some()))
}
