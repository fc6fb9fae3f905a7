//! The top level of the file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    AcceptedHazard, Admin, Backend, ByteSize, Cel, Events, Exception, Include, Match,
    NamespaceNeed, PodTemplate, Registration, Route, Server,
};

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
    /// More files with backends and routes: the admin's own, or those of confined teams.
    #[serde(default)]
    pub include: Vec<Include>,
    /// Custom resources that `workloads` judges, beyond the built-in kinds.
    #[serde(default)]
    pub pod_templates: Vec<PodTemplate>,
    /// Objects for which a backend's verdict is not enforced.
    #[serde(default)]
    pub exceptions: Vec<Exception>,
    /// Warnings as Events on the Kustomization, HelmRelease or Application that owns the object.
    #[serde(default)]
    pub events: Events,
    /// The webhook configuration that sends requests here.
    #[serde(default)]
    pub registration: Registration,
    /// A record of every decision, as JSON Lines.
    #[serde(default)]
    pub decision_log: DecisionLog,
    /// The hazards that `check` is to let pass.
    #[serde(default)]
    pub accepted_hazards: Vec<AcceptedHazard>,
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

    /// The clauses of every route, and of the shadows that have their own.
    pub fn matchers(&self) -> impl Iterator<Item = &Match> {
        let of_shadows = self.backends.iter().flat_map(|one| &one.matcher);
        self.routes
            .iter()
            .map(|route| &route.matcher)
            .chain(of_shadows)
    }

    /// The most that some expression reads of `namespaceObject`.
    pub fn namespace_object_need(&self) -> NamespaceNeed {
        let policies = self.backends.iter().flat_map(|one| &one.cel);
        policies.map(Cel::namespace_need).max().unwrap_or_default()
    }

    /// Whether some selector or expression needs to know of namespaces.
    pub fn reads_namespaces(&self) -> bool {
        self.matchers()
            .any(|matcher| !matcher.namespace_selector.is_empty())
            || self.namespace_object_need() > NamespaceNeed::Nothing
    }

    /// Whether the admin's own settings need that. A team's files can't make the gateway depend on it.
    pub fn depends_on_namespaces(&self) -> bool {
        let admins = self.routes.iter().filter(|route| route.team.is_none());
        let of_teams = self.include.iter().map(|one| &one.namespace_selector);
        let mut selectors = admins
            .map(|route| &route.matcher.namespace_selector)
            .chain(of_teams);
        let admins = self.backends.iter().filter(|one| one.team.is_none());
        let mut policies = admins.flat_map(|one| &one.cel);
        selectors.any(|selector| !selector.is_empty())
            || policies.any(|cel| cel.namespace_need() > NamespaceNeed::Nothing)
    }

    /// Whether a route or an exception depends on what a stored workload is.
    pub fn reads_workloads(&self) -> bool {
        self.routes.iter().any(Route::tolerates_pods)
            || self.exceptions.iter().any(|one| one.workloads.is_some())
    }

    /// Whether a team's mutator could pass a new violation off as one that the admin tolerates.
    /// The admin's routes then judge templates without such mutators, and at every level of a workload.
    pub fn distrusts_mutators(&self) -> bool {
        self.include.iter().any(|one| one.allow.mutating)
            && (self.routes.iter()).any(|route| route.team.is_none() && route.tolerates_pods())
    }

    /// What each `caBundleFrom` names.
    pub fn ca_sources(&self) -> impl Iterator<Item = &str> {
        (self.backends.iter()).filter_map(|one| one.connection()?.1.ca_bundle_from.as_deref())
    }

    /// Whether serving needs a connection to the cluster.
    pub fn needs_cluster(&self) -> bool {
        self.depends_on_namespaces()
            || self.events.enabled
            || self.registration.manage
            || self.ca_sources().next().is_some()
    }

    pub(crate) fn resolve_paths(&mut self, directory: &Path) {
        for backend in &mut self.backends {
            backend.resolve_paths(directory);
        }
        let tls = &mut self.server.tls;
        let paths = [
            &mut tls.cert_file,
            &mut tls.key_file,
            &mut tls.client_ca_file,
            &mut self.registration.ca_file,
            &mut self.decision_log.path,
        ];
        resolve(paths, directory);
    }
}

/// Reads a key without a value as present, where serde would read it as absent. An empty `cache:`
/// turns the cache on, and an exception's key that has lost its value must not widen the exception.
pub(crate) fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    source: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(source).map(Some)
}

pub(crate) fn resolve<'a>(
    paths: impl IntoIterator<Item = &'a mut Option<PathBuf>>,
    directory: &Path,
) {
    let paths = paths.into_iter().flatten();
    for path in paths.filter(|path| **path != Path::new("-")) {
        *path = directory.join(&path);
    }
}
