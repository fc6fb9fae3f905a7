//! The ways in which a replica can be out of date while its probes pass.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::{Admin, Config, Server, Tls};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::counters;
use crate::cluster::Cluster;
use crate::cluster::overrides::{self, OverrideStore};
use crate::cluster::registrar::Registered;

/// The kinds of file that are reloaded when they change. The credentials are the backends' TLS files.
pub(crate) const RELOADABLE: [&str; 5] = [
    "configuration",
    "teams",
    "certificate",
    "credentials",
    "token",
];

pub(crate) struct Health {
    cluster: Arc<Cluster>,
    overrides: Arc<OverrideStore>,
    pub(super) registration: watch::Receiver<Registered>,
    /// When the serving certificate expires, in seconds since the epoch.
    pub(super) certificate_expiry: watch::Receiver<Option<u64>>,
    /// The problems of what is on disk, for each of [`RELOADABLE`] that has any.
    pub(super) failing_reloads: Mutex<BTreeMap<&'static str, Vec<String>>>,
    started_with: (Server, Admin),
}

impl Health {
    pub(crate) fn new(
        config: &Config,
        cluster: Arc<Cluster>,
        overrides: Arc<OverrideStore>,
        registration: watch::Receiver<Registered>,
        certificate_expiry: watch::Receiver<Option<u64>>,
    ) -> Self {
        Self {
            cluster,
            overrides,
            registration,
            certificate_expiry,
            failing_reloads: Mutex::default(),
            started_with: read_at_start(config),
        }
    }

    /// Records an attempt to load one of [`RELOADABLE`] after it changed. Each problem names its place.
    pub(crate) fn reloaded(&self, what: &'static str, problems: Vec<String>) {
        counters::reloaded(what, problems.is_empty());
        let mut failing = self.failing_reloads.lock();
        match problems.is_empty() {
            true => failing.remove(what),
            false => failing.insert(what, problems),
        };
    }

    /// Whether a configuration has settings that only a restart would apply.
    pub(crate) fn needs_restart(&self, config: &Config) -> bool {
        read_at_start(config) != self.started_with
    }

    pub(super) fn overrides(&self) -> Arc<overrides::State> {
        self.overrides.state()
    }

    /// The time since the namespaces' labels were confirmed, or zero if no route needs them.
    pub(super) fn label_age(&self) -> Duration {
        let namespaces = self.cluster.namespaces();
        namespaces.map_or(Duration::ZERO, |namespaces| namespaces.age())
    }
}

fn read_at_start(config: &Config) -> (Server, Admin) {
    let mut server = config.server.clone();
    server.tls = Tls::default();
    (server, config.admin.clone())
}
