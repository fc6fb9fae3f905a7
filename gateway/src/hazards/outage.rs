//! What an outage would block.

use admission_gateway_config::{Backend, Config, Fault, Operation};

use super::Routed;
use crate::call::fails_closed;
use crate::registration::Plan;
use crate::routing::rule::coverage::{
    WRITES, covers, covers_namespace, covers_unlabelled, mentions,
};

/// What the cluster needs in order to run at all: group, resource, and what stops without it.
const VITAL: [(&str, &str, &str); 3] = [
    ("", "nodes", "Nodes can't join"),
    (
        "certificates.k8s.io",
        "certificatesigningrequests",
        "kubelets can't get or renew their certificates",
    ),
    (
        "coordination.k8s.io",
        "leases",
        "controllers lose their leadership",
    ),
];

/// Where a blocking route stands in the way of its own recovery, or of the cluster's.
pub(super) fn lockouts(config: &Config, routed: &Routed<'_>) -> Vec<Fault> {
    let (route, registration) = (routed.route, &config.registration);
    let matcher = &route.matcher;
    let blocking: Vec<_> = (routed.backends.iter())
        .filter(|backend| fails_closed(route.action, backend.failure_policy))
        .collect();
    if blocking.is_empty() || !covers_unlabelled(matcher) {
        return Vec::new();
    }
    let is_exempt = |group, name| {
        let mut exempt = registration.exempt.group_resources();
        exempt.any(|exempt| exempt == (group, name))
    };
    let mut messages = Vec::new();
    for (group, name, consequence) in VITAL {
        if covers(matcher, group, name, WRITES)
            && !is_exempt(group, name)
            && !mentions(matcher, name)
        {
            let written = format!("{name}.{group}");
            messages.push(format!(
                "this route fails closed on {name}, so in an outage {consequence}; narrow its \
                 rules, add `{}` to registration.exempt.resources, or use `failurePolicy: Ignore`",
                written.trim_end_matches('.')
            ));
        }
    }
    if covers(matcher, "", "pods", &[Operation::Create]) && !is_exempt("", "pods") {
        let own = registration.service.iter();
        let own = own.map(|service| (service.namespace.clone(), "the gateway"));
        let of_backends = blocking.iter().flat_map(|backend| {
            namespaces_of(backend).map(|namespace| (namespace, backend.name.as_str()))
        });
        let system = ("kube-system".to_owned(), "the cluster's own components");
        let mut settled = registration.exempt_namespaces();
        for (namespace, tenant) in own.chain(of_backends).chain([system]) {
            if !settled.contains(&namespace) && covers_namespace(matcher, &namespace) {
                messages.push(format!(
                    "this route fails closed on Pods in namespace {namespace}, so in an outage the \
                     Pods of {tenant} can't be created again; add `{namespace}` to \
                     registration.exempt.namespaces, or leave it out with a namespaceSelector"
                ));
                settled.push(namespace);
            }
        }
    }
    let hazard = |message| routed.hazard("match.rules", message);
    messages.into_iter().map(hazard).collect()
}

/// The namespaces in URLs such as `https://name.namespace.svc`.
fn namespaces_of(backend: &Backend) -> impl Iterator<Item = String> {
    let urls = backend.connection().into_iter();
    urls.flat_map(|(_, connection)| connection.all_urls())
        .filter_map(|text| {
            let url = url::Url::parse(text).ok()?;
            let labels: Vec<_> = url.domain()?.split('.').collect();
            let svc = labels.iter().skip(2).position(|label| *label == "svc")?;
            Some(labels[svc + 1].to_owned())
        })
}

/// Where a fail-closed entry must be wider than its routes.
pub(super) fn widened(config: &Config, plan: &Plan) -> Vec<Fault> {
    let hazards = plan.widened(config).into_iter().map(|widened| {
        let place = format!("routes[{}]", widened.route);
        let (wider, too) = (
            "so the registration is wider than the route, and an outage of the gateway blocks",
            "requests that the route would leave out",
        );
        match widened.clause {
            None => Fault::new(
                format!("{place}.backends"),
                "this route's mutators fail open, but share an entry with one that fails closed, \
                 so an outage of the gateway blocks this route's requests too; set \
                 `dedicated: true` on them, or on the other",
            ),
            Some(key @ "matchConditions") => Fault::new(
                format!("{place}.match.{key}"),
                format!(
                    "the gateway evaluates the {key}, {wider} {too}; list them under \
                     the backend's `apiServerConditions` too, with `dedicated: true`"
                ),
            ),
            Some(key) => Fault::new(
                format!("{place}.match.{key}"),
                format!(
                    "the other routes of its entry lack this {key}, {wider} {too}; give them \
                     the same selector, or set `dedicated: true` on this route's backends"
                ),
            ),
        }
    });
    hazards.collect()
}
