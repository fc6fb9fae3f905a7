//! Everything that learns of decisions. None of it may make a request wait.

pub(crate) mod counters;
pub(crate) mod decision_log;
pub(crate) mod events;
pub(crate) mod health;
pub(crate) mod logging;
mod metrics;
mod otlp;
pub(crate) mod response;
pub(crate) mod status;
mod token_files;
mod totals;
pub(crate) mod traces;
mod verdict;

use std::sync::Arc;

use self::decision_log::DecisionLog;
use self::events::Events;
use self::health::Health;
use self::metrics::Metrics;
use self::status::Status;
use self::totals::Totals;
use self::traces::Traces;
use crate::cluster::Cluster;
use crate::engine::decision::Decision;
use crate::engine::snapshot::Snapshots;

pub(crate) struct Observers {
    pub(crate) metrics: Metrics,
    pub(crate) traces: Traces,
    pub(crate) status: Status,
    events: Events,
    decision_log: DecisionLog,
}

impl Observers {
    pub(crate) fn start(
        cluster: &Arc<Cluster>,
        snapshots: &Snapshots,
        health: &Arc<Health>,
    ) -> anyhow::Result<Self> {
        token_files::follow(snapshots.clone(), health.clone())?;
        let totals = Totals::start(snapshots.clone());
        Ok(Self {
            traces: Traces::start()?,
            metrics: Metrics::start(totals.clone(), health.clone())?,
            status: Status::start(totals, health.clone(), snapshots.clone()),
            events: Events::start(cluster.clone(), snapshots.clone()),
            decision_log: DecisionLog::start(snapshots.clone())?,
        })
    }

    /// Each observer counts in place, or hands a summary to a bounded queue of its own.
    pub(crate) fn publish(&self, decision: Decision) {
        logging::decision(&decision);
        self.metrics.observe(&decision);
        self.status.observe(&decision);
        self.events.observe(&decision);
        self.decision_log.observe(&decision);
    }

    /// Empties the queues before the process exits.
    pub(crate) async fn flush(&self) {
        tokio::join!(
            self.metrics.flush(),
            self.traces.flush(),
            self.events.flush(),
            self.decision_log.flush()
        );
    }
}
