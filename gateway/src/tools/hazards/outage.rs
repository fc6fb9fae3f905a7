//! What an outage would block.

use admission_gateway_backends::Labels;
use admission_gateway_config::{Action, Backend, Config, Fault, Match, Operation};

use super::ResolvedRoute;
use crate::engine::failures::fails_closed;
use crate::engine::plan::Plan;
use crate::engine::routing::rule::coverage::{
    NAME_LABEL, WRITES, covers, covers_namespace, covers_unlabelled, mentions,
};
use crate::engine::routing::template_action;
use crate::tools::{exempts_namespace, exempts_resource, qualified};

/// What the cluster needs in order to run at all: group, resource, and what stops without it.
const CRITICAL_RESOURCES: [(&str, &str, &str); 3] = [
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

/// Pods that must be able to start.
#[derive(Clone, Default)]
pub(crate) struct Place {
    pub(crate) namespace: String,
    pub(crate) namespace_labels: Labels,
    pub(crate) pod_labels: Labels,
}

impl Place {
    /// With no label but the one that every namespace has.
    pub(crate) fn named(namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            namespace_labels: [(NAME_LABEL.into(), namespace.into())].into(),
            pod_labels: Labels::new(),
        }
    }
}

pub(super) fn takes_pods(matcher: &Match, place: &Place) -> bool {
    covers(matcher, "", "pods", &[Operation::Create])
        && matcher.namespace_selector.matches(&place.namespace_labels)
        && matcher.object_selector.matches(&place.pod_labels)
        && !mentions(matcher, &place.namespace)
}

pub(super) fn critical_resources(
    matcher: &Match,
) -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    CRITICAL_RESOURCES.into_iter().filter(|(group, name, _)| {
        covers(matcher, group, name, WRITES)
            && covers_unlabelled(matcher)
            && !mentions(matcher, name)
    })
}

/// Finds what a blocking route would refuse in an outage, although recovery needs it.
pub(super) fn lockouts(config: &Config, resolved: &ResolvedRoute<'_>) -> Vec<Fault> {
    let (route, registration) = (resolved.route, &config.registration);
    let matcher = &route.matcher;
    let blocking: Vec<_> = (resolved.backends.iter())
        .filter(|backend| fails_closed(route.action, backend.failure_policy))
        .collect();
    if blocking.is_empty() {
        return Vec::new();
    }
    let mut messages = Vec::new();
    for (group, name, consequence) in critical_resources(matcher) {
        if route.team.is_none() && !exempts_resource(config, group, name) {
            messages.push(format!(
                "this route fails closed on {name}, so in an outage {consequence}; narrow its \
                 rules, add `{}` to registration.exempt.resources, or use `failurePolicy: Ignore`",
                qualified(name, group)
            ));
        }
    }
    if !exempts_resource(config, "", "pods") {
        let own = registration.service.iter();
        let own = own.map(|service| (service.namespace.clone(), "the gateway"));
        let of_backends = blocking.iter().flat_map(|backend| {
            namespaces_of(backend).map(|namespace| (namespace, backend.name.as_str()))
        });
        let system = ("kube-system".to_owned(), "the cluster's own components");
        let mut skipped = registration.exempt_namespaces();
        for (namespace, workload) in own.chain(of_backends).chain([system]) {
            if !skipped.contains(&namespace)
                && resolved.may_reach(&namespace)
                && takes_pods(matcher, &Place::named(&namespace))
            {
                let remedy = match route.team {
                    Some(_) => "leave them out with a selector".into(),
                    None => format!(
                        "add `{namespace}` to registration.exempt.namespaces, or leave it out with a namespaceSelector"
                    ),
                };
                messages.push(format!(
                    "this route fails closed on Pods in namespace {namespace}, so in an outage the \
                     Pods of {workload} can't be created again; {remedy}"
                ));
                skipped.push(namespace);
            }
        }
    }
    let hazard = |message| resolved.hazard("match.rules", message);
    messages.into_iter().map(hazard).collect()
}

