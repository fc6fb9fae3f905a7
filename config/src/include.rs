//! The `include` section: more files, and the limits of the teams that write them.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{LabelSelector, Service};

/// More files. With a `name` they are a team's, and confined. The admin's may hold Kubernetes manifests.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(extend("required" = ["files"]))]
pub struct Include {
    /// The team. Its backends and routes are named `TEAM.NAME`.
    pub name: Option<String>,
    /// A path or a pattern such as `teams/shop/*.yaml`, relative to this file.
    pub files: String,
    /// A backend. The policies in these manifests then enforce nothing, and are its shadows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadow_of: Option<String>,
    /// The team's namespaces.
    pub namespaces: Vec<String>,
    /// The labels of the team's namespaces, instead of `namespaces`.
    pub namespace_selector: LabelSelector,
    /// What the team may do beyond validating its ordinary objects with its own Services.
    pub allow: Allow,
}

/// What a team may do beyond validating its ordinary objects with its own Services.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Allow {
    /// Have mutators. They run before the admin's.
    pub mutating: bool,
    /// See Secrets, tokens, `CONNECT`, RBAC and `userInfo.extra` in its namespaces.
    pub secrets: bool,
    /// Call these hosts too, each as `host` or `host:port`.
    pub hosts: Vec<String>,
}

/// The limits of the backends and routes that a team wrote.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub struct Team {
    pub name: String,
    /// Empty if the selector decides.
    pub namespaces: Vec<String>,
    pub namespace_selector: LabelSelector,
    pub allow: Allow,
    /// Why the team's files could not be loaded, if a stand-in has their place.
    pub unloaded: Option<String>,
}

/// The text of one file that an [`Include`] names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IncludedFile {
    /// What messages call it.
    pub file: String,
    /// Its content.
    pub text: String,
}

impl Include {
    /// Whether `files` takes this path, which is relative to the main file too. As in a shell,
    /// a wildcard takes no hidden file.
    pub fn matches(&self, path: &Path) -> bool {
        let options = glob::MatchOptions {
            case_sensitive: true,
            require_literal_separator: true,
            require_literal_leading_dot: true,
        };
        let pattern = glob::Pattern::new(self.files.trim_start_matches("./"));
        pattern.is_ok_and(|pattern| pattern.matches_path_with(path, options))
    }

    /// The limits of its team, unless the files are the admin's.
    pub fn team(&self) -> Option<Team> {
        Some(Team {
            name: self.name.clone()?,
            namespaces: self.namespaces.clone(),
            namespace_selector: self.namespace_selector.clone(),
            allow: self.allow.clone(),
            unloaded: None,
        })
    }
}

impl Team {
    /// The most that a team's files may hold together, and may be once their aliases are expanded.
    pub const MAX_BYTES: usize = 128 << 10;

    /// Whether the namespace can be the team's, as far as its name tells.
    pub fn may_own(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|own| own == namespace)
    }

    /// Whether `allow.hosts` lists the URL's host.
    pub fn is_allowed_host(&self, url: &url::Url) -> bool {
        let host = url.host_str().unwrap_or_default();
        let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        let mut hosts = self.allow.hosts.iter();
        hosts.any(|one| one.eq_ignore_ascii_case(host) || one.eq_ignore_ascii_case(&with_port))
    }

    /// The Service that the URL names, if that is all that entitles the team to call it.
    pub fn service_at(&self, url: &url::Url) -> Option<Service> {
        Service::in_url(url).filter(|_| !self.is_allowed_host(url))
    }
}

/// The team that a backend's or a route's name starts with.
pub(crate) fn team_in<'a>(name: &'a str, includes: &[Include]) -> Option<&'a str> {
    let (team, _) = name.split_once('.')?;
    let is_team = includes.iter().any(|one| one.name.as_deref() == Some(team));
    is_team.then_some(team)
}
