//! The layers of process settings: defaults, then the file, the environment and the flags.

use std::path::PathBuf;

use figment::Figment;
use figment::providers::{Env, Serialized};
use serde::{Deserialize, Serialize};

use crate::{AcceptedHazard, Address, Config, HazardName, Span};

/// Each field of [`Overrides`], and the key in the file that it replaces.
const KEYS: [(&str, &str); 6] = [
    ("listen", "server.listen"),
    ("admin_listen", "admin.listen"),
    ("cert_file", "server.tls.certFile"),
    ("key_file", "server.tls.keyFile"),
    ("client_ca_file", "server.tls.clientCaFile"),
    ("shutdown_delay", "server.shutdownDelay"),
];

/// Settings that win over the file's. Each is also `ADMISSION_GATEWAY_<NAME>`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Overrides {
    /// For `server.listen`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listen: Option<Address>,
    /// For `admin.listen`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admin_listen: Option<Address>,
    /// For `server.tls.certFile`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cert_file: Option<PathBuf>,
    /// For `server.tls.keyFile`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_file: Option<PathBuf>,
    /// For `server.tls.clientCaFile`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_ca_file: Option<PathBuf>,
    /// For `server.shutdownDelay`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shutdown_delay: Option<Span>,
    /// The files have served before, perhaps under a release that let more slips pass.
    #[serde(skip)]
    pub is_last_good: bool,
}

impl Overrides {
    /// Fills what the flags left out from the environment.
    ///
    /// Unknown variables are not an error: Kubernetes sets `ADMISSION_GATEWAY_PORT` and more in
    /// every Pod beside a Service of that name.
    pub fn with_environment(self) -> Result<Self, String> {
        Figment::from(Env::prefixed("ADMISSION_GATEWAY_"))
            .merge(Serialized::defaults(self))
            .extract()
            .map_err(|error| error.to_string())
    }

    /// Layers these settings over the file's, in which the defaults are already filled in.
    pub(crate) fn apply(&self, config: &mut Config) -> Result<(), String> {
        let overrides = Figment::from(Serialized::defaults(self));
        let mut layers = Figment::from(("server", &config.server)).merge(("admin", &config.admin));
        for (name, key) in KEYS {
            if let Ok(value) = overrides.find_value(name) {
                layers = layers.merge((key, value));
            }
        }
        config.server = layers.extract_inner("server").map_err(|e| e.to_string())?;
        config.admin = layers.extract_inner("admin").map_err(|e| e.to_string())?;
        let mut forgotten = config.registration.exempt.forgotten_defaults();
        if self.is_last_good && forgotten.next().is_some() {
            config.accepted_hazards.push(AcceptedHazard {
                name: HazardName::Lockout,
                route: None,
                backend: None,
                reason: "this is the last good configuration".into(),
            });
        }
        Ok(())
    }
}
