//! The top level of the file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Admin, Backend, ByteSize, Events, Registration, Route, Server};

/// The configuration of admission-gateway.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Config {
    /// The listener that the API server calls.
    #[serde(default)]
    pub server: Server,
    /// The listener for probes, metrics and the status page.
    #[serde(default)]
    pub admin: Admin,
    /// The policies. Mutators run, and denials are listed, in this order.
    pub backends: Vec<Backend>,
    /// Which requests go to which backends. Every matching route counts.
    pub routes: Vec<Route>,
    /// Warnings as Events on the Kustomization, HelmRelease or Application that owns the object.
    #[serde(default)]
    pub events: Events,
    /// The webhook configuration that sends requests here.
    #[serde(default)]
    pub registration: Registration,
    /// A record of every decision, as JSON Lines.
    #[serde(default)]
    pub decision_log: DecisionLog,
}

/// A record of every decision, as JSON Lines.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct DecisionLog {
    /// The file to append to, or `-` for standard output. Without it nothing is recorded.
    pub path: Option<PathBuf>,
    /// Record each request too, which `replay` needs. Secret values are redacted.
    pub requests: bool,
    /// At this size the file is renamed to `<path>.1`, replacing the one before.
    pub max_bytes: ByteSize,
}

impl Default for DecisionLog {
    fn default() -> Self {
        Self {
            path: None,
            requests: false,
            max_bytes: ByteSize::mebibytes(100),
        }
    }
}

impl Config {
    /// The JSON Schema of the file.
    pub fn schema() -> serde_json::Value {
        schemars::schema_for!(Self).to_value()
    }

    /// Where each backend stands in `backends`, by name.
    pub fn backend_positions(&self) -> HashMap<&str, usize> {
        let names = self.backends.iter().map(|backend| backend.name.as_str());
        names.zip(0..).collect()
    }

    /// Whether some route needs the labels of namespaces.
    pub fn selects_namespaces(&self) -> bool {
        let mut matchers = self.routes.iter().map(|route| &route.matcher);
        matchers.any(|matcher| !matcher.namespace_selector.is_empty())
    }

    /// Whether serving needs a connection to the cluster.
    pub fn needs_cluster(&self) -> bool {
        self.selects_namespaces() || self.events.enabled || self.registration.manage
    }

    pub(crate) fn resolve_paths(&mut self, directory: &Path) {
        let connections = self.backends.iter_mut().flat_map(|backend| {
            [
                &mut backend.http,
                &mut backend.grpc,
                &mut backend.image_policy,
            ]
        });
        let tls = &mut self.server.tls;
        let paths = connections
            .flatten()
            .flat_map(|connection| {
                [
                    &mut connection.ca_file,
                    &mut connection.cert_file,
                    &mut connection.key_file,
                    &mut connection.token_file,
                ]
            })
            .chain([
                &mut tls.cert_file,
                &mut tls.key_file,
                &mut tls.client_ca_file,
                &mut self.registration.ca_file,
                &mut self.decision_log.path,
            ]);
        for path in paths.flatten().filter(|path| **path != Path::new("-")) {
            *path = directory.join(&path);
        }
    }
}
