//! Exporters to a collector, and the `OTEL_*` variables that their library leaves to its users or reads too strictly.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::tls;
use anyhow::{Context, anyhow, bail, ensure};
use opentelemetry_otlp::{
    MetricExporter, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use opentelemetry_sdk::trace::Sampler;
use rustls::{ClientConfig, RootCertStore};
use tonic::transport::{ClientTlsConfig, Identity};

use crate::observe::Exporters;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Stands for no limit, which the exporters have no way to express.
const A_YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

/// `TRACES` or `METRICS`, as in the variables' names.
struct Signal(&'static str);

enum Transport {
    Http(reqwest::blocking::Client),
    Grpc(Option<Box<ClientTlsConfig>>),
}

/// It blocks while the HTTP client starts.
pub(super) fn from_environment() -> anyhow::Result<Exporters> {
    let (builder, signal) = (SpanExporter::builder(), Signal("TRACES"));
    let spans = signal.transport()?.map(|transport| match transport {
        Transport::Http(client) => signal.http(builder.with_http(), client).build(),
        Transport::Grpc(tls) => signal.grpc(builder.with_tonic(), tls).build(),
    });
    let spans = spans.transpose().context("can't export traces over OTLP")?;
    spans
        .iter()
        .for_each(|_| tracing::info!("exporting traces over OTLP"));
    let (builder, signal) = (MetricExporter::builder(), Signal("METRICS"));
    let metrics = signal.transport()?.map(|transport| match transport {
        Transport::Http(client) => signal.http(builder.with_http(), client).build(),
        Transport::Grpc(tls) => signal.grpc(builder.with_tonic(), tls).build(),
    });
    let metrics = metrics
        .transpose()
        .context("can't export metrics over OTLP")?;
    metrics
        .iter()
        .for_each(|_| tracing::info!("exporting metrics over OTLP"));
    Ok(Exporters {
        spans,
        sampler: sampler(),
        metrics,
    })
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The SDK knows these names only in lower case. Any other is left for it to complain of.
fn sampler() -> Option<Sampler> {
    let name = variable("OTEL_TRACES_SAMPLER")?.to_ascii_lowercase();
    let ratio = variable("OTEL_TRACES_SAMPLER_ARG").and_then(|ratio| ratio.parse().ok());
    let root_name = name.strip_prefix("parentbased_");
    let root = match root_name.unwrap_or(&name) {
        "always_on" => Sampler::AlwaysOn,
        "always_off" => Sampler::AlwaysOff,
        "traceidratio" => Sampler::TraceIdRatioBased(ratio.unwrap_or(1.0)),
        _ => return None,
    };
    Some(match root_name {
        Some(_) => Sampler::ParentBased(Box::new(root)),
        None => root,
    })
}

impl Signal {
    /// `None` unless an endpoint is set and the signal is not switched off.
    fn transport(&self) -> anyhow::Result<Option<Transport>> {
        let disabled =
            variable("OTEL_SDK_DISABLED").is_some_and(|v| v.eq_ignore_ascii_case("true"));
        let unwanted = variable(&format!("OTEL_{}_EXPORTER", self.0)).is_some_and(|list| {
            !list
                .split(',')
                .any(|name| name.trim().eq_ignore_ascii_case("otlp"))
        });
        let Some((name, endpoint)) = self.setting("ENDPOINT").filter(|_| !disabled && !unwanted)
        else {
            return Ok(None);
        };
        let grpc = match self.setting("PROTOCOL") {
            Some((_, protocol)) if protocol.eq_ignore_ascii_case("grpc") => true,
            Some((name, protocol)) if !protocol.eq_ignore_ascii_case("http/protobuf") => {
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

    fn http<B>(&self, builder: B, client: reqwest::blocking::Client) -> B
    where
        B: WithExportConfig + WithHttpConfig,
    {
        builder
            .with_timeout(self.timeout())
            .with_http_client(client)
    }

    fn grpc<B>(&self, builder: B, tls: Option<Box<ClientTlsConfig>>) -> B
    where
        B: WithExportConfig + WithTonicConfig,
    {
        let builder = builder.with_timeout(self.timeout());
        match tls {
            Some(tls) => builder.with_tls_config(*tls),
            None => builder,
        }
    }

    fn timeout(&self) -> Duration {
        match self.setting("TIMEOUT").and_then(|(_, v)| v.parse().ok()) {
            None => DEFAULT_TIMEOUT,
            Some(0) => A_YEAR,
            Some(milliseconds) => Duration::from_millis(milliseconds),
        }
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
        Ok(reqwest::blocking::Client::builder()
            .tls_backend_preconfigured(config)
            .timeout(self.timeout())
            .build()?)
    }
}
