//! Finds a path from a peer's certificate to a trusted one, by the rules of Go's `crypto/x509`.
//!
//! rustls has other rules. It takes no more than a name and a key from a trusted certificate, so
//! an expired one goes on signing, and it refuses leaves that the API server accepts.

use rustls::DistinguishedName;
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime};

use super::certificate::{Certificate, Role};
use super::names;

/// Go's limit. It bounds the work that a stranger can cause, and the depth of the search.
const MAX_CANDIDATES: usize = 100;

/// The certificates that are trusted.
#[derive(Debug, Default)]
pub(super) struct Trusted {
    certificates: Vec<CertificateDer<'static>>,
    /// In the same order.
    pub(super) subjects: Vec<DistinguishedName>,
}

impl Trusted {
    /// Leaves out those that can't be read, as Go does.
    pub(super) fn new(certificates: &[CertificateDer<'static>]) -> Self {
        let mut trusted = Self::default();
        for der in certificates {
            if let Ok(Certificate { x509, .. }) = Certificate::parse(der) {
                trusted.subjects.push(x509.subject.as_raw().to_vec().into());
                trusted.certificates.push(der.clone());
            }
        }
        trusted
    }

    /// `sent` holds whatever else the peer sent, in any order.
    pub(super) fn verify(
        &self,
        leaf: &Certificate<'_>,
        sent: &[CertificateDer<'_>],
        role: Role,
        now: UnixTime,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
    ) -> Result<(), String> {
        let sent = sent.iter().map(|der| Certificate::parse(der));
        let sent = sent.collect::<Result<Vec<_>, _>>()?;
        let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
        leaf.check(role, now)?;
        if (self.certificates.iter()).any(|der| der.as_ref() == leaf.x509.as_raw()) {
            return Ok(());
        }
        let mut search = Search {
            trusted: self,
            sent: &sent,
            role,
            now,
            algorithms,
            candidates: 0,
        };
        search.above(leaf, &[])
    }

    fn named(&self, name: &[u8]) -> Vec<Certificate<'_>> {
        let all = self.subjects.iter().zip(&self.certificates);
        all.filter(|(subject, _)| subject.as_ref() == name)
            .filter_map(|(_, der)| Certificate::parse(der).ok())
            .collect()
    }
}

struct Search<'a> {
    trusted: &'a Trusted,
    sent: &'a [Certificate<'a>],
    role: Role,
    now: i64,
    algorithms: &'a [&'a dyn SignatureVerificationAlgorithm],
    candidates: usize,
}

impl Search<'_> {
    /// Succeeds if some issuer of `top` is trusted, or leads to one. `below` starts at the leaf.
    fn above(&mut self, top: &Certificate<'_>, below: &[&Certificate<'_>]) -> Result<(), String> {
        let chain = [below, &[top]].concat();
        let name = top.x509.issuer.as_raw();
        let trusted = self.trusted.named(name);
        let sent = self.sent.iter().filter(|c| c.x509.subject.as_raw() == name);
        let issuers = (trusted.iter().map(|c| (c, true))).chain(sent.map(|c| (c, false)));
        let mut first_refusal = None;
        for (issuer, is_trusted) in issuers {
            self.candidates += 1;
            if self.candidates > MAX_CANDIDATES {
                return Err("there are too many certificates to try".into());
            }
            if chain.iter().any(|link| is_same(link, issuer)) {
                continue;
            }
            let outcome = (issuer.check(self.role, self.now))
                .and_then(|()| issuer.check_authority(is_trusted, below.len()))
                .and_then(|()| top.check_signed_by(issuer, self.algorithms))
                .and_then(|()| match is_trusted {
                    true => check_names(&[&chain[..], &[issuer]].concat()),
                    false => self.above(issuer, &chain),
                });
            match outcome {
                Ok(()) => return Ok(()),
                Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
            }
        }
        Err(first_refusal.unwrap_or_else(|| top.fault("is not signed by a trusted CA")))
    }
}

/// This comes last, so that only lists which a trusted CA stands behind are compared pair by pair.
fn check_names(chain: &[&Certificate<'_>]) -> Result<(), String> {
    for (position, authority) in chain.iter().enumerate() {
        for below in &chain[..position] {
            names::check_constraints(authority, below)?;
        }
    }
    Ok(())
}

/// CAs that have signed each other would make a loop.
fn is_same(one: &Certificate<'_>, other: &Certificate<'_>) -> bool {
    one.x509.subject.as_raw() == other.x509.subject.as_raw()
        && one.x509.subject_pki.raw == other.x509.subject_pki.raw
        && one.names() == other.names()
}
