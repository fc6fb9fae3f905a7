//! Checks of one backend.

use std::time::Duration;

use super::{Checker, names, route, view};
use crate::{Backend, Connection, ReinvocationPolicy, ReviewVersion, SideEffects};

/// Headers that belong to the protocol.
const RESERVED_HEADERS: [&str; 7] = [
    "connection",
    "content-length",
    "content-type",
    "grpc-timeout",
    "te",
    "transfer-encoding",
    "upgrade",
];

pub(super) fn check(backend: &Backend, mut at: Checker<'_>) {
    let remote = [&backend.http, &backend.grpc, &backend.image_policy];
    let kinds = remote.into_iter().flatten().count() + usize::from(backend.ownership.is_some());
    at.require(
        kinds == 1,
        "needs exactly one of `http`, `grpc`, `imagePolicy` and `ownership`",
    );
    if let Some((key, settings)) = backend.connection() {
        connection(settings, key == "grpc", at.at(key));
    }
    let can_mutate = backend.image_policy.is_none() && backend.ownership.is_none();
    let whole_request = backend.view.only.is_none() && backend.view.omit.is_empty();
    let timeouts = Duration::from_millis(1)..=Duration::from_secs(30);
    for (key, holds, message) in [
        (
            "timeout",
            timeouts.contains(&backend.timeout.0),
            "must be between 1ms and 30s, the most that the API server waits",
        ),
        (
            "cache",
            backend.cache.is_none() || backend.side_effects == SideEffects::None,
            "needs `sideEffects: None`: a cached verdict would skip the side effect",
        ),
        (
            "mutating",
            !backend.mutating || can_mutate,
            "only `http` and `grpc` backends can mutate",
        ),
        (
            "view",
            !backend.mutating || whole_request,
            "`only` and `omit` are for validators: a mutator could overwrite what it was not shown",
        ),
        (
            "reinvocationPolicy",
            backend.mutating || backend.reinvocation_policy == ReinvocationPolicy::Never,
            "needs `mutating: true`",
        ),
        (
            "patchPaths",
            backend.mutating || backend.patch_paths.is_none(),
            "needs `mutating: true`",
        ),
        (
            "reviewVersion",
            backend.http.is_some() || backend.review_version == ReviewVersion::V1,
            "is for `http` backends",
        ),
        (
            "apiServerConditions",
            backend.dedicated || backend.api_server_conditions.is_empty(),
            "needs `dedicated: true`",
        ),
        (
            "maxConcurrency",
            backend.max_concurrency > 0,
            "must be more than zero",
        ),
        (
            "maxReplyBytes",
            backend.max_reply_bytes.0 >= 256,
            "must be at least 256 bytes",
        ),
    ] {
        at.at(key).require(holds, message);
    }
    // One of an entry's 64 conditions leaves out the exempt resources.
    route::conditions(
        &backend.api_server_conditions,
        63,
        at.at("apiServerConditions"),
    );
    view::check(&backend.view, at.at("view"));
    let patch_paths = backend.patch_paths.as_deref().unwrap_or_default();
    at.each("patchPaths", patch_paths, |pointer, mut at| {
        at.require(
            pointer.0[0] != "object",
            "patch paths start inside the object: /spec, not /object/spec",
        );
    });
}

fn connection(connection: &Connection, grpc: bool, mut at: Checker<'_>) {
    at.require(
        connection.url.is_some() == connection.urls.is_empty(),
        "needs either `url` or `urls`",
    );
    let tls_settings = connection.ca_file.is_some()
        || connection.ca_bundle.is_some()
        || connection.server_name.is_some()
        || connection.cert_file.is_some();
    let check_url = |text: &String, mut at: Checker<'_>| {
        let Some(url) = at.url(text) else { return };
        at.require(
            url.scheme() == "https" || !tls_settings,
            "must be https, or the TLS settings beside it would do nothing",
        );
        at.require(
            !grpc || (url.path() == "/" && url.query().is_none()),
            "a gRPC URL has no path",
        );
    };
    if let Some(url) = &connection.url {
        check_url(url, at.at("url"));
    }
    at.each("urls", &connection.urls, check_url);
    at.require(
        connection.ca_file.is_none() || connection.ca_bundle.is_none(),
        "takes `caFile` or `caBundle`, not both",
    );
    at.require(
        connection.cert_file.is_some() == connection.key_file.is_some(),
        "`certFile` and `keyFile` go together",
    );
    at.at("caBundle").require(
        !matches!(connection.ca_bundle_pem(), Some(Err(_))),
        "is neither PEM nor base64",
    );
    if let Some(name) = &connection.server_name {
        at.at("serverName").require(
            names::is_dns_name(&name.to_lowercase()) || name.parse::<std::net::IpAddr>().is_ok(),
            "must be a DNS name or an IP address, without a port",
        );
    }
    for (name, value) in &connection.headers {
        let mut at = at.at("headers");
        let mut at = at.at(name);
        match http::HeaderName::try_from(name) {
            Err(_) => at.fault("is not a header name"),
            Ok(name) if RESERVED_HEADERS.contains(&name.as_str()) => {
                at.fault("is set by the gateway");
            }
            Ok(name) => at.require(
                name != http::header::AUTHORIZATION || connection.token_file.is_none(),
                "is set from `tokenFile`",
            ),
        }
        at.require(
            http::HeaderValue::try_from(value).is_ok(),
            "has a line break or another control character",
        );
    }
}
