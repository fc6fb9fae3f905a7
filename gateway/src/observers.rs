//! Everything that learns of decisions. None of it may make a request wait.

use std::sync::Arc;

use crate::cluster::Cluster;
use crate::decision::Decision;
use crate::decision_log::DecisionLog;
use crate::events::Events;
use crate::logging;
use crate::snapshot::Snapshots;
use crate::status::Status;
use crate::telemetry::Telemetry;

pub(crate) struct Observers {
    pub(crate) telemetry: Telemetry,
    pub(crate) status: Status,
    pub(crate) events: Events,
    decision_log: DecisionLog,
}

impl Observers {
    pub(crate) fn start(cluster: &Arc<Cluster>, snapshots: &Snapshots) -> anyhow::Result<Self> {
        Ok(Self {
            telemetry: Telemetry::start(snapshots.clone())?,
            status: Status::start(snapshots.clone()),
            events: Events::start(cluster.clone(), snapshots.clone()),
            decision_log: DecisionLog::start(snapshots.clone())?,
        })
    }

    /// Each observer counts in place, or hands a summary to a bounded queue of its own.
    pub(crate) fn publish(&self, decision: Decision) {
        logging::decision(&decision);
        self.telemetry.observe(&decision);
        self.status.observe(&decision);
        self.events.observe(&decision);
        self.decision_log.observe(&decision);
    }

    /// Empties the queues before the process exits.
    pub(crate) async fn flush(&self) {
        tokio::join!(
            self.telemetry.flush(),
            self.events.flush(),
            self.decision_log.flush()
        );
    }
}
