//! Pod policies and workloads, on a real API server with its controllers.

mod applying;
mod exceptions;
mod existing;
mod notes;
mod prediction;
mod registration;
mod setup;
