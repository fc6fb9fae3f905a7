//! The serving certificate and the callers' CA, either of which can be replaced while serving.

use std::sync::Arc;

use admission_gateway_backends::tls;
use admission_gateway_config::Tls;
use anyhow::{Context, anyhow};
use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

#[derive(Default)]
pub(crate) struct ServingTls {
    parts: Mutex<Parts>,
    config: ArcSwapOption<ServerConfig>,
    expiry: watch::Sender<Option<u64>>,
}

#[derive(Default)]
struct Parts {
    identity: Option<Arc<CertifiedKey>>,
    callers: Option<Arc<dyn ClientCertVerifier>>,
}

impl ServingTls {
    /// Takes the files that the settings name. On an error everything stays as it was.
    pub(crate) fn load(&self, settings: &Tls) -> anyhow::Result<()> {
        let read = |path| tls::read(path).map_err(anyhow::Error::msg);
        let callers = settings.client_ca_file.as_deref().map(|path| {
            tls::callers(&read(path)?).map_err(|why| anyhow!("{} {why}", path.display()))
        });
        let files = settings
            .cert_file
            .as_deref()
            .zip(settings.key_file.as_deref());
        let identity = files.map(|(chain, key)| {
            identity(&read(chain)?, &read(key)?)
                .with_context(|| format!("can't serve {} with {}", chain.display(), key.display()))
        });
        let (callers, identity) = (callers.transpose()?, identity.transpose()?);
        let mut parts = self.parts.lock();
        parts.callers = callers;
        parts.identity = identity.or(parts.identity.take());
        self.publish(&parts)
    }

    /// Serves this certificate from the next handshake on. On an error the last one stays.
    pub(crate) fn install(&self, chain_pem: &[u8], key_pem: &[u8]) -> anyhow::Result<()> {
        let identity = identity(chain_pem, key_pem)?;
        let mut parts = self.parts.lock();
        parts.identity = Some(identity);
        self.publish(&parts)
    }

    /// Returns once there is a certificate.
    pub(crate) async fn installed(&self) {
        self.expiry().wait_for(Option::is_some).await.ok();
    }

    /// When the certificate expires, in seconds since the epoch.
    pub(crate) fn expiry(&self) -> watch::Receiver<Option<u64>> {
        self.expiry.subscribe()
    }

    pub(super) fn acceptor(&self) -> Option<TlsAcceptor> {
        self.config.load_full().map(TlsAcceptor::from)
    }

    fn publish(&self, parts: &Parts) -> anyhow::Result<()> {
        let Some(identity) = parts.identity.clone() else {
            return Ok(());
        };
        let (_, leaf) = x509_parser::parse_x509_certificate(identity.end_entity_cert()?)?;
        let (serial, expires) = (leaf.raw_serial_as_string(), leaf.validity().not_after);
        let callers = parts.callers.clone();
        let mut config = ServerConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(callers.unwrap_or_else(WebPkiClientVerifier::no_client_auth))
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
        if parts.callers.is_some() {
            // A resumed session shows no certificate, so it would outlive one that has expired.
            config.session_storage = Arc::new(NoServerSessionStorage {});
        }
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        self.config.store(Some(Arc::new(config)));
        self.expiry
            .send_replace(Some(expires.timestamp().try_into().unwrap_or(0)));
        tracing::info!(serial, %expires, "loaded the serving certificate");
        Ok(())
    }
}

fn identity(chain_pem: &[u8], key_pem: &[u8]) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain = tls::certificates(chain_pem).map_err(|why| anyhow!("the certificate {why}"))?;
    let key = tls::private_key(key_pem).map_err(|why| anyhow!("the key {why}"))?;
    tls::identity(chain, key).map_err(anyhow::Error::msg)
}
