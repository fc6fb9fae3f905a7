//! The status page. It shows every tenant's decisions, so only loopback callers get it.

mod recent;
mod report;
mod summary;
mod would_deny;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::SystemTime;

use http::header::{self, HeaderValue};
use http::uri::Authority;
use http::{HeaderMap, Request, StatusCode};
use hyper::body::Incoming;
use serde::Serialize;
use tokio::task::block_in_place;

use self::recent::Recent;
pub(crate) use self::recent::Shown;
use self::would_deny::WouldDeny;
use crate::cluster::replicas::{ACTIVITY_PATH, CONFIGURATION_PATH};
use crate::engine::decision::Decision;
use crate::engine::snapshot::Snapshots;
use crate::observe::health::Health;
use crate::observe::response::{Response, plain_text, response};
use crate::observe::totals::Totals;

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
        "/status/main.js" => (SCRIPT, include_str!("status/page/main.js")),
        "/status/merge.js" => (SCRIPT, include_str!("status/page/merge.js")),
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

pub(crate) struct Status {
    totals: Arc<Totals>,
    health: Arc<Health>,
    recent: Recent,
    would_deny: Arc<WouldDeny>,
    started: SystemTime,
}

impl Status {
    pub(super) fn start(totals: Arc<Totals>, health: Arc<Health>, snapshots: Snapshots) -> Self {
        Self {
            totals,
            health,
            recent: Recent::default(),
            would_deny: WouldDeny::start(snapshots),
            started: SystemTime::now(),
        }
    }

    pub(crate) fn observe(&self, decision: &Decision) -> Shown {
        let shown = self.recent.remember(decision);
        self.would_deny.remember(decision, &shown.summary);
        shown
    }

    pub(crate) fn add_shadows(&self, shown: &Shown, decision: &Decision) {
        self.recent.amend(shown, decision);
    }

    pub(crate) fn respond(&self, request: &Request<Incoming>, peer: SocketAddr) -> Response {
        page(request, peer, |path| match path {
            CONFIGURATION_PATH => Some(json(|| report::configuration(&self.totals.snapshot()))),
            ACTIVITY_PATH => Some(json(|| report::activity(self))),
            _ => None,
        })
    }
}

/// Answers a local caller with one of the page's files, or with what `data` has for the path.
pub(crate) fn page(
    request: &Request<Incoming>,
    peer: SocketAddr,
    data: impl FnOnce(&str) -> Option<Response>,
) -> Response {
    if !is_local(peer.ip(), request.headers()) {
        return plain_text(
            StatusCode::FORBIDDEN,
            "the status page is served only on localhost; reach it with `admission-gateway dashboard`",
        );
    }
    let path = request.uri().path();
    let mut response = match file(path) {
        Some((kind, content)) => response(StatusCode::OK, HeaderValue::from_static(kind), content),
        None => data(path).unwrap_or_else(|| plain_text(StatusCode::NOT_FOUND, "not found")),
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

/// Thousands of routes take milliseconds, which this worker's reviews must not wait for.
pub(crate) fn json<T: Serialize>(report: impl FnOnce() -> T) -> Response {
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
