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

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use self::decision_log::DecisionLog;
use self::events::Events;
use self::health::Health;
use self::metrics::Metrics;
use self::status::{Shown, Status};
use self::totals::Totals;
use self::traces::Traces;
use crate::cluster::Cluster;
use crate::engine::decision::{Comparison, Decision};
use crate::engine::snapshot::Snapshots;

/// A comparison that is made within this time joins its decision's line in the log.
const SAME_LINE: Duration = Duration::from_millis(250);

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
            metrics: Metrics::start(totals.clone(), health.clone(), snapshots.clone())?,
            status: Status::start(totals, health.clone(), snapshots.clone()),
            events: Events::start(cluster.clone(), snapshots.clone()),
            decision_log: DecisionLog::start(snapshots.clone())?,
        })
    }

    /// Each observer counts in place, or hands a summary to a bounded queue of its own.
    pub(crate) fn publish(&self, decision: &Decision) -> Shown {
        logging::decision(decision);
        self.metrics.observe(decision);
        self.events.observe(decision);
        self.status.observe(decision)
    }

    pub(crate) fn record(&self, decision: &Decision) {
        self.decision_log.observe(decision, false);
    }

    /// Records a published decision, and returns it with its comparisons once they are made.
    /// Those that are slow get a line of their own, so that no shadow can cost a decision its record.
    pub(crate) async fn follow_shadows(
        &self,
        decision: &Decision,
        shown: &Shown,
        comparing: impl Future<Output = Vec<Comparison>>,
    ) -> Decision {
        let mut comparing = pin!(comparing);
        let (shadows, is_follow_up) = match timeout(SAME_LINE, &mut comparing).await {
            Ok(shadows) => (shadows, false),
            Err(_) => {
                self.record(decision);
                (comparing.await, true)
            }
        };
        let decision = Decision {
            shadows,
            ..decision.clone()
        };
        logging::shadows(&decision);
        self.metrics.observe_shadows(&decision);
        self.status.add_shadows(shown, &decision);
        self.decision_log.observe(&decision, is_follow_up);
        decision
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
