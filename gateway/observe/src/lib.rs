//! Everything that learns of decisions. None of it may make a request wait.
//!
//! It is handed records and nothing else of a review. It depends on neither the engine nor the
//! backends' crate, so no observer can even name a type that holds a Secret's text.
//!
//! This crate is a part of admission-gateway. Its Rust interface changes without notice.

pub mod background;
pub mod counters;
pub mod decision_log;
mod findings;
pub mod logging;
mod metrics;
mod otlp;
mod recent;
pub mod response;
mod state;
pub mod status;
pub mod throttle;
mod totals;
pub mod traces;

use std::sync::Arc;

use admission_gateway_record::Record;
use jiff::Timestamp;

use self::decision_log::DecisionLog;
use self::metrics::Metrics;
pub use self::otlp::Exporters;
use self::recent::Recent;
use self::response::Response;
pub use self::state::{InForce, RELOADABLE, State};
use self::totals::Totals;
use self::traces::Traces;

/// All observers of one serving process.
#[allow(missing_docs)]
pub struct Observers {
    pub traces: Traces,
    pub decision_log: DecisionLog,
    metrics: Metrics,
    totals: Arc<Totals>,
    recent: Recent,
    started: Timestamp,
}

impl Observers {
    /// `state` is asked whenever someone reads the metrics or the page.
    pub fn start(
        in_force: InForce,
        exporters: Exporters,
        state: impl Fn() -> State + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        let decision_log = DecisionLog::start(in_force.config.decision_log.clone())?;
        let totals = Arc::new(Totals::new(in_force, Box::new(state)));
        Ok(Self {
            traces: Traces::start(exporters.spans, exporters.sampler),
            metrics: Metrics::start(totals.clone(), exporters.metrics)?,
            decision_log,
            totals,
            recent: Recent::default(),
            started: Timestamp::now(),
        })
    }

    /// This comes before the configuration decides its first review.
    pub fn reconfigure(&self, in_force: InForce) {
        self.decision_log
            .reconfigure(in_force.config.decision_log.clone());
        self.totals.reconfigure(in_force);
        self.metrics.prune();
    }

    /// Counts and remembers a decision. Returns the record as the page keeps it.
    pub fn publish(&self, record: &Arc<Record>) -> Arc<Record> {
        logging::decision(record);
        self.totals.count(record);
        self.metrics.time_review(record);
        self.recent.remember(record.to_keep())
    }

    /// Adds the comparisons that a `published` decision has gained.
    pub fn publish_shadows(&self, published: &Arc<Record>, record: &Arc<Record>) {
        logging::shadows(record);
        self.totals.count_shadows(record);
        self.metrics
            .time_calls(record.shadows.iter().map(|one| &one.call));
        self.recent.replace(published, record.to_keep());
    }

    /// The metrics in Prometheus' format.
    pub fn scrape(&self) -> Response {
        self.metrics.scrape()
    }

    /// Empties the queues before the process exits.
    pub async fn flush(&self) {
        tokio::join!(
            self.metrics.flush(),
            self.traces.flush(),
            self.decision_log.flush()
        );
    }
}
