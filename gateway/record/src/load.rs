//! What the engine tells of itself between decisions.

use admission_gateway_config::Action;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// How a backend is doing just now.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct BackendLoad {
    pub breaker_open: bool,
    /// When its breaker last closed again.
    pub recovered: Option<Timestamp>,
    pub in_flight: u64,
    pub waiting: u64,
    pub cache_bytes: u64,
    pub hedges_sent: u64,
    pub hedges_over_budget: u64,
}

/// How much of one share of the memory account is in use, in bytes.
#[allow(missing_docs)]
pub struct MemoryUsage {
    pub action: Action,
    pub share: &'static str,
    pub used: usize,
    pub limit: usize,
}
