//! The `registration` section.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::written_as_text;
use crate::validate::is_dns_label;

/// The webhook configuration that sends requests here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Registration {
    /// Apply the registration once ready, and again on reload.
    pub manage: bool,
    /// The Service in front of the gateway.
    pub service: Option<Service>,
    /// The gateway's https URL, instead of `service`.
    pub url: Option<String>,
    /// The name of both webhook configurations. Mutating ones run in the order of their names.
    pub name: String,
    /// The CA of the serving certificate, for the `caBundle`.
    pub ca_file: Option<PathBuf>,
    /// What the API server never sends here, so that an outage can't lock the cluster.
    pub exempt: Exempt,
}

impl Default for Registration {
    fn default() -> Self {
        Self {
            manage: false,
            service: None,
            url: None,
            name: "admission-gateway".into(),
            ca_file: None,
            exempt: Exempt::default(),
        }
    }
}

impl Registration {
    /// The exempt namespaces, the gateway's own included.
    pub fn exempt_namespaces(&self) -> Vec<String> {
        let mut namespaces = self.exempt.namespaces.clone();
        let own = self.service.iter().map(|service| &service.namespace);
        namespaces.extend(own.filter(|_| self.exempt.own_namespace).cloned());
        namespaces.sort();
        namespaces.dedup();
        namespaces
    }
}

/// What the API server never sends here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Exempt {
    /// Namespaces, by name.
    pub namespaces: Vec<String>,
    /// Also the namespace of `registration.service`.
    pub own_namespace: bool,
    /// Resources, as `resource.group`, or just `resource` in the core group.
    pub resources: Vec<String>,
}

impl Default for Exempt {
    fn default() -> Self {
        Self {
            namespaces: ["kube-system", "kube-node-lease"].map(String::from).into(),
            own_namespace: true,
            resources: [
                "leases.coordination.k8s.io",
                "events",
                "events.events.k8s.io",
                "tokenreviews.authentication.k8s.io",
                "selfsubjectreviews.authentication.k8s.io",
                "subjectaccessreviews.authorization.k8s.io",
                "selfsubjectaccessreviews.authorization.k8s.io",
                "localsubjectaccessreviews.authorization.k8s.io",
                "selfsubjectrulesreviews.authorization.k8s.io",
            ]
            .map(String::from)
            .into(),
        }
    }
}

impl Exempt {
    /// Each exempt resource as its group and its name.
    pub fn group_resources(&self) -> impl Iterator<Item = (&str, &str)> {
        self.resources.iter().map(|written| {
            let (resource, group) = written.split_once('.').unwrap_or((written, ""));
            (group, resource)
        })
    }
}

/// A Service, written `namespace/name` or `namespace/name:port`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Service {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its port, 443 unless given.
    pub port: u16,
}

impl FromStr for Service {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (path, port) = text.split_once(':').unwrap_or((text, "443"));
        match (path.split_once('/'), port.parse()) {
            (Some((namespace, name)), Ok(port @ 1..))
                if is_dns_label(namespace) && is_dns_label(name) =>
            {
                Ok(Self {
                    namespace: namespace.into(),
                    name: name.into(),
                    port,
                })
            }
            _ => Err(format!(
                "{text:?} is not namespace/name or namespace/name:port"
            )),
        }
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}:{}", self.namespace, self.name, self.port)
    }
}

written_as_text!(Service, {
    "description": "A Service, as namespace/name or namespace/name:port.",
    "type": "string",
});
