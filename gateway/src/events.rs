//! Warnings as Events on the owner of an object.

use std::sync::Arc;

use admission_gateway_backends::Review;

use crate::cluster::Cluster;
use crate::decision::Decision;
use crate::serve::Snapshots;

pub(crate) struct Events;

impl Events {
    pub(crate) fn start(_: Arc<Cluster>, _: Snapshots) -> Self {
        Self
    }
    pub(crate) fn is_own_probe(&self, _: &Review) -> bool {
        false
    }
    pub(crate) fn observe(&self, _: &Decision) {}
    pub(crate) async fn flush(&self) {}
}
