//! `example-backend`.

use admission_gateway_config::Address;
use tokio::signal::unix::{SignalKind, signal};

use super::Status;
use crate::cli::demo::backends::serve_http;
use crate::serve::listeners::bind;

const AFTER_HELP: &str = "\
Paths:
  /images    denies images without a version
  /limits    denies containers without a memory limit
  /owners    denies Pods without a team label
  /defaults  mutates: turns off the API token unless a Pod asks for it";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Args {
    /// The address to serve on; :8080 is every address
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    listen: Address,
}

pub(super) async fn run(args: Args) -> anyhow::Result<Status> {
    // The first process of a container ignores the signals that it has no handler for.
    let mut terminate = signal(SignalKind::terminate())?;
    serve_http(bind(args.listen.0)?);
    terminate.recv().await;
    Ok(Status::Fine)
}
