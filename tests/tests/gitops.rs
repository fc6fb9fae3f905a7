//! What GitOps tenants are told, on a real API server with Flux's own CRDs.

mod delivery;
mod ownership;
mod probe;
mod settings;
mod setup;
mod trust;
mod warnings;
mod workloads;