fn blocks_workloads(resolved: &ResolvedRoute<'_>) -> bool {
    let action = template_action(resolved.route).unwrap_or(Action::Audit);
    (resolved.backends.iter()).any(|backend| fails_closed(action, backend.failure_policy))
}

/// Finds the workloads that could not be mended in an outage, although the route leaves their Pods out.
pub(super) fn workload_lockouts(config: &Config, resolved: &ResolvedRoute<'_>) -> Vec<Fault> {
    let (matcher, service) = (&resolved.route.matcher, &config.registration.service);
    let own = service.iter().map(|service| &*service.namespace);
    let locked = own.chain(["kube-system"]).filter(|&namespace| {
        let labels = [(NAME_LABEL.to_owned(), namespace.to_owned())].into();
        let has_pod_lockout = covers_unlabelled(matcher) && covers_namespace(matcher, namespace);
        blocks_workloads(resolved)
            && !has_pod_lockout
            && resolved.may_reach(namespace)
            && matcher.namespace_selector.matches(&labels)
            && !exempts_namespace(config, namespace)
    });
    let hazards = locked.map(|namespace| {
        let message = format!(
            "this route fails closed on all workloads in namespace {namespace}, so in an outage of \
             the gateway they can't be mended; add `{namespace}` to registration.exempt.namespaces, \
             or use `workloads: Warn`"
        );
        resolved.hazard("workloads", message)
    });
    hazards.collect()
}

/// The clauses that are about the Pod can't keep any workload away from the gateway.
pub(super) fn all_workloads(resolved: &ResolvedRoute<'_>) -> Option<Fault> {
    let matcher = &resolved.route.matcher;
    let key = if !matcher.object_selector.is_empty() {
        "objectSelector"
    } else if !matcher.match_conditions.is_empty() {
        "matchConditions"
    } else {
        return None;
    };
    let message = format!(
        "the API server can't apply this route's {key} to a Pod that is yet to be made, so an outage \
         of the gateway blocks every workload in the route's namespaces; select by namespace \
         instead, or use `workloads: Warn`"
    );
    blocks_workloads(resolved).then(|| resolved.hazard("workloads", message))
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

/// Finds the fail-closed entries that have to take more requests than their routes do.
pub(super) fn widened(config: &Config, plan: &Plan) -> Vec<Fault> {
    let mut found = plan.widened(config);
    // A team's entries never reach past its namespaces, and it has no way to narrow them.
    found.retain(|widened| config.routes[widened.route].team.is_none());
    let hazards = found.into_iter().map(|widened| {
        let place = format!("routes[{}]", widened.route);
        let Some(key) = widened.clause else {
            return Fault::new(
                format!("{place}.backends"),
                "this route's mutators fail open, but share an entry with one that fails closed, \
                 so an outage of the gateway blocks this route's requests too; set \
                 `dedicated: true` on them, or on the other",
            );
        };
        let cause = match key {
            "rules" => "the gateway evaluates the resourceNames".into(),
            "matchConditions" | "excludeRules" => format!("the gateway evaluates the {key}"),
            _ => format!("the other routes of its entry lack this {key}"),
        };
        let remedy = match key {
            "namespaceSelector" | "objectSelector" => {
                "give them the same selector, or set `dedicated: true` on this route's backends"
            }
            // `apiServerConditions` can't be combined with `workloads`.
            _ if config.routes[widened.route].workloads.is_some() => "select by namespace instead",
            "matchConditions" => {
                "list them under the backend's `apiServerConditions` too, with `dedicated: true`"
            }
            _ => "say it in the backend's `apiServerConditions` instead, with `dedicated: true`",
        };
        let message = format!(
            "{cause}, so the registration is wider than the route, and an outage of the \
             gateway blocks requests that the route would leave out; {remedy}"
        );
        Fault::new(format!("{place}.match.{key}"), message)
    });
    hazards.collect()
}
