//! Has rustls judge a peer, backend or caller, by the API server's rules.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use super::certificate::{Certificate, Role};
use super::chain::Trusted;
use super::errors::refusal;
use super::{following, names};

#[derive(Debug)]
pub(super) struct Verifier {
    trusted: Trusted,
    algorithms: WebPkiSupportedAlgorithms,
}

/// Trusts whatever CAs a `caBundleFrom` has at the time of the handshake.
#[derive(Debug)]
pub(super) struct Following {
    source: String,
    algorithms: WebPkiSupportedAlgorithms,
}

type Proof = Result<HandshakeSignatureValid, Error>;

impl Verifier {
    pub(super) fn new(trusted: Trusted) -> Arc<Self> {
        Arc::new(Self {
            trusted,
            algorithms: super::provider().signature_verification_algorithms,
        })
    }

    fn verify<'a>(
        &self,
        leaf: &'a [u8],
        sent: &[CertificateDer<'_>],
        role: Role,
        now: UnixTime,
    ) -> Result<Certificate<'a>, Error> {
        let leaf = Certificate::parse(leaf).map_err(refusal)?;
        let verified = (self.trusted).verify(&leaf, sent, role, now, self.algorithms.all);
        verified.map(|()| leaf).map_err(refusal)
    }
}

impl Following {
    pub(super) fn new(source: &str) -> Arc<Self> {
        Arc::new(Self {
            source: source.into(),
            algorithms: super::provider().signature_verification_algorithms,
        })
    }
}

/// The methods that the traits for both ends have in common. rustls's own functions for them read
/// the key only from a version 3 certificate.
macro_rules! handshake_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            leaf: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Proof {
            let leaf = Certificate::parse(leaf).map_err(refusal)?;
            let algorithms = (self.algorithms.mapping.iter())
                .filter(|(scheme, _)| *scheme == signed.scheme)
                .flat_map(|(_, algorithms)| algorithms.iter().copied());
            if leaf.has_signed(algorithms, message, signed.signature()) {
                Ok(HandshakeSignatureValid::assertion())
            } else {
                Err(CertificateError::BadSignature.into())
            }
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            leaf: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Proof {
            let leaf = Certificate::parse(leaf).map_err(refusal)?;
            let key = leaf.x509.subject_pki.raw;
            verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        sent: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let leaf = self.verify(leaf, sent, Role::Server, now)?;
        names::check_host(&leaf, host).map_err(refusal)?;
        Ok(ServerCertVerified::assertion())
    }

    handshake_signatures!();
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
        let unread = || refusal(format!("the CAs of {} could not be read", self.source));
        let latest = following::latest(&self.source).ok_or_else(unread)?;
        latest.verify_server_cert(leaf, sent, host, ocsp, now)
    }

    handshake_signatures!();
}

impl ClientCertVerifier for Verifier {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.trusted.subjects
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        sent: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.verify(leaf, sent, Role::Client, now)?;
        Ok(ClientCertVerified::assertion())
    }

    handshake_signatures!();
}
