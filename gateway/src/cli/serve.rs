//! `serve`.

use std::path::PathBuf;

use admission_gateway_config::{Address, Overrides, Span};
use anyhow::bail;
use futures_util::FutureExt;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use super::{ConfigFile, Status};
use crate::background;
use crate::serve::{Gateway, Mounts};

#[derive(clap::Args)]
#[command(
    after_help = "Each setting can also be a variable, such as ADMISSION_GATEWAY_ADMIN_LISTEN.\n\
                        A flag wins over a variable, and a variable over the file."
)]
pub(super) struct Args {
    #[command(flatten)]
    config: ConfigFile,
    /// Instead of server.listen
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<Address>,
    /// Instead of admin.listen
    #[arg(long, value_name = "IP:PORT")]
    admin_listen: Option<Address>,
    /// Instead of server.tls.certFile
    #[arg(long, value_name = "FILE")]
    cert_file: Option<PathBuf>,
    /// Instead of server.tls.keyFile
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Instead of server.tls.clientCaFile
    #[arg(long, value_name = "FILE")]
    client_ca_file: Option<PathBuf>,
    /// Instead of server.shutdownDelay
    #[arg(long, value_name = "DURATION")]
    shutdown_delay: Option<Span>,
    /// The ConfigMap that the file is mounted from. The gateway refuses invalid changes to it
    #[arg(long, value_name = "NAME", env = "ADMISSION_GATEWAY_CONFIG_MAP")]
    config_map: Option<String>,
    /// The file to start on if the configuration can't be loaded
    #[arg(long, value_name = "FILE", env = "ADMISSION_GATEWAY_LAST_GOOD")]
    last_good: Option<PathBuf>,
}

pub(super) async fn run(args: Args) -> anyhow::Result<Status> {
    let flags = Overrides {
        listen: args.listen,
        admin_listen: args.admin_listen,
        cert_file: args.cert_file,
        key_file: args.key_file,
        client_ca_file: args.client_ca_file,
        shutdown_delay: args.shutdown_delay,
        is_last_good: false,
    };
    let mounts = Mounts {
        config_map: args.config_map,
        last_good: args.last_good,
    };
    let overrides = flags.with_environment().map_err(anyhow::Error::msg)?;

    // The usual soft limit of 1,024 is below `maxConnections`. Where this fails, that limit stays.
    let mut open_files = getrlimit(Resource::Nofile);
    open_files.current = open_files.maximum;
    setrlimit(Resource::Nofile, open_files).ok();

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // Files are followed anyway, but a supervisor's "reload" must not end the process.
    let _hangup = signal(SignalKind::hangup())?;
    background::log_panics();
    let gateway = Gateway::start(&args.config.path, overrides, mounts, None).await?;
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        _ = background::panicked() => {}
    }
    tokio::select! {
        () = gateway.drain() => {}
        // A second Ctrl-C exits without draining.
        _ = interrupt.recv() => {}
    }
    if let Some(task) = background::panicked().now_or_never() {
        bail!("stopped because the background task {task:?} panicked");
    }
    Ok(Status::Fine)
}
