//! Checks of one backend.

use std::collections::HashSet;
use std::time::Duration;

use super::{Checker, names, route, view};
use crate::BackendKind::{Grpc, Http};
use crate::{Backend, Cel, Connection, ReinvocationPolicy, ReviewVersion, SideEffects};

/// Each variable takes some of the stack while the validations are evaluated.
const MAX_VARIABLES: usize = 100;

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
    at.require(
        backend.kinds().count() == 1,
        "needs exactly one of `http`, `grpc`, `imagePolicy`, `cel`, `podSecurity` and `ownership`",
    );
    at.about(backend.owner.as_deref(), backend.description.as_deref());
    if let Some((key, settings)) = backend.connection() {
        connection(settings, key == "grpc", at.at(key));
    }
    if let Some(settings) = &backend.cel {
        cel(settings, at.at("cel"));
    }
    let can_mutate = matches!(backend.kind(), Some(Http(_) | Grpc(_)) | None);
    let whole_request = backend.view.only.is_none() && backend.view.omit.is_empty();
    let timeouts = Duration::from_millis(1)..=Duration::from_secs(30);
    at.at("timeout").require(
        timeouts.contains(&backend.timeout.0),
        "must be between 1ms and 30s, the most that the API server waits",
    );
    at.at("cache").require(
        backend.cache.is_none() || backend.side_effects == SideEffects::None,
        "needs `sideEffects: None`: a cached verdict would skip the side effect",
    );
    at.at("hedgeAfter").require(
        backend.hedge_after.is_none() || backend.side_effects == SideEffects::None,
        "needs `sideEffects: None`: the second copy would repeat the side effect",
    );
    at.at("hedgeAfter").require(
        backend.hedge_after.is_none() || backend.connection().is_some(),
        "is for `http`, `grpc` and `imagePolicy` backends",
    );
    at.at("hedgeAfter").require(
        (backend.hedge_after)
            .is_none_or(|after| (*timeouts.start()..backend.timeout.0).contains(&after.0)),
        "must be at least 1ms, and less than `timeout`",
    );
    at.at("mutating").require(
        !backend.mutating || can_mutate,
        "only `http` and `grpc` backends can mutate",
    );
    at.at("view").require(
        !backend.mutating || whole_request,
        "`only` and `omit` are for validators: a mutator could overwrite what it was not shown",
    );
    at.at("view").require(
        backend.pod_security.is_none() || whole_request,
        "`only` and `omit` would let a Pod pass the checks of what they hide",
    );
    at.at("reinvocationPolicy").require(
        backend.mutating || backend.reinvocation_policy == ReinvocationPolicy::Never,
        "needs `mutating: true`",
    );
    at.at("patchPaths").require(
        backend.mutating || backend.patch_paths.is_none(),
        "needs `mutating: true`",
    );
    at.at("reviewVersion").require(
        matches!(backend.kind(), Some(Http(_))) || backend.review_version == ReviewVersion::V1,
        "is for `http` backends",
    );
    at.at("apiServerConditions").require(
        backend.dedicated || backend.api_server_conditions.is_empty(),
        "needs `dedicated: true`",
    );
    at.at("maxConcurrency")
        .require(backend.max_concurrency > 0, "must be more than zero");
    at.at("maxReplyBytes").require(
        backend.max_reply_bytes.0 >= 256,
        "must be at least 256 bytes",
    );
    // One of an entry's 64 conditions leaves out the exempt resources.
    let conditions = &backend.api_server_conditions;
    route::conditions(conditions, 63, at.at("apiServerConditions"));
    view::check(&backend.view, at.at("view"));
    let patch_paths = backend.patch_paths.as_deref().unwrap_or_default();
    at.each("patchPaths", patch_paths, |pointer, mut at| {
        at.require(
            pointer.0[0] != "object",
            "patch paths start inside the object: /spec, not /object/spec",
        );
    });
}

fn cel(cel: &Cel, mut at: Checker<'_>) {
    at.at("validations").require(
        !cel.validations.is_empty() || !cel.audit_annotations.is_empty(),
        "needs at least one validation",
    );
    at.require(
        cel.params.is_none() || cel.param_objects.is_none(),
        "takes `params` or `paramObjects`, not both",
    );
    if let Some(objects) = cel.param_objects.as_ref().filter(|all| all.per_namespace) {
        at.each("paramObjects.items", &objects.items, |item, mut at| {
            let namespace = item.0["metadata"]["namespace"].as_str();
            at.require(
                namespace.is_some_and(names::is_dns_label),
                "needs a `metadata.namespace`",
            );
        });
    }
    route::conditions(&cel.match_conditions, 64, at.at("matchConditions"));
    let mut keys = HashSet::new();
    at.each("auditAnnotations", &cel.audit_annotations, |one, mut at| {
        let mut at = at.at("key");
        at.require(
            names::is_name(&one.key, 63),
            "must be up to 63 letters and digits, with `.`, `_` or `-` between them",
        );
        at.require(keys.insert(&one.key), "is listed twice");
    });
    at.at("variables").require(
        cel.variables.len() <= MAX_VARIABLES,
        format!("takes at most {MAX_VARIABLES} variables"),
    );
    let mut seen = HashSet::new();
    at.each("variables", &cel.variables, |variable, mut at| {
        let name = &variable.name;
        let is_identifier = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        at.at("name").require(
            is_identifier,
            "must be letters, digits and `_`, and not start with a digit",
        );
        at.new_name(name, &mut seen);
    });
    at.each("validations", &cel.validations, |validation, mut at| {
        let message = validation.message.as_deref().map(str::trim);
        let is_one_line = message.is_none_or(|text| !text.is_empty() && !text.contains('\n'));
        at.at("message")
            .require(is_one_line, "must be one line of text");
    });
}

fn connection(connection: &Connection, grpc: bool, mut at: Checker<'_>) {
    at.require(
        connection.url.is_some() == connection.urls.is_empty(),
        "needs either `url` or `urls`",
    );
    let tls_settings = connection.ca_file.is_some()
        || connection.ca_bundle.is_some()
        || connection.ca_bundle_from.is_some()
        || connection.server_name.is_some()
        || connection.cert_file.is_some();
    at.each_url(connection, |text, mut at| {
        let Some(url) = at.url(text) else { return };
        at.require(
            url.scheme() == "https" || !tls_settings,
            "must be https, or the TLS settings beside it would do nothing",
        );
        at.require(
            !grpc || (url.path() == "/" && url.query().is_none()),
            "a gRPC URL has no path",
        );
    });
    at.require(
        connection.ca_file.is_none() || connection.ca_bundle.is_none(),
        "takes `caFile` or `caBundle`, not both",
    );
    if let Some(source) = &connection.ca_bundle_from {
        let (kind, name) = source
            .split_once("webhookconfiguration/")
            .unwrap_or_default();
        at.at("caBundleFrom").require(
            ["validating", "mutating"].contains(&kind) && names::is_dns_name(name),
            "must be validatingwebhookconfiguration/NAME or mutatingwebhookconfiguration/NAME",
        );
        at.at("caBundleFrom").require(
            connection.ca_file.is_none() && connection.ca_bundle.is_none(),
            "takes the place of `caFile` and `caBundle`",
        );
    }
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
