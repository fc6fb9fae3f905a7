//! Gathers how this replica is doing, for the observers.

use std::collections::BTreeMap;
use std::sync::Arc;

use admission_gateway_config::{Admin, Config, Server, Tls};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::cluster::Cluster;
use crate::cluster::overrides::OverrideStore;
use crate::cluster::registrar::Registered;
use crate::engine::snapshot::{Snapshot, Snapshots};
use crate::observe::{InForce, State, counters};

pub(crate) struct Health {
    pub(super) snapshots: Snapshots,
    pub(super) cluster: Arc<Cluster>,
    pub(super) overrides: Arc<OverrideStore>,
    pub(super) registration: watch::Receiver<Registered>,
    /// When the serving certificate expires, in seconds since the epoch.
    pub(super) certificate_expiry: watch::Receiver<Option<u64>>,
    pub(super) reload_problems: Mutex<BTreeMap<String, Vec<String>>>,
    pub(super) started_with: (Server, Admin),
}

impl Health {
    /// Records an attempt to load a kind of file after it changed. Each problem names its place.
    pub(super) fn reloaded(&self, what: &'static str, problems: Vec<String>) {
        counters::reloaded(what, problems.is_empty());
        let mut failing = self.reload_problems.lock();
        match problems.is_empty() {
            true => failing.remove(what),
            false => failing.insert(what.into(), problems),
        };
    }

    /// Whether a configuration has settings that only a restart would apply.
    pub(super) fn needs_restart(&self, config: &Config) -> bool {
        read_at_start(config) != self.started_with
    }

    pub(super) fn state(&self) -> State {
        let (snapshot, overrides) = (self.snapshots.borrow().clone(), self.overrides.state());
        let expiry = *self.certificate_expiry.borrow();
        State {
            backends: snapshot
                .callers
                .iter()
                .map(|one| (one.name.clone(), one.load()))
                .collect(),
            memory: snapshot.memory.usage().collect(),
            reload_problems: self.reload_problems.lock().clone(),
            needs_restart: self.needs_restart(&snapshot.config),
            registration: match &*self.registration.borrow() {
                Registered::Unmanaged => None,
                Registered::Current => Some(Ok(())),
                Registered::Stale(cause) => Some(Err(cause.clone())),
            },
            certificate_expires: expiry
                .map(|seconds| Timestamp::from_second(seconds as i64).unwrap_or(Timestamp::MAX)),
            overrides: overrides.in_force().cloned().collect(),
            override_problems: overrides.is_managed().then(|| overrides.problems.clone()),
            moved_webhook_problems: self.cluster.followed.problems(&snapshot.config),
            label_age: self
                .cluster
                .namespaces()
                .map(|namespaces| namespaces.age())
                .unwrap_or_default(),
        }
    }
}

pub(super) fn in_force(snapshot: &Snapshot) -> InForce {
    InForce {
        config: snapshot.config.clone(),
        hash: snapshot.hash.clone(),
        exceptions: snapshot.exceptions.clone(),
    }
}

pub(super) fn read_at_start(config: &Config) -> (Server, Admin) {
    let mut server = config.server.clone();
    server.tls = Tls::default();
    (server, config.admin.clone())
}
