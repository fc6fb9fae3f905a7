//! The CAs of `caBundleFrom`. They are looked up at each handshake, so a rotation needs no reload.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use rustls::pki_types::CertificateDer;

use super::chain::Trusted;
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

pub(super) fn latest(source: &str) -> Option<Arc<Verifier>> {
    LATEST.read().get(source).cloned()
}
