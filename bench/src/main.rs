//! The gateway beside nginx, OPA and direct registration, all on loopback. Start it with `bench/run`.
//!
//! Contenders take turns within each round, and every ratio is taken within a round.

mod api_server;
mod backend;
mod chart;
mod contender;
mod cpu;
mod figures;
mod latency;
mod load;
mod policies;
mod registrations;
mod report;
mod scan;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};

use crate::backend::Backends;
use crate::report::Report;

#[derive(Parser)]
#[command(
    name = "bench/run",
    about = "The gateway beside nginx, OPA and direct registration"
)]
struct Options {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// One very short round of a debug build: shows that it works, and measures nothing
    #[arg(long)]
    quick: bool,
    /// How often each contender is measured
    #[arg(long, default_value_t = 25, value_parser = clap::value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// How long one turn lasts
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u64).range(10..=60_000))]
    milliseconds: u64,
    /// Another build of the gateway, such as the last release, to measure beside this one
    #[arg(long, value_name = "EXECUTABLE")]
    against: Option<PathBuf>,
    /// The sizes of the cluster in the part `scan`, in rising order
    #[arg(long, value_delimiter = ',', default_value = "15000,150000", value_parser = clap::value_parser!(u32).range(100..=1_000_000))]
    pods: Vec<u32>,
    /// Draw the main figures into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// One backend, the cache, gRPC, CEL, mutators, and many routes, exceptions and teams, beside nginx
    Proxy,
    /// Five backends, and a `cel` backend, beside OPA
    FanOut,
    /// Larger reviews, more backends, and memory with many exceptions
    Scaling,
    /// Percentiles and CPU at fixed rates, beside nginx
    Latency,
    /// Pod creates on a real API server, with quick and slow backends, and memory with many namespaces
    ApiServer,
    /// 50 ValidatingAdmissionPolicies in the gateway and in the API server, and `check` of 500
    Policies,
    /// `scan` of a large cluster, beside kubectl
    Scan,
}

/// What every part needs.
struct Bench {
    backends: Backends,
    rounds: u32,
    turn: Duration,
    quick: bool,
    against: Option<PathBuf>,
    pods: Vec<u32>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let options = Options::parse();
    let bench = Bench {
        backends: Backends::start(),
        rounds: if options.quick { 1 } else { options.rounds },
        turn: Duration::from_millis(if options.quick {
            100
        } else {
            options.milliseconds
        }),
        quick: options.quick,
        against: options.against,
        pods: if options.quick {
            vec![100, 600]
        } else {
            options.pods
        },
    };
    let mut report = Report::start(&bench);
    let chosen = |part: &&Part| options.parts.is_empty() || options.parts.contains(part);
    for part in Part::value_variants().iter().filter(chosen) {
        match part {
            Part::Proxy => cpu::beside_nginx(&bench, &mut report).await,
            Part::FanOut => cpu::beside_opa(&bench, &mut report).await,
            Part::Scaling => cpu::scaling(&bench, &mut report).await,
            Part::Latency => latency::beside_nginx(&bench, &mut report).await,
            Part::ApiServer => api_server::beside_direct(&bench, &mut report).await,
            Part::Policies => policies::beside_api_server(&bench, &mut report).await,
            Part::Scan => scan::beside_kubectl(&bench, &mut report).await,
        }
    }
    if let Some(path) = options.chart {
        std::fs::write(path, chart::svg(&report.panels)).expect("can't write the chart");
    }
}
