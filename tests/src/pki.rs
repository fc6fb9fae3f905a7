//! Throwaway certificate authorities.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

/// A certificate authority. Clones are the same authority.
#[derive(Clone)]
pub struct Ca(Arc<CertifiedIssuer<'static, KeyPair>>);

/// A certificate and its key.
#[derive(Clone)]
pub struct Identity {
    /// The certificate as PEM.
    pub cert: String,
    /// The private key as PEM.
    pub key: String,
}

impl Ca {
    /// A new authority that nothing trusts yet.
    pub fn generate() -> Self {
        let mut params = CertificateParams::default();
        let name = format!("test CA {}", fastrand::u32(..));
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap());
        Self(Arc::new(issuer.unwrap()))
    }

    /// The authority's certificate as PEM.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// The authority's certificate as a `caBundle` value.
    pub fn bundle(&self) -> String {
        use base64::prelude::*;
        BASE64_STANDARD.encode(self.pem())
    }

    /// A serving certificate for `127.0.0.1` and `localhost`.
    pub fn loopback(&self) -> Identity {
        self.server(&["127.0.0.1", "localhost"])
    }

    /// A serving certificate for these DNS names or addresses, with a new key and serial number.
    pub fn server(&self, names: &[&str]) -> Identity {
        let names: Vec<String> = names.iter().map(ToString::to_string).collect();
        let params = CertificateParams::new(names).unwrap();
        self.issue(params, "server", ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// A client certificate with this common name.
    pub fn client(&self, name: &str) -> Identity {
        let params = CertificateParams::default();
        self.issue(params, name, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(
        &self,
        mut params: CertificateParams,
        name: &str,
        usage: ExtendedKeyUsagePurpose,
    ) -> Identity {
        params.distinguished_name.push(DnType::CommonName, name);
        params.extended_key_usages = vec![usage];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().unwrap();
        Identity {
            cert: params.signed_by(&key, &self.0).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }
}

impl Identity {
    /// The certificate as DER, as a TLS peer sees it.
    pub fn der(&self) -> CertificateDer<'static> {
        CertificateDer::from_pem_slice(self.cert.as_bytes()).unwrap()
    }

    fn key_der(&self) -> PrivateKeyDer<'static> {
        PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap()
    }
}

/// TLS settings for a client that trusts only the certificates in `ca_pem`.
pub fn client_tls(ca_pem: &str, identity: Option<&Identity>) -> ClientConfig {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots(ca_pem));
    match identity {
        Some(identity) => builder
            .with_client_auth_cert(vec![identity.der()], identity.key_der())
            .unwrap(),
        None => builder.with_no_client_auth(),
    }
}

/// TLS settings for a server.
pub fn server_tls(identity: &Identity, client_ca: Option<&Ca>) -> ServerConfig {
    let verifier = client_ca.map_or_else(WebPkiClientVerifier::no_client_auth, |ca| {
        let roots = Arc::new(roots(&ca.pem()));
        WebPkiClientVerifier::builder_with_provider(roots, provider())
            .build()
            .unwrap()
    });
    ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![identity.der()], identity.key_der())
        .unwrap()
}

fn roots(pem: &str) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
        roots.add(certificate.unwrap()).unwrap();
    }
    roots
}

#[expect(deprecated, reason = "ring is the workspace's one crypto library")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
