//! The `registration` section.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::written_as_text;
use crate::validate::is_dns_label;
use crate::{Fault, Span};

/// The webhook configuration that sends requests here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Registration {
    /// Apply the registration once ready, and again on reload. Replicas agree through a Lease
    /// called `name`, in the namespace of `service`, or else in their own.
    pub manage: bool,
    /// The Service in front of the gateway.
    pub service: Option<Service>,
    /// The gateway's https URL, instead of `service`.
    pub url: Option<String>,
    /// The name of both webhook configurations. Mutating ones run in the order of their names.
    pub name: String,
    /// The CA of `server.tls.certFile`, for the `caBundle`. With certificate files but without
    /// this, `manage` leaves the `caBundle` to an injector.
    pub ca_file: Option<PathBuf>,
    /// The certificate that `manage` makes when there are no certificate files.
    pub certificate: Certificate,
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
            certificate: Certificate::default(),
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

    /// The name of the Secret that holds the shared certificate.
    pub fn secret_name(&self) -> String {
        let named = self.certificate.secret_name.clone();
        named.unwrap_or_else(|| format!("{}-certificate", self.name))
    }
}

/// The CA and the serving certificate that replicas share. Each is replaced halfway through its life.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Certificate {
    /// The Secret that holds them, beside the Lease. By default `<registration.name>-certificate`.
    pub secret_name: Option<String>,
    /// How long a serving certificate is valid.
    pub lifetime: Span,
    /// How long a CA is valid.
    pub ca_lifetime: Span,
}

impl Default for Certificate {
    fn default() -> Self {
        const DAY: u64 = 24 * 3600;
        Self {
            secret_name: None,
            lifetime: Span::seconds(90 * DAY),
            ca_lifetime: Span::seconds(5 * 365 * DAY),
        }
    }
}

/// What the API server never sends here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Exempt {
    /// Namespaces, by name. A list replaces the default one, so repeat that in it.
    pub namespaces: Vec<String>,
    /// Also the namespace of `registration.service`.
    pub own_namespace: bool,
    /// Resources, as `resource.group`, or just `resource` in the core group. Repeat the defaults here too.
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
    /// A fault for each list that looks meant as an addition to the defaults, which it replaces.
    /// One that only keeps some of them is deliberate, as long as `kube-system` is among those.
    pub fn forgotten_defaults(&self) -> impl Iterator<Item = Fault> {
        let defaults = Self::default();
        let lists = [
            ("namespaces", &self.namespaces, defaults.namespaces),
            ("resources", &self.resources, defaults.resources),
        ];
        lists.into_iter().filter_map(|(key, list, defaults)| {
            let adds = list.iter().any(|name| !defaults.contains(name));
            let missing: Vec<_> = defaults
                .into_iter()
                .filter(|name| !list.contains(name))
                .collect();
            let is_deliberate =
                list.is_empty() || !adds && !missing.iter().any(|name| name == "kube-system");
            let message = format!(
                "this list replaces the default one, so an outage could now block {}; \
                 add what is missing, or accept the hazard `Lockout`",
                missing.join(", ")
            );
            (!missing.is_empty() && !is_deliberate)
                .then(|| Fault::new(format!("registration.exempt.{key}"), message))
        })
    }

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

impl Service {
    /// The Service that a host such as `name.namespace.svc` stands for.
    pub fn in_url(url: &url::Url) -> Option<Self> {
        let host = url.domain()?.trim_end_matches('.');
        let host = host.strip_suffix(".cluster.local").unwrap_or(host);
        let (name, namespace) = host.strip_suffix(".svc")?.split_once('.')?;
        let port = url.port_or_known_default()?;
        format!("{namespace}/{name}:{port}").parse().ok()
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_name_of_a_service_stands_for_one() {
        for (url, service) in [
            ("https://policy.shop.svc/check", Some("shop/policy:443")),
            (
                "http://policy.shop.svc.cluster.local.",
                Some("shop/policy:80"),
            ),
            ("https://Policy.shop.SVC:8443", Some("shop/policy:8443")),
            ("https://policy.shop.svc.example.com", None),
            ("https://pod.policy.shop.svc", None),
            ("https://shop.svc", None),
            ("https://127.0.0.1", None),
        ] {
            let found = Service::in_url(&url.parse().unwrap()).map(|found| found.to_string());
            assert_eq!(found.as_deref(), service, "{url}");
        }
    }
}
