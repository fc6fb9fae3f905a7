//! Process settings from the environment and the command line.

use std::path::PathBuf;

use figment::Figment;
use figment::providers::{Env, Serialized};
use serde::{Deserialize, Serialize};

use crate::{Address, Config, Span};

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

    pub(crate) fn apply(&self, config: &mut Config) {
        let server = &mut config.server;
        server.listen = self.listen.unwrap_or(server.listen);
        server.shutdown_delay = self.shutdown_delay.unwrap_or(server.shutdown_delay);
        config.admin.listen = self.admin_listen.unwrap_or(config.admin.listen);
        for (setting, wanted) in [
            (&mut server.tls.cert_file, &self.cert_file),
            (&mut server.tls.key_file, &self.key_file),
            (&mut server.tls.client_ca_file, &self.client_ca_file),
        ] {
            *setting = wanted.clone().or(setting.take());
        }
    }
}
