//! What the observers are told of the gateway beside its decisions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::Config;
use admission_gateway_record::{BackendId, BackendLoad, Exceptions, MemoryUsage, Override};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The kinds of file that are reloaded when they change. The credentials are the backends' TLS files.
pub const RELOADABLE: [&str; 5] = [
    "configuration",
    "teams",
    "certificate",
    "credentials",
    "token",
];

/// The configuration in force.
#[allow(missing_docs)]
pub struct InForce {
    pub config: Arc<Config>,
    pub hash: Arc<str>,
    pub exceptions: Arc<Exceptions>,
}

/// How a replica is doing just now, and the ways in which it can be out of date while its probes pass.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct State {
    pub backends: BTreeMap<BackendId, BackendLoad>,
    #[serde(skip)]
    pub memory: Vec<MemoryUsage>,
    /// The problems of what is on disk, for each of [`RELOADABLE`] that has any.
    pub reload_problems: BTreeMap<String, Vec<String>>,
    /// Whether the configuration has settings that only a restart would apply.
    pub needs_restart: bool,
    /// With `registration.manage`, whether the registration is current, or why not.
    pub registration: Option<Result<(), String>>,
    pub certificate_expires: Option<Timestamp>,
    /// Those in force.
    pub overrides: Vec<Override>,
    /// With `registration.manage`, why the overrides can't be read or some are ignored.
    pub override_problems: Option<Vec<String>>,
    /// With `caBundleFrom`, what can't be read, and which routes are behind their parked webhooks.
    #[serde(default)]
    pub moved_webhook_problems: Option<Vec<String>>,
    /// The time since the namespaces' labels were confirmed, or zero if no route needs them.
    #[serde(skip)]
    pub label_age: Duration,
}
