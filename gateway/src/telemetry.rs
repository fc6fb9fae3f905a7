//! Metrics and traces.

pub(crate) mod metrics;

use http::{HeaderMap, StatusCode};

use crate::decision::{Call, Decision, Phase};
use crate::serve::Snapshots;
use crate::server::{Response, plain_text};

pub(crate) struct Telemetry;

impl Telemetry {
    pub(crate) fn start(_: Snapshots) -> anyhow::Result<Self> {
        Ok(Self)
    }
    pub(crate) fn trace(&self, _: &HeaderMap, _: Phase) -> Trace {
        Trace
    }
    pub(crate) fn observe(&self, _: &Decision) {}
    pub(crate) fn scrape(&self) -> Response {
        plain_text(StatusCode::NOT_FOUND, "not found")
    }
    pub(crate) async fn flush(&self) {}
}

/// The span of one review. The default traces nothing.
#[derive(Default)]
pub(crate) struct Trace;

impl Trace {
    pub(crate) fn call(&self, _backend: &str) -> CallSpan {
        CallSpan
    }
    pub(crate) fn finish(self, _: &Decision) {}
}

/// The span of one call.
pub(crate) struct CallSpan;

impl CallSpan {
    pub(crate) fn headers(&self) -> HeaderMap {
        HeaderMap::new()
    }
    pub(crate) fn finish(self, _: &Call) {}
}
