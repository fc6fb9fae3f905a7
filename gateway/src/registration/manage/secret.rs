//! Keeps the shared Secret current, and serves the certificate in it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::{Config, Registration};
use anyhow::Context;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use tokio::time::Instant;

use super::certificate::Certificate;
use super::store::{Store, Terms};
use super::trust::Trust;
use super::webhooks::Live;
use crate::server::ServingTls;

/// How long a CA is in the registration before it is relied on, so that every API server has it.
const LONGEST_SETTLING: Duration = Duration::from_secs(30);

pub(super) struct SharedCertificate {
    api: Api<Secret>,
    name: String,
    tls: Arc<ServingTls>,
    /// As last read or written.
    store: Option<Store>,
    served: Option<Certificate>,
    /// By the ids of the store's CAs.
    registered_since: HashMap<String, Instant>,
}

impl SharedCertificate {
    pub(super) fn new(
        client: &kube::Client,
        namespace: &str,
        name: &str,
        tls: Arc<ServingTls>,
    ) -> Self {
        Self {
            api: Api::namespaced(client.clone(), namespace),
            name: name.to_owned(),
            tls,
            store: None,
            served: None,
            registered_since: HashMap::new(),
        }
    }

    /// Fills the Secret, or renews what is due in it.
    pub(super) async fn keep(
        &mut self,
        config: &Config,
        live: Option<&Live>,
    ) -> anyhow::Result<()> {
        let (terms, now) = (terms(&config.registration)?, now());
        let found = self.api.get_opt(&self.name).await;
        let found = found.with_context(|| format!("can't read the Secret {}", self.name))?;
        let mut secret = found.unwrap_or_default();
        secret.metadata.name = Some(self.name.clone());
        let data = secret.data.get_or_insert_default();
        let unusable = format!("can't use the Secret {}", self.name);
        let stored = (!data.is_empty()).then(|| Store::open(data));
        let stored = stored.transpose().context(unusable.clone())?;
        self.store = stored.clone().or(self.store.take());
        self.note_registered(live);

        let current = match (&stored, &self.store) {
            (Some(stored), _) => stored.clone(),
            // Emptied while serving: go on with this certificate until a new CA is trusted.
            (None, Some(remembered)) => remembered.clone().without_ca_keys(),
            (None, None) => Store::new(&terms, now)?,
        };
        let advanced = current.advanced(&terms, now, |ca| self.has_settled(ca, config));
        let advanced = advanced.context(unusable)?;
        if Some(&advanced) != stored.as_ref() {
            advanced.write_to(data);
            super::save(&self.api, "Secret", &secret).await?;
            let (secret, cas) = (&self.name, advanced.trusted.len());
            tracing::info!(secret, cas, "updated the shared certificate");
            self.store = Some(advanced);
        }
        Ok(())
    }

    /// Moves to the stored certificate, unless that would swap a trusted one for one that is not yet.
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
                || issuers.any(|ca| served.is_signed_by(ca) || self.has_settled(ca, config))
        });
        if is_safe {
            (self
                .tls
                .install(offered.pem().as_bytes(), store.serving.key.as_bytes()))
            .with_context(|| format!("can't use the Secret {}", self.name))?;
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

    fn has_settled(&self, ca: &Certificate, config: &Config) -> bool {
        let settling = LONGEST_SETTLING.min(config.registration.certificate.lifetime.0 / 10);
        let since = self.registered_since.get(&ca.id());
        since.is_some_and(|since| since.elapsed() >= settling)
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

fn terms(registration: &Registration) -> anyhow::Result<Terms> {
    let name = match (&registration.service, &registration.url) {
        (Some(service), _) => format!("{}.{}.svc", service.name, service.namespace),
        (None, url) => match url::Url::parse(url.as_deref().unwrap_or_default())?.host() {
            Some(url::Host::Ipv6(address)) => address.to_string(),
            host => host.context("registration.url has no host")?.to_string(),
        },
    };
    let certificate = &registration.certificate;
    Ok(Terms {
        name,
        lifetime: certificate.lifetime.0.as_secs().try_into()?,
        ca_lifetime: certificate.ca_lifetime.0.as_secs().try_into()?,
    })
}
