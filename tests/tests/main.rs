//! The end-to-end tests. They are one program, because each further one would have to be linked.

mod cel_backend;
mod condition_expressions;
mod differential;
mod differential_offline;
mod examples;
mod excepting;
mod gitops;
mod importing;
mod inspecting;
mod installing;
mod layers;
mod mutating;
mod node;
mod observing;
mod policies;
mod reference;
mod rehearsing;
mod resilience;
mod safe_defaults;
mod scanning;
mod teams;
mod validating;
mod workloads;
