//! The stages of a serving process, each entered once and in this order.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone, Default)]
pub(crate) struct Lifecycle {
    /// It has a certificate and the namespaces' labels.
    pub(crate) ready: Milestone,
    /// Readiness fails, and every reply closes its connection.
    pub(crate) draining: Milestone,
    /// No more requests are taken.
    pub(crate) stopping: Milestone,
    /// `Audit` calls are no longer waited for.
    pub(crate) giving_up: Milestone,
    /// What must finish before it exits.
    pub(crate) work: TaskTracker,
}

#[derive(Clone, Default)]
pub(crate) struct Milestone(CancellationToken);

impl Milestone {
    pub(crate) fn enter(&self) {
        self.0.cancel();
    }

    pub(crate) fn is_entered(&self) -> bool {
        self.0.is_cancelled()
    }

    pub(crate) async fn entered(&self) {
        self.0.cancelled().await;
    }
}
