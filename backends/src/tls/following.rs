//! The CAs of `caBundleFrom`. They are looked up at each handshake, so a rotation needs no reload.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, Error, SignatureScheme};

use super::chain::Trusted;
use super::errors::refusal;
use super::verifier::Verifier;

static LATEST: RwLock<BTreeMap<String, Arc<Verifier>>> = RwLock::new(BTreeMap::new());

/// Has every connection that follows `source` trust these CAs from now on.
///
/// Without any, the last ones stay, since an installer may blank a bundle until its injector runs again.
/// If there never were any, the system's count, as in the API server.
pub fn follow(source: &str, cas: &[CertificateDer<'static>]) {
    if cas.is_empty() {
        let system = super::SYSTEM_VERIFIER.clone();
        LATEST.write().entry(source.into()).or_insert(system);
    } else {
        let verifier = Verifier::new(Trusted::new(cas));
        LATEST.write().insert(source.into(), verifier);
    }
}

#[derive(Debug)]
pub(super) struct Following {
    source: String,
    /// It trusts nobody. A handshake's signatures need no CA.
    signatures: Arc<Verifier>,
}

impl Following {
    pub(super) fn new(source: &str) -> Arc<Self> {
        Arc::new(Self {
            source: source.into(),
            signatures: Verifier::new(Trusted::default()),
        })
    }
}

impl ServerCertVerifier for Following {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        sent: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let latest = LATEST.read().get(&self.source).cloned();
        let unread = || refusal(format!("the CAs of {} could not be read", self.source));
        latest
            .ok_or_else(unread)?
            .verify_server_cert(leaf, sent, host, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.signatures
            .verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.signatures
            .verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.signatures.supported_verify_schemes()
    }
}
