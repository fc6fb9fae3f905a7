//! Metrics, traces, logs, the status page, the dashboard and the alerts.

mod browser;
mod collector;
mod log;
mod metrics;
mod monitoring;
mod page;
mod scene;
mod secrets;
mod traces;
