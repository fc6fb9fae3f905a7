//! What a team's backends and routes may not be.

use super::Checker;
use crate::include::team_in;
use crate::{
    Backend, Config, Connection, Operation, ReinvocationPolicy, Rule, Scope, Team, builtin,
    split_resource,
};

const MAX_URLS: usize = 8;
const NEEDS_SECRETS: &str = "needs `allow: {secrets: true}` in the team's entry of `include`";

pub(super) fn check(config: &Config, root: &mut Checker<'_>) {
    let reserved = |name: &str, mut at: Checker<'_>| {
        if let Some(team) = team_in(name, &config.include) {
            let message = format!("names that start with `{team}.` are that team's");
            at.at("name").fault(message);
        }
    };
    root.each("backends", &config.backends, |one, at| match &one.team {
        Some(team) => backend(one, team, at),
        None => reserved(&one.name, at),
    });
    root.each("routes", &config.routes, |one, mut at| match &one.team {
        Some(team) => at.each("match.rules", &one.matcher.rules, |one, at| {
            rule(one, team, at)
        }),
        None => reserved(&one.name, at),
    });
}

fn backend(backend: &Backend, team: &Team, mut at: Checker<'_>) {
    let usual = Backend::default();
    at.at("mutating").require(
        !backend.mutating || team.allow.mutating,
        "needs `allow: {mutating: true}` in the team's entry of `include`",
    );
    at.at("reinvocationPolicy").require(
        backend.reinvocation_policy == ReinvocationPolicy::Never,
        "a team's mutator can't be called again, after the admin's",
    );
    at.at("dedicated").require(
        !backend.dedicated,
        "is for the admin's backends; a team has entries of its own already",
    );
    at.at("cel.paramObjects").require(
        backend.cel.iter().all(|cel| cel.param_objects.is_none()),
        "is for the admin's backends, since it multiplies a policy's cost; use `params`",
    );
    at.at("maxConcurrency").require(
        backend.max_concurrency <= usual.max_concurrency,
        "a team can only lower it",
    );
    at.at("maxReplyBytes").require(
        backend.max_reply_bytes <= usual.max_reply_bytes,
        "a team can only lower it",
    );
    if let Some((key, settings)) = backend.connection() {
        connection(settings, team, at.at(key));
    }
}

fn connection(connection: &Connection, team: &Team, mut at: Checker<'_>) {
    for (key, path) in [
        ("caFile", &connection.ca_file),
        ("certFile", &connection.cert_file),
        ("keyFile", &connection.key_file),
        ("tokenFile", &connection.token_file),
    ] {
        at.at(key).require(
            path.is_none(),
            "a team can't name a file of the gateway's; `caBundle` and `headers` need none",
        );
    }
    at.at("caBundleFrom").require(
        connection.ca_bundle_from.is_none(),
        "a team can't have the gateway read a webhook configuration; use `caBundle`",
    );
    // A proxy or a shared ingress would pick the destination by the `Host` header or the TLS name.
    let other_host = "a team can't name another host than its URL's";
    at.at("headers")
        .require(!connection.names_host(), other_host);
    at.at("serverName")
        .require(connection.server_name.is_none(), other_host);
    at.each_url(connection, |text, mut at| {
        let Ok(url) = url::Url::parse(text) else {
            return;
        };
        let is_own = team
            .service_at(&url)
            .is_some_and(|one| team.may_own(&one.namespace));
        at.require(
            is_own || team.is_allowed_host(&url),
            format!(
                "{} is neither a Service of team {}, written NAME.NAMESPACE.svc, nor in its `allow.hosts`",
                url.host_str().unwrap_or_default(),
                team.name
            ),
        );
    });
    at.at("urls").require(
        connection.urls.len() <= MAX_URLS,
        format!("a team's backend may have {MAX_URLS}"),
    );
}

/// Refuses what the rule names outright. What a wildcard would take is withheld from each request.
fn rule(rule: &Rule, team: &Team, mut at: Checker<'_>) {
    let only_namespaced = "a team's routes see only objects in its namespaces";
    at.at("scope")
        .require(rule.scope != Scope::Cluster, only_namespaced);
    at.each("resources", &rule.resources, |written, mut at| {
        let (name, subresource) = split_resource(written);
        let mut known = builtin::all().iter();
        let Some(known) = known.find(|one| one.name == name && rule.takes_group(one.group)) else {
            return;
        };
        let is_sensitive = matches!((name, subresource), ("secrets", _) | (_, "token"))
            || builtin::CONNECT_SUBRESOURCES.contains(&subresource)
            || known.group == builtin::RBAC_GROUP;
        if !known.namespaced {
            at.fault(format!("{name} are cluster-scoped, and {only_namespaced}"));
        } else if is_sensitive && !team.allow.secrets {
            at.fault(format!("{written} {NEEDS_SECRETS}"));
        }
    });
    at.at("operations").require(
        team.allow.secrets || !rule.operations.contains(&Operation::Connect),
        format!("CONNECT {NEEDS_SECRETS}"),
    );
}
