//! The two listeners: admission over TLS, and the admin port.

pub(crate) mod admin;
mod admission;
mod body;
mod budget;
mod connection;
mod listener;
mod reply;
mod tls;

use std::sync::Arc;

use admission_gateway_config as config;
use arc_swap::ArcSwap;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::budget::Budget;
pub(crate) use self::listener::{bind, serve_admission};
pub(crate) use self::tls::ServingTls;
use crate::cluster::Cluster;
use crate::observers::Observers;
use crate::snapshot::Snapshot;

/// What every connection shares.
pub(crate) struct Server {
    /// As they were at start-up.
    pub(crate) settings: config::Server,
    pub(crate) snapshot: ArcSwap<Snapshot>,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) observers: Observers,
    pub(crate) tls: Arc<ServingTls>,
    pub(crate) life: Life,
    budget: Budget,
}

/// The stages of the process, each entered once and in this order.
#[derive(Clone, Default)]
pub(crate) struct Life {
    /// It has a certificate and the namespaces' labels.
    pub(crate) ready: CancellationToken,
    /// Readiness fails, and every reply closes its connection.
    pub(crate) draining: CancellationToken,
    /// No more requests are taken.
    pub(crate) stopping: CancellationToken,
    /// What must finish before it exits.
    pub(crate) work: TaskTracker,
}

impl Server {
    pub(crate) fn new(
        snapshot: Arc<Snapshot>,
        cluster: Arc<Cluster>,
        observers: Observers,
        tls: Arc<ServingTls>,
    ) -> Self {
        let settings = snapshot.config.server.clone();
        Self {
            budget: Budget::new(settings.limits.max_bytes_in_flight.0),
            settings,
            snapshot: ArcSwap::new(snapshot),
            cluster,
            observers,
            tls,
            life: Life::default(),
        }
    }
}
