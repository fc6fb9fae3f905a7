//! Makes clients that can use the credentials that kubectl can.

use std::sync::Arc;

use admission_gateway_backends::tls;
use anyhow::ensure;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use kube::client::Body;
use kube::config::AuthInfo;
use rustls::crypto::{CryptoProvider, KeyProvider};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};
use serde_json::Value;
use tokio::sync::Mutex;
use tower::BoxError;

/// A request needs some time to arrive.
const MARGIN: SignedDuration = SignedDuration::from_secs(2);

/// A client that runs its exec plugin again when the certificate from that expires. kube does so only for tokens.
pub(crate) fn client(config: kube::Config) -> anyhow::Result<kube::Client> {
    // A renewal may use up the refresh token, so it is left to the program that writes the new one down.
    ensure!(
        oidc_expiry(&config.auth_info).is_none_or(|end| Timestamp::now() < end),
        "the kubeconfig's OIDC id-token has expired; run any kubectl command, which renews it"
    );
    let first = kube::Client::try_from(config.clone())?;
    if first.valid_until().is_none() {
        return Ok(first);
    }
    let (namespace, latest) = (
        config.default_namespace.clone(),
        Arc::new(Mutex::new(first)),
    );
    let send = move |request: http::Request<Body>| {
        let (config, latest) = (config.clone(), latest.clone());
        async move {
            let mut held = latest.lock().await;
            if held
                .valid_until()
                .is_some_and(|end| Timestamp::now().duration_until(end) < MARGIN)
            {
                *held = tokio::task::spawn_blocking(|| kube::Client::try_from(config)).await??;
            }
            let client = held.clone();
            drop(held);
            Ok::<_, BoxError>(client.send(request).await?)
        }
    };
    Ok(kube::Client::new(tower::service_fn(send), namespace))
}

fn oidc_expiry(user: &AuthInfo) -> Option<Timestamp> {
    let token = user.auth_provider.as_ref()?.config.get("id-token")?;
    let claims = BASE64_URL_SAFE_NO_PAD
        .decode(token.split('.').nth(1)?)
        .ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    Timestamp::from_second(claims["exp"].as_i64()?).ok()
}

/// Sets the cryptography of kube and of the OTLP exporter, which both take the process's default.
pub(crate) fn install_provider() {
    let provider = CryptoProvider {
        key_provider: &OpaqueKeys,
        ..(*tls::provider()).clone()
    };
    provider.install_default().ok();
}

/// To compare a key with its certificate, rustls would have to read that, and it can't read X.509
/// version 1, which MicroK8s issues. It skips the comparison for a key that hides its public part.
#[derive(Debug)]
struct OpaqueKeys;

#[derive(Debug)]
struct OpaqueKey(Arc<dyn SigningKey>);

impl KeyProvider for OpaqueKeys {
    fn load_private_key(
        &self,
        key: PrivateKeyDer<'static>,
    ) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(OpaqueKey(
            tls::provider().key_provider.load_private_key(key)?,
        )))
    }
}

impl SigningKey for OpaqueKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}
