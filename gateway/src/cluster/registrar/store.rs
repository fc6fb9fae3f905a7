//! What the shared Secret holds, and how that changes with time.
//!
//! Every later release must open this format. It may gain keys, which earlier releases carry
//! along. Whatever its `format`, the first three keys keep their meaning.
//!
//! | Key | Holds |
//! |---|---|
//! | `tls.crt`, `tls.key` | The serving certificate. |
//! | `ca.crt` | Every CA to trust: the issuer, the next one, and earlier ones until they expire. |
//! | `format` | `1` |
//! | `issuer.crt`, `issuer.key` | The CA that signs. Removing the key asks for a new CA. |
//! | `next.crt`, `next.key` | The CA that takes over once the registration trusts it. |

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::{Context, anyhow, ensure};
use k8s_openapi::ByteString;

use super::certificate::{Certificate, CertifiedKey};

const FORMAT: u32 = 1;
const MAX_NAMES: usize = 16;
const MAX_CAS: usize = 8;

pub(super) type Data = BTreeMap<String, ByteString>;

/// What the configuration asks for. Lifetimes are in seconds.
pub(super) struct Spec {
    pub(super) name: String,
    pub(super) lifetime: i64,
    pub(super) ca_lifetime: i64,
}

#[derive(Clone, PartialEq)]
pub(super) struct Store {
    pub(super) serving: CertifiedKey,
    /// Newest first.
    pub(super) trusted: Vec<Certificate>,
    /// `None` in a later release's format, which this one serves from but never changes.
    authority: Option<Authority>,
}

#[derive(Clone, Default, PartialEq)]
struct Authority {
    /// `None` once its key has been removed.
    issuer: Option<CertifiedKey>,
    next: Option<CertifiedKey>,
}

impl Store {
    pub(super) fn new(spec: &Spec, now: i64) -> anyhow::Result<Self> {
        let ca = CertifiedKey::new_ca(now, now + spec.ca_lifetime)?;
        Ok(Self {
            serving: ca.issue(std::slice::from_ref(&spec.name), now, now + spec.lifetime)?,
            trusted: vec![ca.certificate.clone()],
            authority: Some(Authority {
                issuer: Some(ca),
                next: None,
            }),
        })
    }

    /// No error quotes the data.
    pub(super) fn open(data: &Data) -> anyhow::Result<Self> {
        let text = |key: &str| data.get(key).map(|value| String::from_utf8_lossy(&value.0));
        let certificates = |key: &str| {
            let pem = data.get(key).with_context(|| format!("{key} is missing"))?;
            Certificate::all_in(&pem.0).map_err(|why| anyhow!("{key} {why}"))
        };
        let pair = |name: &str| {
            let pair = text(&format!("{name}.key")).map(|key| {
                anyhow::Ok(CertifiedKey {
                    certificate: certificates(&format!("{name}.crt"))?.swap_remove(0),
                    key: key.into_owned(),
                })
            });
            pair.transpose()
        };
        let format = text("format").and_then(|format| format.trim().parse::<u32>().ok());
        ensure!(
            format >= Some(FORMAT),
            "the gateway did not make it, so it is left alone; \
             name another in registration.certificate.secretName"
        );
        let authority = (format == Some(FORMAT)).then(|| {
            anyhow::Ok(Authority {
                issuer: pair("issuer")?,
                next: pair("next")?,
            })
        });
        Ok(Self {
            serving: pair("tls")?.context("tls.key is missing")?,
            trusted: certificates("ca.crt")?,
            authority: authority.transpose()?,
        })
    }

    /// Leaves keys that this release does not know.
    pub(super) fn write_to(&self, data: &mut Data) {
        let Some(Authority { issuer, next }) = &self.authority else {
            return;
        };
        let mut set = |key: String, value: Option<String>| match value {
            Some(value) => data.insert(key, ByteString(value.into())),
            None => data.remove(&key),
        };
        set("format".into(), Some(FORMAT.to_string()));
        let bundle = self.trusted.iter().map(Certificate::pem).collect();
        set("ca.crt".into(), Some(bundle));
        for (name, pair) in [
            ("tls", Some(&self.serving)),
            ("issuer", issuer.as_ref()),
            ("next", next.as_ref()),
        ] {
            set(format!("{name}.crt"), pair.map(|p| p.certificate.pem()));
            set(format!("{name}.key"), pair.map(|p| p.key.clone()));
        }
    }

    /// Keeps the serving certificate but drops the CAs' keys, which asks for a new CA.
    pub(super) fn without_ca_keys(mut self) -> Self {
        self.authority = Some(Authority::default());
        self
    }

    pub(super) fn is_changing_ca(&self) -> bool {
        self.authority.as_ref().is_some_and(|a| a.next.is_some())
    }

    /// The store as it should be now. `is_trusted` says whether API servers have taken up a CA.
    pub(super) fn renewed(
        &self,
        spec: &Spec,
        now: i64,
        is_trusted: impl Fn(&Certificate) -> bool,
    ) -> anyhow::Result<Self> {
        let mut store = self.clone();
        let Some(Authority { issuer, next }) = &mut store.authority else {
            return Ok(store);
        };
        let served = &self.serving.certificate;
        issuer.take_if(|ca| ca.certificate.has_expired(now));
        next.take_if(|ca| ca.certificate.has_expired(now));
        let is_due = |ca: &CertifiedKey| ca.certificate.is_due_for_renewal(spec.ca_lifetime, now);
        if next.is_none() && issuer.as_ref().is_none_or(is_due) {
            let ca = CertifiedKey::new_ca(now, now + spec.ca_lifetime)?;
            store.trusted.insert(0, ca.certificate.clone());
            *next = Some(ca);
        }
        let cannot_serve = issuer.is_none() && served.has_expired(now);
        if let Some(ca) = next.take_if(|ca| cannot_serve || is_trusted(&ca.certificate)) {
            // Whoever removed the key wants that CA gone. The registration still keeps it for as
            // long as a replica says that it needs it.
            if issuer.is_none() {
                store.trusted = vec![ca.certificate.clone()];
            }
            *issuer = Some(ca);
        }
        store.trusted.retain(|ca| !ca.has_expired(now));
        store.trusted.truncate(MAX_CAS);

        if let Some(ca) = issuer
            && (served.is_due_for_renewal(spec.lifetime, now)
                || !served.names.contains(&spec.name)
                || !served.is_signed_by(&ca.certificate))
        {
            // Replicas on another configuration may still be called by an earlier name.
            let earlier = served.names.iter().filter(|name| **name != spec.name);
            let names = [&spec.name].into_iter().chain(earlier).take(MAX_NAMES);
            let names: Vec<_> = names.cloned().collect();
            store.serving = ca.issue(&names, now, now + spec.lifetime)?;
        }
        Ok(store)
    }
}
