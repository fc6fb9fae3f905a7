//! The `caBundle`: any replica adds the CAs that it needs, and one leaves when none needs it.

use std::path::Path;

use admission_gateway_config::Config;
use anyhow::anyhow;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tokio::task::block_in_place;

use super::certificate::Certificate;
use crate::files::read_file;

/// What this replica needs the API server to trust.
pub(super) struct Trust {
    /// Empty if the `caBundle` is left to an injector.
    pub(super) cas: Vec<Certificate>,
    /// The certificate chain that it serves, whose CA may no longer be in `cas`.
    pub(super) chain: Vec<Certificate>,
}

impl Trust {
    /// Only certificates are taken from the files, so a key beside them is never published.
    pub(super) fn from_files(config: &Config) -> anyhow::Result<Self> {
        let read = |path: Option<&Path>| {
            path.map_or(Ok(Vec::new()), |path| {
                let pem = block_in_place(|| read_file(path))?;
                Certificate::all_in(&pem).map_err(|why| anyhow!("{} {why}", path.display()))
            })
        };
        Ok(Self {
            cas: read(config.registration.ca_file.as_deref())?,
            chain: read(config.server.tls.cert_file.as_deref())?,
        })
    }

    pub(super) fn is_injected(&self) -> bool {
        self.cas.is_empty()
    }

    pub(super) fn needs(&self, ca: &Certificate) -> bool {
        self.cas.contains(ca) || self.chain.iter().any(|link| link.is_signed_by(ca))
    }

    /// Gives every webhook the `registered` CAs that are still needed, and this replica's own.
    pub(super) fn apply(
        &self,
        webhooks: &mut [Value],
        registered: &[Certificate],
        unneeded: &[String],
    ) {
        let kept = registered.iter().filter(|ca| !unneeded.contains(&ca.id()));
        let cas = distinct(kept.chain(&self.cas).cloned());
        let bundle = BASE64_STANDARD.encode(cas.iter().map(Certificate::pem).collect::<String>());
        for webhook in webhooks {
            let has = cas_of(webhook);
            let is_right = if self.is_injected() {
                // A new entry need not wait for the injector.
                !has.is_empty() || cas.is_empty()
            } else {
                has == cas
            };
            if !is_right {
                webhook["clientConfig"]["caBundle"] = bundle.as_str().into();
            }
        }
    }
}

pub(super) fn cas_of(webhook: &Value) -> Vec<Certificate> {
    let bundle = webhook["clientConfig"]["caBundle"].as_str();
    let pem = BASE64_STANDARD.decode(bundle.unwrap_or_default());
    Certificate::all_in(&pem.unwrap_or_default()).unwrap_or_default()
}

/// In an order that is the same for every replica.
pub(super) fn distinct(cas: impl Iterator<Item = Certificate>) -> Vec<Certificate> {
    let mut cas: Vec<_> = cas.collect();
    cas.sort_by_cached_key(Certificate::id);
    cas.dedup();
    cas
}
