//! The configuration file of admission-gateway: its types, how it is read, and what makes it valid.
//!
//! This crate is a part of that program. Its Rust interface changes without notice.

mod backend;
pub mod builtin;
mod cel;
mod events;
mod exception;
mod file;
mod hazard;
mod include;
mod load;
pub mod manifests;
mod overrides;
mod pod_security;
mod pointer;
mod problem;
mod registration;
mod route;
mod server;
mod source;
mod units;
mod validate;
pub mod yaml;

pub use backend::*;
pub use cel::*;
pub use events::*;
pub use exception::{Exception, Until, is_listed};
pub use file::{Config, DecisionLog};
pub use hazard::{AcceptedHazard, HazardName};
pub use include::{Allow, Include, IncludedFile, Team};
pub use load::{Loaded, ReadIncluded, Values};
pub use overrides::Overrides;
pub use pod_security::{Level, PodSecurity, Release};
pub use pointer::Pointer;
pub use problem::{Fault, Position, Problem, Problems, did_you_mean};
pub use registration::*;
pub use route::*;
pub use server::*;
pub use source::{Rejected, Source};
pub use units::{ByteSize, Span};
pub use validate::{LONGEST_NAME, is_dns_label, is_dns_name};
