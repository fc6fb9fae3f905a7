//! Metrics, traces, logs, the status page, the dashboard and the alerts.

mod answers;
mod collector;
mod dashboard;
mod decisions;
mod freshness;
mod kubelet;
mod log;
mod metrics;
mod monitoring;
mod page;
mod questions;
mod secrets;
mod setup;
mod traces;
mod would_deny;
