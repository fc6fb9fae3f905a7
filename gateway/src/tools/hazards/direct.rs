//! The hazards of a webhook as the API server calls it, with no gateway's exemptions.

use admission_gateway_config::{Match, Route};

use super::gaps::{BYPASSES, unlabelled_subresources};
use super::{Place, ResolvedRoute, clauses, no_effect, outage, secrets};
use crate::engine::routing::rule::coverage::{covers_namespace, mentions};
use crate::text::listed;

/// A condition that looks at more than the resource may leave out what recovery needs.
fn may_be_narrowed(matcher: &Match) -> bool {
    let clues = ["object", "request.name", "userinfo", "authorizer"];
    clues.into_iter().any(|word| mentions(matcher, word))
}

/// Whether it is sure to be asked about these Pods.
pub(crate) fn takes_pods(matcher: &Match, place: &Place) -> bool {
    outage::takes_pods(matcher, place) && !may_be_narrowed(matcher)
}

/// For one that fails closed.
pub(crate) fn locked_resources(matcher: &Match) -> Option<String> {
    let has_system_leases =
        covers_namespace(matcher, "kube-system") || covers_namespace(matcher, "kube-node-lease");
    let found = outage::critical_resources(matcher)
        .filter(|one| !may_be_narrowed(matcher) && (one.1 != "leases" || has_system_leases));
    let (names, consequences): (Vec<_>, Vec<_>) = found.map(|one| (one.1, one.2)).unzip();
    (!names.is_empty()).then(|| {
        format!(
            "it fails closed on {}, so while it is down {}; narrow its rules, or use `failurePolicy: Ignore`",
            listed(&names), listed(&consequences)
        )
    })
}

/// For a validator. `beside` is all that its server takes.
pub(crate) fn bypasses(matcher: &Match, beside: &[&Match]) -> Vec<String> {
    let open = BYPASSES.into_iter().filter(|bypass| {
        bypass.threatens(matcher, |_| false)
            && !beside.iter().any(|other| bypass.is_closed_by(other))
    });
    let (commands, resources): (Vec<_>, Vec<_>) = open
        .map(|one| (format!("`kubectl {}`", one.command), one.resource))
        .unzip();
    let unseen = (!commands.is_empty()).then(|| {
        format!(
            "it is not asked about {}, so whatever it checks in containers can be changed that way; if it checks those, add UPDATE of {} to its rules",
            listed(&commands), listed(&resources)
        )
    });
    let unlabelled = as_route(matcher, unlabelled_subresources).map(|fault| fault.message);
    unseen.into_iter().chain(unlabelled).collect()
}

pub(crate) fn secrets(matcher: &Match) -> Option<String> {
    secrets::wildcard(matcher).map(|_| {
        "a wildcard sends it the values of Secrets; name the resources that it needs, or add the match \
         condition `request.resource.resource != 'secrets'`".into()
    })
}

pub(crate) fn without_effect(matcher: &Match) -> Vec<String> {
    let faults = as_route(matcher, |route| {
        [no_effect::of(route), clauses::of(route)].concat()
    });
    faults.into_iter().map(|fault| fault.message).collect()
}

fn as_route<T>(matcher: &Match, find: impl FnOnce(&ResolvedRoute<'_>) -> T) -> T {
    let route = &Route {
        matcher: matcher.clone(),
        ..Route::default()
    };
    find(&ResolvedRoute {
        index: 0,
        route,
        backends: Vec::new(),
    })
}
