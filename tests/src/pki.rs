//! Throwaway certificate authorities.

use std::sync::Arc;

use base64::prelude::*;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, SigningKey,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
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
        Self::generate_with(KeyPair::generate().unwrap(), |_| ())
    }

    /// A new authority with this key, and with changes to its certificate.
    pub fn generate_with(key: KeyPair, change: impl FnOnce(&mut CertificateParams)) -> Self {
        let issuer = CertifiedIssuer::self_signed(authority(change), key);
        Self(Arc::new(issuer.unwrap()))
    }

    /// An authority under this one, with changes to its certificate.
    pub fn intermediate(&self, change: impl FnOnce(&mut CertificateParams)) -> Self {
        let key = KeyPair::generate().unwrap();
        let issuer = CertifiedIssuer::signed_by(authority(change), key, &self.0);
        Self(Arc::new(issuer.unwrap()))
    }

    /// A certificate of this authority's, issued again as X.509 version 1, which has no extensions.
    pub fn as_version_1(&self, pem: &str) -> String {
        let der = CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
        let parts = members(&der);
        // From the serial number to the public key.
        let signed = element(0x30, &members(parts[0])[1..7].concat());
        let signature = [vec![0], self.0.key().sign(&signed).unwrap()].concat();
        let whole = [signed, parts[1].to_vec(), element(0x03, &signature)].concat();
        let text = BASE64_STANDARD.encode(element(0x30, &whole));
        let lines = text.as_bytes().chunks(64).map(String::from_utf8_lossy);
        let text = lines.collect::<Vec<_>>().join("\n");
        format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n")
    }

    /// The authority's certificate as PEM.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// The authority's certificate as a `caBundle` value.
    pub fn bundle(&self) -> String {
        BASE64_STANDARD.encode(self.pem())
    }

    /// A serving certificate for `127.0.0.1` and `localhost`.
    pub fn loopback(&self) -> Identity {
        self.server(&["127.0.0.1", "localhost"])
    }

    /// The same with this key, for every purpose, and with changes.
    pub fn loopback_with(
        &self,
        key: KeyPair,
        change: impl FnOnce(&mut CertificateParams),
    ) -> Identity {
        let mut params = CertificateParams::new(["127.0.0.1".into(), "localhost".into()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, "leaf");
        change(&mut params);
        self.sign(&params, &key)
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
        self.sign(&params, &KeyPair::generate().unwrap())
    }

    fn sign(&self, params: &CertificateParams, key: &KeyPair) -> Identity {
        Identity {
            cert: params.signed_by(key, &self.0).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }
}

fn authority(change: impl FnOnce(&mut CertificateParams)) -> CertificateParams {
    let mut params = CertificateParams::default();
    let name = format!("test CA {}", fastrand::u32(..));
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    change(&mut params);
    params
}

/// The members of a DER sequence, each with its header.
fn members(sequence: &[u8]) -> Vec<&[u8]> {
    let sizes = |der: &[u8]| match der[1] {
        0x81 => (3, usize::from(der[2])),
        0x82 => (4, usize::from(u16::from_be_bytes([der[2], der[3]]))),
        short => (2, usize::from(short)),
    };
    let (mut rest, mut members) = (&sequence[sizes(sequence).0..], Vec::new());
    while !rest.is_empty() {
        let (header, content) = sizes(rest);
        members.push(rest.split_off(..header + content).unwrap());
    }
    members
}

fn element(tag: u8, content: &[u8]) -> Vec<u8> {
    let header = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, short @ ..0x80] => vec![tag, short],
        [0, low] => vec![tag, 0x81, low],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [&header, content].concat()
}

impl Identity {
    /// The certificate as DER, as a TLS peer sees it.
    pub fn der(&self) -> CertificateDer<'static> {
        CertificateDer::from_pem_slice(self.cert.as_bytes()).unwrap()
    }

    /// Presents every certificate and signs with the key, however wrong they are.
    pub fn resolver(&self) -> Arc<SingleCertAndKey> {
        let chain = CertificateDer::pem_slice_iter(self.cert.as_bytes()).map(Result::unwrap);
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap();
        let key = provider().key_provider.load_private_key(key).unwrap();
        Arc::new(CertifiedKey::new(chain.collect(), key).into())
    }
}

/// TLS settings for a client that trusts only the certificates in `ca_pem`.
pub fn client_tls(ca_pem: &str, identity: Option<&Identity>) -> ClientConfig {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots(ca_pem));
    match identity {
        Some(identity) => builder.with_client_cert_resolver(identity.resolver()),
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
        .with_cert_resolver(identity.resolver())
}

fn roots(pem: &str) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
        roots.add(certificate.unwrap()).unwrap();
    }
    roots
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}
