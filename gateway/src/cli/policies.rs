//! `policies`.

mod print;

use admission_gateway_backends::Labels;
use admission_gateway_config::Problems;
use anyhow::{Context, ensure};

use self::print::{Listing, Place};
use super::cluster::InstalledGateway;
use super::input::{Clock, Configuration, or_installed};
use super::output::{self, TableFormat};
use super::{Status, review, scan};
use crate::cluster::kubeconfig;
use crate::tools::policies;
use crate::tools::policies::cluster::{self, Switches};

#[derive(clap::Args)]
#[command(mut_arg("config", or_installed))]
pub(super) struct Args {
    #[command(flatten)]
    config: Configuration,
    /// The namespace
    #[arg(long, short = 'n', value_parser = scan::namespace, required_unless_present = "all-namespaces")]
    namespace: Option<String>,
    /// Every namespace, and what has none. It reads the cluster if there is one
    #[arg(long, short = 'A', id = "all-namespaces", conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Read the namespace's labels and the overrides from the cluster
    #[arg(long)]
    cluster: bool,
    /// Its labels; '' for none [default: list the routes that depend on them too]
    #[arg(long, value_name = "KEY=VALUE,...", value_parser = review::labels)]
    namespace_labels: Vec<Labels>,
    #[command(flatten)]
    clock: Clock,
    /// The form of the result
    #[arg(long, short = 'o', value_name = "FORMAT", default_value = "text")]
    output: TableFormat,
    #[command(flatten)]
    gateway: InstalledGateway,
}

pub(super) async fn run(args: &Args) -> anyhow::Result<Status> {
    let (access, gateway, now) = (
        &args.gateway.cluster,
        &args.gateway.name.service,
        args.clock.now(),
    );
    let client = match args.cluster
        || !args.config.is_given()
        || access.is_named()
        || args.all_namespaces && kubeconfig::is_at_hand()
    {
        true => Some(access.connect_without_retries()?),
        false => None,
    };
    let (checked, mut invalid_teams) = match &client {
        Some(client) => {
            args.config
                .load_or_installed(async { Ok(client) }, gateway)
                .await?
        }
        None => args.config.load()?,
    };
    let (config, given) = (
        &checked.config,
        review::merged_labels(&args.namespace_labels),
    );
    let (mut switches, mut namespaces) = (Switches::default(), Vec::new());
    namespaces.extend(args.all_namespaces.then(|| (String::new(), None)));
    if let Some(client) = &client {
        let found = cluster::namespaces(client, args.namespace.as_deref()).await;
        for (name, mut labels) in found.context("can't read the namespaces")? {
            labels.extend(given.clone().unwrap_or_default());
            namespaces.push((name, Some(labels)));
        }
        switches = Switches::read(client, gateway, config, now).await;
    } else {
        let named = args
            .namespace
            .clone()
            .map_or_else(|| policies::named_namespaces(config), |name| [name].into());
        namespaces.extend(named.into_iter().map(|name| (name, given.clone())));
    }

    let hash =
        Some(&*checked.hash).filter(|_| !args.config.is_values() && invalid_teams.is_empty());
    let exempt = config.registration.exempt_namespaces();
    invalid_teams.retain(|team, _| {
        let mut judged = namespaces.iter().filter(|(name, _)| !exempt.contains(name));
        judged.any(|(name, labels)| policies::may_be_teams(config, team, name, labels.clone()))
    });
    let places = namespaces.iter().map(|(namespace, labels)| Place {
        namespace,
        exempt: exempt.contains(namespace),
        policies: policies::in_namespace(config, namespace, labels.clone(), &switches, now),
    });
    let listing = Listing {
        places: places.collect(),
        is_of_all: args.all_namespaces,
        overrides: client.is_some().then_some(&switches.overrides),
        hash,
        is_complete: invalid_teams.is_empty() && switches.errors.is_empty(),
    };
    match args.output {
        TableFormat::Json => listing.json()?,
        TableFormat::Csv => listing.csv()?,
        TableFormat::Text => listing.text()?,
    }
    if client.is_none() && args.all_namespaces {
        output::note(
            "there is no cluster, so overrides are unknown, and `*` stands for any other namespace",
        );
    }
    let problems: Vec<_> = invalid_teams.into_values().flat_map(|all| all.0).collect();
    ensure!(problems.is_empty(), Problems(problems));
    ensure!(switches.errors.is_empty(), switches.errors.join("; "));
    Ok(Status::Fine)
}
