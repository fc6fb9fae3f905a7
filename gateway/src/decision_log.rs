//! The record of decisions, as JSON Lines.

pub(crate) mod secrets;

use crate::decision::Decision;
use crate::serve::Snapshots;

pub(crate) struct DecisionLog;

impl DecisionLog {
    pub(crate) fn start(_: Snapshots) -> anyhow::Result<Self> {
        Ok(Self)
    }
    pub(crate) fn observe(&self, _: &Decision) {}
    pub(crate) async fn flush(&self) {}
}
