//! `dashboard`.

use std::io::Write;
use std::net::Ipv4Addr;

use tokio::signal::unix::{SignalKind, signal};

use super::Status;
use super::cluster::InstalledGateway;
use super::output::{self, STRONG};
use crate::serve::dashboard::Dashboard;
use crate::serve::listeners::bind;

const USUAL_PORT: u16 = 9090;

const AFTER_HELP: &str = "\
It listens on loopback only, and reaches the replicas through the API server with your own rights:
`get` on the Service, `list` on Pods, and `get` and `create` on pods/portforward.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Args {
    /// The port to serve the page on [default: 9090, or any if that is taken]
    #[arg(long)]
    port: Option<u16>,
    #[command(flatten)]
    gateway: InstalledGateway,
}

pub(super) async fn run(args: Args) -> anyhow::Result<Status> {
    let listen = |port| bind((Ipv4Addr::LOCALHOST, port).into());
    let listener = match args.port {
        Some(port) => listen(port),
        None => listen(USUAL_PORT).or_else(|_| listen(0)),
    }?;
    let client = args.gateway.cluster.connect()?;
    let dashboard = Dashboard::connect(client, args.gateway.name.service).await?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    writeln!(
        output::stdout(),
        "{STRONG}Status page:{STRONG:#} http://{}/\nCtrl-C stops it.",
        listener.local_addr()?
    )?;
    tokio::select! {
        () = dashboard.serve(listener) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    Ok(Status::Fine)
}
