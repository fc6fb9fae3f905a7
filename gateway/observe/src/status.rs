//! The status page. It shows every tenant's decisions, so only loopback callers get it.

mod reading;
mod replicas;
mod view;
mod would_deny;

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use http::header::{self, HeaderValue};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderMap, StatusCode};
use serde::Serialize;
use tokio::task::block_in_place;

pub use self::reading::{Activity, Configuration, Reading, writes};
pub use self::replicas::{Contact, Replica};
use crate::Observers;
use crate::response::{Response, plain_text, response};

/// Where a replica serves its [`Activity`].
pub const ACTIVITY_PATH: &str = "/status/activity.json";
/// Where a replica serves its [`Configuration`].
pub const CONFIGURATION_PATH: &str = "/status/configuration.json";
const VIEW_PATH: &str = "/status/view.json";

/// The content type and the content of one of the page's files.
fn file(path: &str) -> Option<(&'static str, &'static str)> {
    const HTML: &str = "text/html; charset=utf-8";
    const STYLE: &str = "text/css; charset=utf-8";
    const SCRIPT: &str = "text/javascript; charset=utf-8";
    Some(match path {
        "/" => (HTML, include_str!("status/page/index.html")),
        "/status/style.css" => (STYLE, include_str!("status/page/style.css")),
        "/status/icon.svg" => ("image/svg+xml", include_str!("status/page/icon.svg")),
        "/status/decisions.js" => (SCRIPT, include_str!("status/page/decisions.js")),
        "/status/elements.js" => (SCRIPT, include_str!("status/page/elements.js")),
        "/status/filter.js" => (SCRIPT, include_str!("status/page/filter.js")),
        "/status/findings.js" => (SCRIPT, include_str!("status/page/findings.js")),
        "/status/main.js" => (SCRIPT, include_str!("status/page/main.js")),
        "/status/notices.js" => (SCRIPT, include_str!("status/page/notices.js")),
        "/status/overview.js" => (SCRIPT, include_str!("status/page/overview.js")),
        "/status/waivers.js" => (SCRIPT, include_str!("status/page/waivers.js")),
        "/status/would-deny.js" => (SCRIPT, include_str!("status/page/would-deny.js")),
        _ => return None,
    })
}

/// With Trusted Types and no policy, the browser refuses to turn any string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

impl Observers {
    /// Answers a request for this replica's own page.
    pub fn status(&self, request: &Parts, peer: SocketAddr) -> Response {
        let in_force = self.totals.in_force.load_full();
        let (configuration, activity) = (
            || Configuration::of(&in_force),
            || Activity::of(self, &in_force),
        );
        match request.uri.path() {
            CONFIGURATION_PATH => for_local_caller(request, peer, || json(configuration)),
            ACTIVITY_PATH => for_local_caller(request, peer, || json(activity)),
            _ => page(request, peer, || {
                let reading = Reading {
                    configuration: configuration().into(),
                    activity: activity().into(),
                };
                (
                    vec![Replica {
                        name: None,
                        contact: Contact::Answering,
                        reading: Some((reading, Duration::ZERO)),
                    }],
                    None,
                )
            }),
        }
    }
}

/// Answers with one of the page's files, or with the view of the `replicas` and the problem of listing them.
pub fn page(
    request: &Parts,
    peer: SocketAddr,
    replicas: impl FnOnce() -> (Vec<Replica>, Option<String>),
) -> Response {
    for_local_caller(request, peer, || {
        match (request.uri.path(), file(request.uri.path())) {
            (_, Some((kind, content))) => {
                response(StatusCode::OK, HeaderValue::from_static(kind), content)
            }
            (VIEW_PATH, _) => json(|| {
                let (replicas, problem) = replicas();
                // A Pod's name needs no decoding.
                let only = request
                    .uri
                    .query()
                    .and_then(|query| query.strip_prefix("replica="));
                view::view(
                    &replicas,
                    problem.as_deref(),
                    only.filter(|name| !name.is_empty()),
                )
            }),
            _ => plain_text(StatusCode::NOT_FOUND, "not found"),
        }
    })
}

fn for_local_caller(
    request: &Parts,
    peer: SocketAddr,
    respond: impl FnOnce() -> Response,
) -> Response {
    if !is_local(peer.ip(), &request.headers) {
        return plain_text(
            StatusCode::FORBIDDEN,
            "the status page is served only on localhost; reach it with `admission-gateway dashboard`",
        );
    }
    let mut response = respond();
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Thousands of routes take milliseconds, which this worker's reviews must not wait for.
fn json<T: Serialize>(report: impl FnOnce() -> T) -> Response {
    match block_in_place(|| serde_json::to_vec(&report())) {
        Ok(body) => response(
            StatusCode::OK,
            HeaderValue::from_static("application/json"),
            body,
        ),
        Err(error) => plain_text(StatusCode::INTERNAL_SERVER_ERROR, error),
    }
}

/// The `Host` keeps out a web page whose name was made to resolve to loopback. A sidecar proxy
/// makes every caller look local, so a request that says it was forwarded is refused too.
fn is_local(peer: IpAddr, headers: &HeaderMap) -> bool {
    let is_loopback = |address: IpAddr| address.to_canonical().is_loopback();
    let authority =
        (headers.get(header::HOST)).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let names_loopback = authority.is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(is_loopback)
    });
    let forwarded = ["forwarded", "x-forwarded-for"]
        .iter()
        .any(|name| headers.contains_key(*name));
    is_loopback(peer) && names_loopback && !forwarded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_the_peer_and_the_host_must_be_loopback() {
        for (peer, host, expected) in [
            ("127.0.0.1", "localhost:9090", true),
            ("127.0.0.1", "LocalHost", true),
            ("::1", "[::1]:9090", true),
            ("::ffff:127.0.0.1", "127.0.0.1:1234", true),
            ("192.0.2.1", "localhost:9090", false),
            ("::ffff:192.0.2.1", "127.0.0.1", false),
            ("127.0.0.1", "gateway.example", false),
            ("127.0.0.1", "localhost.example", false),
            ("127.0.0.1", "127.0.0.1.example:9090", false),
            ("127.0.0.1", "0.0.0.0:9090", false),
            ("127.0.0.1", "", false),
        ] {
            let headers = HeaderMap::from_iter([(header::HOST, host.parse().unwrap())]);
            assert_eq!(
                is_local(peer.parse().unwrap(), &headers),
                expected,
                "{peer} {host}"
            );
        }
        assert!(!is_local([127, 0, 0, 1].into(), &HeaderMap::new()));
    }
}
