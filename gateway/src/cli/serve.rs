//! `serve`.

use std::path::PathBuf;

use admission_gateway_config::{Address, Overrides, Span};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use super::{ConfigFile, Status};
use crate::serve::Gateway;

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
}

pub(super) async fn run(args: Args) -> anyhow::Result<Status> {
    let Args {
        config,
        listen,
        admin_listen,
        cert_file,
        key_file,
        client_ca_file,
        shutdown_delay,
    } = args;
    let flags = Overrides {
        listen,
        admin_listen,
        cert_file,
        key_file,
        client_ca_file,
        shutdown_delay,
    };
    let overrides = flags.with_environment().map_err(anyhow::Error::msg)?;

    // The usual soft limit of 1,024 is below `maxConnections`. Where this fails, that limit stays.
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: most,
            maximum: most,
        },
    )
    .ok();

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // Files are followed anyway, but a supervisor's "reload" must not end the process.
    let _hangup = signal(SignalKind::hangup())?;
    let gateway = Gateway::start(&config.path, overrides).await?;
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tokio::select! {
        () = gateway.drain() => {}
        // A second Ctrl-C means now.
        _ = interrupt.recv() => {}
    }
    Ok(Status::Fine)
}
