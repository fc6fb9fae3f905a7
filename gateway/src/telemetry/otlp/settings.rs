//! The `OTEL_*` variables that the exporter library leaves to its users: whether to export, and TLS.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::tls;
use anyhow::{Context, anyhow, bail, ensure};
use rustls::{ClientConfig, RootCertStore};
use tonic::transport::{ClientTlsConfig, Identity};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// `TRACES` or `METRICS`, as in the variables' names.
pub(super) struct Signal(pub(super) &'static str);

pub(super) enum Transport {
    Http(reqwest::blocking::Client),
    Grpc(Option<Box<ClientTlsConfig>>),
}

/// An empty variable counts as unset.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Signal {
    /// `None` unless an endpoint is set and the signal is not switched off.
    pub(super) fn transport(&self) -> anyhow::Result<Option<Transport>> {
        let disabled =
            variable("OTEL_SDK_DISABLED").is_some_and(|v| v.eq_ignore_ascii_case("true"));
        let unwanted = variable(&format!("OTEL_{}_EXPORTER", self.0))
            .is_some_and(|list| !list.split(',').any(|name| name.trim() == "otlp"));
        let Some((name, endpoint)) = self.setting("ENDPOINT").filter(|_| !disabled && !unwanted)
        else {
            return Ok(None);
        };
        let grpc = match self.setting("PROTOCOL") {
            Some((_, protocol)) if protocol == "grpc" => true,
            Some((name, protocol)) if protocol != "http/protobuf" => {
                bail!("{name} is {protocol:?}; use grpc or http/protobuf")
            }
            _ => false,
        };
        let secure = match endpoint.split_once("://") {
            Some(("https", _)) => true,
            Some(("http", _)) => false,
            None if grpc => {
                !(self.setting("INSECURE")).is_some_and(|(_, v)| v.eq_ignore_ascii_case("true"))
            }
            _ => bail!("{name} must start with http:// or https://"),
        };
        Ok(Some(match (grpc, secure) {
            (true, true) => Transport::Grpc(Some(Box::new(self.grpc_tls()?))),
            (true, false) => Transport::Grpc(None),
            (false, _) => Transport::Http(self.http_client()?),
        }))
    }

    /// The signal's own variable, or else the shared one: its name and value.
    fn setting(&self, key: &str) -> Option<(String, String)> {
        [format!("{}_{key}", self.0), key.to_owned()]
            .into_iter()
            .map(|key| format!("OTEL_EXPORTER_OTLP_{key}"))
            .find_map(|name| variable(&name).map(|value| (name, value)))
    }

    /// The content of the file that a variable names, once `parse` has accepted it.
    fn pem<T>(
        &self,
        key: &str,
        parse: fn(&[u8]) -> Result<T, String>,
    ) -> anyhow::Result<Option<Vec<u8>>> {
        let Some((name, path)) = self.setting(key) else {
            return Ok(None);
        };
        let pem = tls::read(Path::new(&path)).map_err(|cause| anyhow!("{name}: {cause}"))?;
        parse(&pem).map_err(|cause| anyhow!("{name}: {path} {cause}"))?;
        Ok(Some(pem))
    }

    fn roots(&self) -> anyhow::Result<Arc<RootCertStore>> {
        match self.pem("CERTIFICATE", tls::roots)? {
            Some(pem) => tls::roots(&pem).map_err(anyhow::Error::msg),
            None => Ok(tls::system_roots()),
        }
    }

    /// The client's certificates and key, in PEM.
    fn identity(&self) -> anyhow::Result<Option<(Vec<u8>, Vec<u8>)>> {
        let chain = self.pem("CLIENT_CERTIFICATE", tls::certificates)?;
        let key = self.pem("CLIENT_KEY", tls::private_key)?;
        ensure!(
            chain.is_some() == key.is_some(),
            "set both OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY, or neither"
        );
        Ok(chain.zip(key))
    }

    fn grpc_tls(&self) -> anyhow::Result<ClientTlsConfig> {
        let config = ClientTlsConfig::new().trust_anchors(self.roots()?.roots.clone());
        Ok(match self.identity()? {
            Some((chain, key)) => config.identity(Identity::from_pem(chain, key)),
            None => config,
        })
    }

    fn http_client(&self) -> anyhow::Result<reqwest::blocking::Client> {
        let builder = ClientConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(self.roots()?);
        let config = match self.identity()? {
            Some((chain, key)) => builder
                .with_client_auth_cert(
                    tls::certificates(&chain).map_err(anyhow::Error::msg)?,
                    tls::private_key(&key).map_err(anyhow::Error::msg)?,
                )
                .context("OTEL_EXPORTER_OTLP_CLIENT_KEY")?,
            None => builder.with_no_client_auth(),
        };
        let milliseconds = self.setting("TIMEOUT").and_then(|(_, v)| v.parse().ok());
        Ok(reqwest::blocking::Client::builder()
            .tls_backend_preconfigured(config)
            .timeout(milliseconds.map_or(DEFAULT_TIMEOUT, Duration::from_millis))
            .build()?)
    }
}
