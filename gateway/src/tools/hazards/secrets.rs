//! Secrets and credentials that go further than anyone has asked for.

use admission_gateway_config::{Config, Fault, Match, Operation, View};

use super::ResolvedRoute;
use crate::engine::routing::rule::coverage::{mentions, takes};
use crate::tools::exempts_resource;

/// The rule that takes Secrets although nothing names them.
pub(super) fn wildcard(matcher: &Match) -> Option<usize> {
    use Operation::{Create, Delete, Update};
    let core = matcher.rules.iter().filter(|rule| rule.takes_group(""));
    let mut named = core.flat_map(|rule| &rule.resources);
    let is_deliberate = named.any(|written| written == "secrets") || mentions(matcher, "secret");
    let mut rules = matcher.rules.iter();
    (rules.position(|rule| takes(rule, "", "secrets", &[Create, Update, Delete])))
        .filter(|_| !is_deliberate)
}

pub(super) fn sent_by_wildcard(config: &Config, resolved: &ResolvedRoute<'_>) -> Vec<Fault> {
    let are_kept_away = exempts_resource(config, "", "secrets")
        || (resolved.route.team.as_ref()).is_some_and(|team| !team.allow.secrets);
    let Some(index) = wildcard(&resolved.route.matcher).filter(|_| !are_kept_away) else {
        return Vec::new();
    };
    let shadows = config.backends.iter().filter(|backend| {
        (backend.shadow_of.as_ref()).is_some_and(|name| resolved.route.backends.contains(name))
    });
    let called = resolved.backends.iter().copied().chain(shadows);
    let receivers = called.filter(|backend| {
        (backend.http.is_some() || backend.grpc.is_some())
            && backend.view.shows_secrets(&View::SECRET_PLACES[..2])
    });
    let hazards = receivers.map(|backend| {
        let message = format!(
            "this wildcard sends the values of Secrets to {}; set `view: {{redactSecrets: \
             true}}` on it, or add a rule that names `secrets` if it needs them",
            backend.name
        );
        resolved.hazard(&format!("match.rules[{index}].resources"), message)
    });
    hazards.collect()
}

/// Whoever reaches the gateway can have it call the backend, with whatever proves the gateway's identity.
pub(super) fn borrowed_credentials(config: &Config) -> Vec<Fault> {
    if config.server.tls.client_ca_file.is_some() {
        return Vec::new();
    }
    let hazards = config.backends.iter().enumerate().filter_map(|(index, backend)| {
        // A team can't set what the remedy needs, so its files must not fail the admin's check.
        let (kind, connection) = backend.connection().filter(|_| backend.team.is_none())?;
        let mut headers = connection.headers.keys();
        let (_, key) = [
            (connection.token_file.is_some(), "tokenFile"),
            (connection.cert_file.is_some(), "certFile"),
            (headers.any(|name| name.eq_ignore_ascii_case("authorization")), "headers"),
        ]
        .into_iter()
        .find(|(is_set, _)| *is_set)?;
        let message = format!(
            "whoever reaches the gateway's port can call {} through it, with these credentials and past \
             its NetworkPolicy; set server.tls.clientCaFile, so that only the API server can call",
            backend.name
        );
        Some(Fault::new(format!("backends[{index}].{kind}.{key}"), message))
    });
    hazards.collect()
}
