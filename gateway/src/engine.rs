//! From a review and a configuration to a decision. `serve` and every command run this one engine.
//!
//! It knows nothing of listeners, the cluster or observers.

pub(crate) mod admit;
pub(crate) mod aggregate;
pub(crate) mod api_server;
mod blocking;
pub(crate) mod caller;
pub(crate) mod cel;
pub(crate) mod conditions;
pub(crate) mod decision;
pub(crate) mod dispatch;
pub(crate) mod failures;
pub(crate) mod json;
pub(crate) mod memory;
pub(crate) mod namespaces;
pub(crate) mod objects;
pub(crate) mod patch;
pub(crate) mod plan;
pub(crate) mod routing;
pub(crate) mod snapshot;
pub(crate) mod teams;
pub(crate) mod timeouts;
pub(crate) mod workloads;
