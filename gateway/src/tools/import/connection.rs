//! Turns a `clientConfig` into a backend's connection to the same server.

use admission_gateway_backends::tls;
use admission_gateway_config::{Connection, Problem, Service};
use base64::prelude::*;
use url::{Host, Url};

use super::manifests::Origin;
use super::webhook::ClientConfig;

/// Annotations that have a controller keep the `caBundle` current.
const INJECTORS: [&str; 4] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];

pub(super) fn of(
    origin: Origin<'_>,
    written: ClientConfig,
    notes: &mut Vec<String>,
) -> Result<Connection, Problem> {
    let url =
        url(&written).map_err(|(key, why)| origin.problem(&format!("clientConfig{key}"), why))?;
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
    let bundle = written.ca_bundle.filter(|text| !text.trim().is_empty());
    let was_given = bundle.is_some();
    let mut connection = Connection {
        url: Some(url.into()),
        ca_bundle: bundle.map(|text| text.trim().to_owned()),
        ..Connection::default()
    };
    let pem = connection.ca_bundle_pem().and_then(Result::ok);
    let kept = certificates_in(&String::from_utf8_lossy(&pem.unwrap_or_default()), notes);
    connection.ca_bundle = (!kept.is_empty()).then(|| BASE64_STANDARD.encode(kept));
    let injector = INJECTORS.iter().find_map(|key| {
        let source = origin.configuration.metadata(&["annotations", key])?;
        Some(format!("{key}: {source}"))
    });
    if connection.ca_bundle.is_none() {
        let lack = if was_given {
            "the caBundle is not a list of certificates"
        } else {
            "there is no caBundle"
        };
        let injected = injector.map_or(String::new(), |by| format!(" (one is injected by {by})"));
        notes.push(format!(
            "{lack}{injected}, so the gateway trusts only its system's CAs; mount the CA and set \
             `caFile`, or import from the cluster"
        ));
    } else if let Some(by) = injector {
        notes.push(format!(
            "the caBundle is renewed by {by}, and this copy is not; mount the CA and set `caFile` instead"
        ));
    }
    Ok(connection)
}

/// The API server ignores all but certificates in a bundle, and a private key must not be copied.
fn certificates_in(bundle: &str, notes: &mut Vec<String>) -> String {
    const END: &str = "-----END CERTIFICATE-----";
    if bundle.contains("PRIVATE KEY-----") {
        notes.push(
            "the caBundle holds a private key, which is left out; whoever may list webhooks can \
             read it, so replace it"
                .into(),
        );
    }
    let block = |text: &str| Some(format!("{}\n", &text[text.rfind("-----BEGIN ")?..]));
    let blocks = bundle.split_inclusive(END);
    let mut kept = String::new();
    for block in blocks.filter(|text| text.ends_with(END)).filter_map(block) {
        for certificate in tls::certificates(block.as_bytes()).unwrap_or_default() {
            let Ok(objection) = tls::objection(&certificate) else {
                continue;
            };
            let note = |why| format!("in the caBundle, {why}, so calls that depend on it fail");
            notes.extend(objection.map(note));
            kept += &block;
        }
    }
    kept
}

/// An error holds the key at fault. It never repeats the URL, which may hold a password.
fn url(written: &ClientConfig) -> Result<Url, (&'static str, String)> {
    let (mut url, path) = match (&written.url, &written.service) {
        (Some(text), None) => {
            let url =
                Url::parse(text).map_err(|error| (".url", format!("is not a URL: {error}")))?;
            if url.scheme() != "https" {
                return Err((".url", "must start with https://".into()));
            }
            let path = url.path().to_owned();
            (url, path)
        }
        (None, Some(service)) => {
            let port = service.port.unwrap_or(443);
            let whole = format!("{}/{}:{port}", service.namespace, service.name);
            let parsed: Service = whole.parse().map_err(|why| (".service", why))?;
            let host = format!("{}.{}.svc", parsed.name, parsed.namespace);
            let url = Url::parse(&format!("https://{host}:{}", parsed.port));
            let url = url.map_err(|error| (".service", error.to_string()))?;
            (url, service.path.clone().unwrap_or_default())
        }
        _ => return Err(("", "needs either `url` or `service`".into())),
    };
    // The API server drops a trailing or doubled slash, and servers tell those paths apart.
    let steps: Vec<_> = path.split('/').filter(|step| !step.is_empty()).collect();
    url.set_path(&steps.join("/"));
    Ok(url)
}
