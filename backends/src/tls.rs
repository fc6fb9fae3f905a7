//! Certificates and keys from PEM, for both ends of a connection.

mod verifier;

use std::path::Path;
use std::sync::{Arc, LazyLock};

use admission_gateway_config::{Connection, Fault};
use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use self::verifier::Verifier;

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// The cryptography behind every connection.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it is the one provider in the build"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The CAs that the operating system trusts.
pub fn system_roots() -> Arc<RootCertStore> {
    SYSTEM_ROOTS.clone()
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

fn verifier(pem: &[u8]) -> Result<Arc<Verifier>, String> {
    let chains = WebPkiServerVerifier::builder_with_provider(roots(pem)?, provider()).build();
    Ok(Arc::new(Verifier {
        chains: chains.map_err(|error| error.to_string())?,
        bundle: certificates(pem)?,
    }))
}

/// The client side of a backend's TLS. A fault's place is the key at fault.
pub(crate) fn client(connection: &Connection, protocols: &[&str]) -> Result<ClientConfig, Fault> {
    let at = |key: &'static str| move |cause: String| Fault::new(key, cause);
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| Fault::new("url", error))?;
    let builder = match (&connection.ca_file, connection.ca_bundle_pem()) {
        (Some(path), _) => builder.dangerous().with_custom_certificate_verifier(
            read(path)
                .and_then(|pem| verifier(&pem))
                .map_err(at("caFile"))?,
        ),
        (_, Some(pem)) => builder.dangerous().with_custom_certificate_verifier(
            verifier(&pem.unwrap_or_default()).map_err(at("caBundle"))?,
        ),
        _ if connection.all_urls().all(|url| url.starts_with("http:")) => {
            builder.with_root_certificates(RootCertStore::empty())
        }
        _ => builder.with_root_certificates(system_roots()),
    };
    let mut config = match (&connection.cert_file, &connection.key_file) {
        (Some(chain), Some(key)) => {
            let chain = read(chain).and_then(|pem| certificates(&pem));
            let key = read(key).and_then(|pem| private_key(&pem));
            builder
                .with_client_auth_cert(chain.map_err(at("certFile"))?, key.map_err(at("keyFile"))?)
                .map_err(|error| Fault::new("keyFile", error))?
        }
        _ => builder.with_no_client_auth(),
    };
    config.alpn_protocols = protocols
        .iter()
        .map(|name| name.as_bytes().into())
        .collect();
    Ok(config)
}
