//! A parked webhook has a match condition that is false while the gateway's account has a certain right.
//! The chart grants that only while it enforces the webhook, so an uninstall wakes it.

use admission_gateway_config::builtin::ADMISSION_GROUP;
use admission_gateway_config::{Action, Config, Match, MatchCondition, Service};

use super::webhook::Webhook;
use crate::engine::routing::rule::coverage::contains;

const START: &str = "authorizer.serviceAccount(";

/// The right that a parked webhook asks about.
pub(crate) struct Parking {
    pub(crate) namespace: String,
    /// The chart gives its Service the same name.
    pub(crate) account: String,
    pub(crate) verb: String,
}

/// `source` is as in `caBundleFrom`. The verb holds the URL, which the webhook and its backend have in common,
/// and how many webhooks of the source have that URL, since all of them must be enforced.
pub(crate) fn condition(
    gateway: &Service,
    source: &str,
    url: &str,
    count: usize,
) -> MatchCondition {
    let (kind, name) = source.split_once('/').unwrap_or_default();
    let (namespace, account, url) = (&gateway.namespace, &gateway.name, url.replace('\'', r"\'"));
    let may = |verb: &str| {
        format!(
            "{START}'{namespace}', '{account}').group('{ADMISSION_GROUP}').resource('{kind}s')\
             .name('{name}').check('{verb}').allowed()"
        )
    };
    MatchCondition {
        name: "admission-gateway.internal/parked".into(),
        // An account that may do anything, as in a cluster without RBAC, proves nothing by its right.
        expression: format!(
            "!{} || {}",
            may(&format!("enforce:{url}#{count}")),
            may("anything")
        ),
    }
}

impl Parking {
    pub(crate) fn of(condition: &MatchCondition) -> Option<Self> {
        let rest = condition
            .expression
            .trim()
            .strip_prefix('!')?
            .strip_prefix(START)?;
        match Vec::from_iter(rest.split(['\'', '"']).skip(1).step_by(2))[..] {
            [namespace, account, ADMISSION_GROUP, _, _, verb, ..] => Some(Self {
                namespace: namespace.into(),
                account: account.into(),
                verb: verb.into(),
            }),
            _ => None,
        }
    }
}

/// Says so if a parked webhook would take requests that the routes to its backend don't.
pub(super) fn behind(config: &Config, source: &str, webhook: &Webhook) -> Option<String> {
    let verb = webhook.parking()?.verb;
    let (url, _) = verb.strip_prefix("enforce:")?.rsplit_once('#')?;
    let backends = config.backends.iter().filter(|backend| {
        let mut connection = backend.http.iter();
        connection.any(|to| {
            to.ca_bundle_from.as_deref() == Some(source) && to.url.as_deref() == Some(url)
        })
    });
    let names = Vec::from_iter(backends.map(|backend| &backend.name));
    let mut routes = Vec::from_iter(&config.routes);
    routes.retain(|route| route.backends.iter().any(|name| names.contains(&name)));
    // Otherwise the chart grants no right, and the webhook is awake.
    let first = routes
        .first()
        .filter(|_| routes.iter().all(|one| one.action == Action::Deny))?;
    let taken = webhook.matcher(&mut Vec::new());
    let is_covered = taken.rules.iter().all(|rule| {
        let one = Match {
            rules: vec![rule.clone()],
            ..taken.clone()
        };
        routes.iter().any(|route| contains(&route.matcher, &one))
    });
    let has_moved = !webhook
        .client_config
        .url()
        .is_ok_and(|now| now.as_str() == url);
    (has_moved || !is_covered).then(|| {
        format!(
            "the route {} is behind the parked webhook {} of {source}, which takes other requests or has another URL; import it again",
            first.name, webhook.name
        )
    })
}
