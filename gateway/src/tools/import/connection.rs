//! Turns a `clientConfig` into a backend's connection to the same server.

use admission_gateway_backends::tls;
use admission_gateway_config::{Connection, Problem};
use base64::prelude::*;
use url::Host;

use super::managers;
use super::manifests::Origin;
use crate::cluster::webhook::ClientConfig;

pub(super) fn of(
    origin: Origin<'_>,
    written: &ClientConfig,
    notes: &mut Vec<String>,
) -> Result<Connection, Problem> {
    let url =
        (written.url()).map_err(|(key, why)| origin.problem(&format!("clientConfig{key}"), why))?;
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    if is_loopback {
        notes.push(
            "the URL is on loopback, which now means the gateway's host, not the API server's"
                .into(),
        );
    }
    if written.pem().contains("PRIVATE KEY-----") {
        notes.push(
            "the caBundle holds a private key, which is left out; whoever may list webhooks can \
             read it, so replace it"
                .into(),
        );
    }
    let mut kept = String::new();
    for (certificate, text) in written.certificates() {
        let objection = tls::objection(&certificate).ok().flatten();
        notes.extend(
            objection.map(|why| format!("in the caBundle, {why}, so calls that depend on it fail")),
        );
        kept += &text;
    }
    let mut connection = Connection {
        url: Some(url.into()),
        ..Connection::default()
    };
    // No public CA signs for a Service, so something is going to fill that bundle in.
    let may_change = kept.is_empty() && written.service.is_some()
        || managers::may_renew_cas(&origin.configuration.metadata);
    connection.ca_bundle_from = origin.configuration.source().filter(|_| may_change);
    match (connection.ca_bundle_from.is_some(), kept.is_empty()) {
        (true, _) => {}
        (false, true) => notes.push(
            "there is no caBundle with a certificate, so the gateway trusts only its system's CAs"
                .into(),
        ),
        (false, false) => connection.ca_bundle = Some(BASE64_STANDARD.encode(kept)),
    }
    Ok(connection)
}
