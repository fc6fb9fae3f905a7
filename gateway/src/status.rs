//! The status page. It shows every tenant's decisions, so only loopback callers get it.

mod recent;
mod report;
mod summary;

use std::net::{IpAddr, SocketAddr};
use std::time::SystemTime;

use http::header::{self, HeaderValue};
use http::uri::Authority;
use http::{HeaderMap, Request, StatusCode};
use hyper::body::Incoming;
use serde::Serialize;
use tokio::task::block_in_place;

use self::recent::Recent;
use crate::decision::Decision;
use crate::response::{Response, plain_text, response};
use crate::snapshot::Snapshots;
use crate::telemetry::tally::Tally;

const SCRIPT: &str = "text/javascript; charset=utf-8";
/// Path, content type and content.
const FILES: [(&str, &str, &str); 7] = [
    (
        "/",
        "text/html; charset=utf-8",
        include_str!("status/page/index.html"),
    ),
    (
        "/status/style.css",
        "text/css; charset=utf-8",
        include_str!("status/page/style.css"),
    ),
    (
        "/status/icon.svg",
        "image/svg+xml",
        include_str!("status/page/icon.svg"),
    ),
    (
        "/status/main.js",
        SCRIPT,
        include_str!("status/page/main.js"),
    ),
    (
        "/status/elements.js",
        SCRIPT,
        include_str!("status/page/elements.js"),
    ),
    (
        "/status/overview.js",
        SCRIPT,
        include_str!("status/page/overview.js"),
    ),
    (
        "/status/decisions.js",
        SCRIPT,
        include_str!("status/page/decisions.js"),
    ),
];

/// With Trusted Types and no policy, the browser refuses to turn any string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub(crate) struct Status {
    tally: &'static Tally,
    recent: Recent,
    started: SystemTime,
}

impl Status {
    pub(crate) fn start(snapshots: Snapshots) -> Self {
        Self {
            tally: Tally::of_process(snapshots),
            recent: Recent::default(),
            started: SystemTime::now(),
        }
    }

    pub(crate) fn observe(&self, decision: &Decision) {
        self.recent.remember(decision);
    }

    pub(crate) fn respond(&self, request: &Request<Incoming>, peer: SocketAddr) -> Response {
        if !is_local(peer.ip(), request.headers()) {
            return plain_text(
                StatusCode::FORBIDDEN,
                "the status page is served only on localhost; reach it with `kubectl port-forward`",
            );
        }
        let mut response = match request.uri().path() {
            "/status/configuration.json" => json(|| report::configuration(&self.tally.layout())),
            "/status/activity.json" => {
                json(|| report::activity(self.tally, &self.recent, self.started))
            }
            path => match FILES.into_iter().find(|(at, ..)| *at == path) {
                Some((_, kind, content)) => {
                    response(StatusCode::OK, HeaderValue::from_static(kind), content)
                }
                None => plain_text(StatusCode::NOT_FOUND, "not found"),
            },
        };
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
