//! The two listeners: admission over TLS, and the admin port.

pub(crate) mod admin;
mod admission;
mod body;
mod connection;
mod follow_up;
mod listener;
mod reply;
mod tls;

use std::sync::Arc;

use admission_gateway_config as config;
use arc_swap::ArcSwap;

pub(crate) use self::listener::{bind, serve_admission};
pub(crate) use self::tls::ServingTls;
use crate::cluster::Cluster;
use crate::cluster::events::Events;
use crate::cluster::overrides::OverrideStore;
use crate::engine::snapshot::Snapshot;
use crate::lifecycle::Lifecycle;
use crate::observe::Observers;
use crate::serve::health::Health;

/// What every connection shares.
pub(crate) struct Server {
    /// As they were at start-up.
    pub(crate) settings: config::Server,
    pub(crate) snapshot: ArcSwap<Snapshot>,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) overrides: Arc<OverrideStore>,
    pub(crate) observers: Observers,
    pub(crate) events: Events,
    pub(crate) health: Arc<Health>,
    pub(crate) tls: Arc<ServingTls>,
    pub(crate) lifecycle: Lifecycle,
}
