//! Certificates and keys from PEM, for both ends of a connection.

mod certificate;
mod chain;
mod errors;
mod following;
mod names;
mod verifier;

use std::path::Path;
use std::sync::{Arc, LazyLock};

use admission_gateway_config::{Connection, Fault};
use rustls::client::Resumption;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};

use self::certificate::Certificate;
use self::chain::Trusted;
pub use self::errors::explained;
pub use self::following::follow;
use self::verifier::Following;
use self::verifier::Verifier;

static SYSTEM_CAS: LazyLock<Vec<CertificateDer<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

static SYSTEM_VERIFIER: LazyLock<Arc<Verifier>> =
    LazyLock::new(|| Verifier::new(Trusted::new(&SYSTEM_CAS)));

/// The cryptography behind every connection.
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

/// The CAs that the operating system trusts.
pub fn system_roots() -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(SYSTEM_CAS.iter().cloned());
    Arc::new(roots)
}

/// Reads a file, with its path in the error.
pub fn read(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("can't read {}: {error}", path.display()))
}

/// Every certificate in the text, of which there must be one.
pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(without_mark(pem)).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        Ok(_) => Err("holds no PEM certificate".into()),
        Err(_) => Err("holds malformed PEM".into()),
    }
}

/// The first private key in the text. The error quotes none of it.
pub fn private_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>, String> {
    PrivateKeyDer::from_pem_slice(without_mark(pem))
        .map_err(|_| "holds no unencrypted PEM private key".into())
}

/// The certificates in the text, as CAs to trust.
pub fn roots(pem: &[u8]) -> Result<Arc<RootCertStore>, String> {
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates(pem)?) {
        (0, _) => Err("holds no usable CA certificate".into()),
        _ => Ok(Arc::new(roots)),
    }
}

/// The text, if it is fit for a `caBundle`, which anyone who may list webhooks can read.
pub fn public_part(pem: &[u8]) -> Result<Vec<u8>, String> {
    if private_key(pem).is_ok() {
        return Err("holds a private key, which must not be published".into());
    }
    roots(pem).map(|_| without_mark(pem).to_vec())
}

fn without_mark(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(pem)
}

/// Why the certificate's kind or size of key is always refused, if it is. Fails if it is malformed.
pub fn objection(certificate: &CertificateDer<'_>) -> Result<Option<String>, String> {
    Ok(Certificate::parse(certificate)?.check_key().err())
}

/// A chain to present, with the key of its first certificate, which may be of any X.509 version.
pub fn identity(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> Result<Arc<CertifiedKey>, String> {
    let leaf = Certificate::parse(chain.first().ok_or("there is no certificate")?)?;
    leaf.check_key()?;
    let public = leaf.x509.subject_pki.raw;
    let key = (provider().key_provider.load_private_key(key).ok())
        .filter(|key| key.public_key().is_some_and(|own| *own == *public))
        .ok_or("the key does not suit the certificate")?;
    Ok(Arc::new(CertifiedKey::new(chain, key)))
}

/// Admits only callers with a certificate from the CAs in the text.
pub fn callers(pem: &[u8]) -> Result<Arc<dyn ClientCertVerifier>, String> {
    Ok(verifier(pem)?)
}

fn verifier(pem: &[u8]) -> Result<Arc<Verifier>, String> {
    let trusted = Trusted::new(&certificates(pem)?);
    if trusted.subjects.is_empty() {
        return Err("holds no usable CA certificate".into());
    }
    Ok(Verifier::new(trusted))
}

/// The client side of a backend's TLS. A fault's place is the key at fault.
pub(crate) fn client(connection: &Connection, protocols: &[&str]) -> Result<ClientConfig, Fault> {
    let at = |key: &'static str| move |cause: String| Fault::new(key, cause);
    let verifier: Arc<dyn ServerCertVerifier> = match (
        &connection.ca_file,
        connection.ca_bundle_pem(),
        &connection.ca_bundle_from,
    ) {
        (Some(path), ..) => (read(path).and_then(|pem| verifier(&pem))).map_err(at("caFile"))?,
        (_, Some(pem), _) => verifier(&pem.unwrap_or_default()).map_err(at("caBundle"))?,
        (.., Some(source)) => Following::new(source),
        _ if connection.all_urls().all(|url| url.starts_with("http:")) => {
            Verifier::new(Trusted::default())
        }
        _ => SYSTEM_VERIFIER.clone(),
    };
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| Fault::new("url", error))?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    let mut config = match (&connection.cert_file, &connection.key_file) {
        (Some(chain), Some(key)) => {
            let chain = read(chain).and_then(|pem| certificates(&pem));
            let key = read(key).and_then(|pem| private_key(&pem));
            let identity = identity(chain.map_err(at("certFile"))?, key.map_err(at("keyFile"))?);
            let identity = SingleCertAndKey::from(identity.map_err(at("keyFile"))?);
            builder.with_client_cert_resolver(Arc::new(identity))
        }
        _ => builder.with_no_client_auth(),
    };
    // A resumed session shows no certificate, so it would outlive one that has expired.
    config.resumption = Resumption::disabled();
    config.alpn_protocols = protocols
        .iter()
        .map(|name| name.as_bytes().into())
        .collect();
    Ok(config)
}

#[cfg(test)]
mod tests;
