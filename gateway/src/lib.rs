//! One Kubernetes admission webhook in front of many HTTP and gRPC backends.
//!
//! The product is the `admission-gateway` command; this library only lets it be started.

mod aggregate;
mod call;
mod caller;
mod cli;
mod cluster;
mod conditions;
mod decision;
mod decision_log;
mod demo;
mod dispatch;
mod events;
#[cfg(fuzzing)]
pub mod fuzzing;
#[cfg(all(test, not(fuzzing)))]
mod fuzzing;
mod hazards;
mod import;
mod logging;
mod observers;
mod patch;
mod registration;
mod rehearsal;
mod response;
mod room;
mod routing;
mod secrets;
mod serve;
mod server;
mod snapshot;
mod status;
mod telemetry;
mod text;
mod timeouts;

pub use self::cli::run;
