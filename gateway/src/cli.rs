//! The command line. Results go to standard output, and everything else to standard error.

mod backends;
mod check;
mod cluster;
mod dashboard;
mod decisions;
mod demo;
mod example_backend;
mod help;
mod import;
mod init;
mod input;
mod inspect;
mod output;
mod overrides;
mod policies;
mod progress;
mod registration;
mod replay;
mod review;
mod scan;
mod serve;
mod test;
mod test_backend;
mod verify;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;

use admission_gateway_config::{Config, Problems};
use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tracing::Level;

use crate::observe::logging;

/// One Kubernetes admission webhook in front of many HTTP and gRPC backends
#[derive(Parser)]
#[command(name = "admission-gateway", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// error, warn, info or debug [default: info for `serve`, otherwise warn]
    #[arg(
        long,
        global = true,
        value_name = "LEVEL",
        env = "ADMISSION_GATEWAY_LOG_LEVEL",
        help_heading = "Logging"
    )]
    log_level: Option<Level>,
    /// How log lines are written to standard error
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "auto",
        env = "ADMISSION_GATEWAY_LOG_FORMAT",
        help_heading = "Logging"
    )]
    log_format: LogFormat,
}

const AFTER_HELP: &str = "\
Start with `admission-gateway inspect`, or with no cluster `admission-gateway demo`.
Exit status: 0 fine, 1 a finding (denied, invalid, changed), 2 could not run.";

#[derive(Subcommand)]
enum Command {
    /// Run the gateway on loopback, with example policies and sample reviews
    Demo(demo::Args),
    /// Show a cluster's webhooks and policies, and what is dangerous about them
    Inspect(inspect::Args),
    /// Serve POST /validate and POST /mutate
    Serve(serve::Args),
    /// Report every error in a configuration, then its hazards
    Check(check::Args),
    /// List the policies that apply in a namespace
    Policies(policies::Args),
    /// Print the webhook configurations that the routes need
    Registration(registration::Args),
    /// Turn webhook configurations and policies into backends and routes
    Import(import::Args),
    /// Show what the policies say about manifests or AdmissionReviews
    Review(review::Args),
    /// Show which recorded decisions a configuration would change
    Replay(replay::Args),
    /// Find the objects in a cluster that break a policy
    Scan(scan::Args),
    /// Write a new backend, with its configuration, tests and manifests
    Init(init::Args),
    /// Run the policies' test cases
    Test(test::Args),
    /// Check one backend against the protocol
    TestBackend(test_backend::Args),
    /// Lower or switch off a backend for a while, or list such overrides
    Override(overrides::Args),
    /// Serve the status page for all replicas of the installed gateway
    Dashboard(dashboard::Args),
    /// List what was refused or objected to, on all replicas or in decision logs
    Decisions(decisions::Args),
    /// Check that the installed gateway is current, registered and answers
    Verify(verify::Args),
    /// Serve the demo's policies over HTTP
    ExampleBackend(example_backend::Args),
    /// Print the configuration's JSON Schema
    Schema,
    /// Print a shell's completion script
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
}

/// How a command that ran ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Status {
    Fine,
    /// Something was denied, invalid or changed.
    Finding,
}

impl Status {
    fn finding_if(found: bool) -> Self {
        if found { Self::Finding } else { Self::Fine }
    }
}

#[derive(clap::Args)]
struct ConfigFile {
    /// The configuration file
    #[arg(
        long = "config",
        short = 'c',
        id = "config",
        value_name = "FILE",
        env = "ADMISSION_GATEWAY_CONFIG"
    )]
    path: PathBuf,
}

#[derive(clap::Args)]
struct ShowSecrets {
    /// Print what backends say about Secrets, which may quote their values
    #[arg(long = "show-secrets", id = "show-secrets")]
    shown: bool,
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let matches = help::grouped(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let serves = matches!(cli.command, Command::Serve(_));
    let usual_level = if serves { Level::INFO } else { Level::WARN };
    crate::cluster::credentials::install_provider();

    let is_json = (cli.log_format != LogFormat::Auto).then_some(cli.log_format == LogFormat::Json);
    let outcome = logging::start(cli.log_level.unwrap_or(usual_level), is_json)
        .context("can't start the log")
        .and_then(|()| block_on(cli.command));
    logging::flush();
    match outcome {
        Ok(Status::Fine) => ExitCode::SUCCESS,
        Ok(Status::Finding) => ExitCode::from(1),
        // A server must end even if nobody reads its standard error, where a write would then block.
        Err(error) if serves => {
            let (done, reported) = mpsc::channel();
            std::thread::spawn(move || {
                report(&error);
                done.send(())
            });
            reported.recv_timeout(logging::LAST_LINES).ok();
            ExitCode::from(2)
        }
        Err(error) => {
            report(&error);
            ExitCode::from(2)
        }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LogFormat {
    /// Text on a terminal, otherwise JSON
    Auto,
    Json,
    Text,
}

fn block_on(command: Command) -> anyhow::Result<Status> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        // Objects nested to the limit need this much stack, and what is untouched costs no memory.
        .thread_stack_size(8 << 20)
        .build()?;
    let status = runtime.block_on(execute(command));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    status
}

async fn execute(command: Command) -> anyhow::Result<Status> {
    match command {
        Command::Demo(args) => demo::run(args).await,
        Command::Inspect(args) => inspect::run(args).await,
        Command::Serve(args) => serve::run(args).await,
        Command::Check(args) => check::run(&args),
        Command::Policies(args) => policies::run(&args).await,
        Command::Registration(args) => registration::run(args),
        Command::Import(args) => import::run(args).await,
        Command::Review(args) => review::run(args).await,
        Command::Replay(args) => replay::run(args).await,
        Command::Scan(args) => scan::run(args).await,
        Command::Init(args) => init::run(&args),
        Command::Test(args) => test::run(args).await,
        Command::TestBackend(args) => test_backend::run(args).await,
        Command::Override(args) => overrides::run(args).await,
        Command::Dashboard(args) => dashboard::run(args).await,
        Command::Decisions(args) => decisions::run(args).await,
        Command::Verify(args) => verify::run(args).await,
        Command::ExampleBackend(args) => example_backend::run(args).await,
        Command::Schema => output::json(&Config::schema()).map(|()| Status::Fine),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "admission-gateway", &mut script);
            std::io::stdout().write_all(&script)?;
            Ok(Status::Fine)
        }
    }
}

fn report(error: &anyhow::Error) {
    let io_kind = error
        .downcast_ref::<std::io::Error>()
        .map(std::io::Error::kind);
    match error.downcast_ref::<Problems>() {
        Some(problems) => problems.0.iter().for_each(output::error),
        // Whoever read the output, such as `head`, has seen enough.
        None if io_kind == Some(ErrorKind::BrokenPipe) => {}
        None => output::error(format_args!("{error:#}")),
    }
}
