//! Keeps the shared Secret current, and serves the certificate in it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::{Config, Registration};
use anyhow::Context;
use k8s_openapi::api::core::v1::Secret;
use tokio::time::Instant;

use super::api::{Handle, Write};
use super::certificate::Certificate;
use super::store::{Spec, Store};
use super::trust::Trust;
use super::webhooks::Live;

/// How long a CA is in the registration before it is relied on, so that every API server has it.
const MAX_PROPAGATION_DELAY: Duration = Duration::from_secs(30);

/// Serves a certificate chain and its key, both in PEM, from the next handshake on.
pub(crate) type InstallCertificate = Arc<dyn Fn(&[u8], &[u8]) -> anyhow::Result<()> + Send + Sync>;

pub(super) struct SharedCertificate {
    secret: Handle<Secret>,
    install: InstallCertificate,
    /// The Secret's content as it was last read or written.
    store: Option<Store>,
    served: Option<Certificate>,
    /// Since when the registration has trusted each of the store's CAs, by its id.
    registered_since: HashMap<String, Instant>,
}

impl SharedCertificate {
    pub(super) fn new(secret: Handle<Secret>, install: InstallCertificate) -> Self {
        Self {
            secret,
            install,
            store: None,
            served: None,
            registered_since: HashMap::new(),
        }
    }

    /// Fills the Secret, or renews what is due in it.
    pub(super) async fn reconcile(
        &mut self,
        config: &Config,
        live: Option<&Live>,
    ) -> anyhow::Result<()> {
        let (spec, now) = (spec(&config.registration)?, now());
        let mut secret = self.secret.read().await?.unwrap_or_default();
        secret.metadata.name = Some(self.secret.name.clone());
        let data = secret.data.get_or_insert_default();
        let unusable = format!("can't use the {}", self.secret);
        let stored = (!data.is_empty()).then(|| Store::open(data));
        let stored = stored.transpose().context(unusable.clone())?;
        self.store = stored.clone().or(self.store.take());
        self.note_registered(live);

        let current = match (&stored, &self.store) {
            (Some(stored), _) => stored.clone(),
            // The Secret was emptied. This certificate stays in use until a new CA is trusted.
            (None, Some(remembered)) => remembered.clone().without_ca_keys(),
            (None, None) => Store::new(&spec, now)?,
        };
        let renewed = current.renewed(&spec, now, |ca| self.has_propagated(ca, config));
        let renewed = renewed.context(unusable)?;
        if Some(&renewed) != stored.as_ref() {
            renewed.write_to(data);
            self.secret.write(&secret, Write::Stored).await?;
            let (secret, cas) = (&self.secret.name, renewed.trusted.len());
            tracing::info!(secret, cas, "updated the shared certificate");
            self.store = Some(renewed);
        }
        Ok(())
    }

    /// Serves the stored certificate, unless API servers trust the present one and not yet that one.
    pub(super) fn serve(&mut self, config: &Config) -> anyhow::Result<()> {
        let (Some(store), now) = (&self.store, now()) else {
            return Ok(());
        };
        let offered = &store.serving.certificate;
        if self.served.as_ref() == Some(offered) || offered.has_expired(now) {
            return Ok(());
        }
        let is_safe = self.served.as_ref().is_none_or(|served| {
            let mut issuers = store.trusted.iter().filter(|ca| offered.is_signed_by(ca));
            served.has_expired(now)
                || issuers.any(|ca| served.is_signed_by(ca) || self.has_propagated(ca, config))
        });
        if is_safe {
            (self.install)(offered.pem().as_bytes(), store.serving.key.as_bytes())
                .with_context(|| format!("can't use the {}", self.secret))?;
            self.served = Some(offered.clone());
        }
        Ok(())
    }

    /// `None` until the Secret has been read.
    pub(super) fn trust(&self) -> Option<Trust> {
        self.store.as_ref().map(|store| Trust {
            cas: store.trusted.clone(),
            chain: self.served.iter().cloned().collect(),
        })
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.store.as_ref().is_none_or(|store| {
            store.is_changing_ca() || self.served.as_ref() != Some(&store.serving.certificate)
        })
    }

    fn note_registered(&mut self, live: Option<&Live>) {
        let before = std::mem::take(&mut self.registered_since);
        let cas = self.store.iter().flat_map(|store| &store.trusted);
        for ca in cas.filter(|ca| live.is_some_and(|live| live.trusts(ca))) {
            let since = before.get(&ca.id()).copied().unwrap_or_else(Instant::now);
            self.registered_since.insert(ca.id(), since);
        }
    }

    fn has_propagated(&self, ca: &Certificate, config: &Config) -> bool {
        let delay = MAX_PROPAGATION_DELAY.min(config.registration.certificate.lifetime.0 / 10);
        let since = self.registered_since.get(&ca.id());
        since.is_some_and(|since| since.elapsed() >= delay)
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

fn spec(registration: &Registration) -> anyhow::Result<Spec> {
    let name = match (&registration.service, &registration.url) {
        (Some(service), _) => format!("{}.{}.svc", service.name, service.namespace),
        (None, url) => match url::Url::parse(url.as_deref().unwrap_or_default())?.host() {
            Some(url::Host::Ipv6(address)) => address.to_string(),
            host => host.context("registration.url has no host")?.to_string(),
        },
    };
    let certificate = &registration.certificate;
    Ok(Spec {
        name,
        lifetime: certificate.lifetime.0.as_secs().try_into()?,
        ca_lifetime: certificate.ca_lifetime.0.as_secs().try_into()?,
    })
}
