//! What applies in a namespace.

pub(crate) mod cluster;

use std::collections::BTreeSet;

use admission_gateway_backends::Labels;
use admission_gateway_config::{
    Action, Config, Exception, FailurePolicy, LabelSelector, Route, Rule, Scope, builtin,
    split_resource,
};
use jiff::Timestamp;
use serde::Serialize;

use self::cluster::Switches;
use super::{exempts_namespace, exempts_resource, qualified};
use crate::engine::routing::rule::coverage::{NAME_LABEL, WRITES, covers};
use crate::engine::routing::rule::lists;
use crate::engine::routing::selector::named_values;
use crate::engine::routing::template_action;
use crate::record::{Override, Phase};

/// One backend on one route.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Policy<'a> {
    pub(crate) backend: &'a str,
    pub(crate) route: &'a str,
    pub(crate) action: Action,
    /// The action as an override leaves it, or `Off`.
    pub(crate) in_force: String,
    #[serde(skip)]
    pub(crate) overridden: Option<&'a Override>,
    pub(crate) workloads: Option<Action>,
    pub(crate) existing_violations: Action,
    pub(crate) mutating: bool,
    pub(crate) failure_policy: FailurePolicy,
    /// One for each rule, such as `CREATE,UPDATE deployments.apps`.
    pub(crate) resources: Vec<String>,
    /// What else a request must satisfy.
    pub(crate) only_if: Vec<String>,
    pub(crate) owner: Option<&'a str>,
    pub(crate) description: Option<&'a str>,
    /// Those that have not ended.
    pub(crate) exceptions: Vec<&'a Exception>,
    /// Those that have, where they put an end to `existingViolations`.
    pub(crate) ended_exceptions: Vec<&'a Exception>,
}

/// The namespaces that the configuration tells apart by name. `*` stands for all others.
pub(crate) fn named_namespaces(config: &Config) -> BTreeSet<String> {
    let excepted = config.exceptions.iter().flat_map(|one| &one.namespaces);
    let of_teams = config.include.iter().flat_map(|one| &one.namespaces);
    let routes = config.routes.iter();
    let selected =
        routes.flat_map(|route| named_values(&route.matcher.namespace_selector, NAME_LABEL));
    let named = excepted.chain(of_teams).chain(selected).cloned();
    named
        .chain(config.registration.exempt_namespaces())
        .chain(["*".into()])
        .collect()
}

/// The empty name stands for objects without a namespace. Without `labels`, a route that selects by more than the namespace's name is listed with its selector.
pub(crate) fn in_namespace<'a>(
    config: &'a Config,
    namespace: &str,
    labels: Option<Labels>,
    switches: &'a Switches,
    now: Timestamp,
) -> Vec<Policy<'a>> {
    if exempts_namespace(config, namespace) {
        return Vec::new();
    }
    let positions = config.backend_positions();
    let mut policies = Vec::new();
    for route in &config.routes {
        let selector = &route.matcher.namespace_selector;
        let scope = if namespace.is_empty() {
            Scope::Cluster
        } else {
            Scope::Namespaced
        };
        let written = |rules: &[Rule]| {
            Vec::from_iter(
                rules
                    .iter()
                    .filter_map(|rule| in_scope(config, rule, scope)),
            )
        };
        let resources = written(&route.matcher.rules);
        let open = match scope {
            // Of all that has no namespace, the selector applies only to a Namespace.
            Scope::Cluster if covers(&route.matcher, "", "namespaces", WRITES) => {
                Some(selector.clone())
            }
            Scope::Cluster => Some(LabelSelector::default()),
            _ => open_terms(selector, namespace, labels.as_ref()),
        };
        let is_foreign = route
            .team
            .iter()
            .any(|team| scope == Scope::Cluster || !team.may_own(namespace));
        let Some(open) = open.filter(|_| !resources.is_empty() && !is_foreign) else {
            continue;
        };
        for &position in route.backends.iter().filter_map(|b| positions.get(&**b)) {
            let backend = &config.backends[position];
            let description = backend.description.as_deref();
            let (mut ended_exceptions, exceptions): (Vec<_>, _) = (config.exceptions.iter())
                .filter(|one| one.holds_in(namespace) && one.backends.contains(&backend.name))
                .partition(|one| one.has_ended(now));
            ended_exceptions.retain(|_| route.existing_violations == Action::Warn);
            let overridden = switches
                .overrides
                .iter()
                .find(|one| *one.backend == *backend.name);
            let in_force = match overridden.map(|one| one.action) {
                _ if switches.unregistered.contains(&Phase::of(backend)) => None,
                Some(cap) => cap.map(|cap| cap.min(route.action)),
                None => Some(route.action),
            };
            let conditions = backend.api_server_conditions.iter();
            policies.push(Policy {
                backend: &backend.name,
                route: &route.name,
                action: route.action,
                in_force: in_force.map_or("Off".into(), |action| format!("{action:?}")),
                overridden,
                workloads: template_action(route),
                existing_violations: route.existing_violations,
                mutating: backend.mutating,
                failure_policy: backend.failure_policy,
                resources: resources.clone(),
                only_if: only_if(route, &open, written(&route.matcher.exclude_rules))
                    .chain(conditions.map(|one| one.expression.clone()))
                    .collect(),
                owner: backend.owner_on([route]),
                description: description.or(route.description.as_deref()),
                exceptions,
                ended_exceptions,
            });
        }
    }
    policies
}

/// Whether the namespace may be the team's. Without `labels`, only its name can rule that out.
pub(crate) fn may_be_teams(
    config: &Config,
    team: &str,
    namespace: &str,
    labels: Option<Labels>,
) -> bool {
    let mut teams = config.include.iter().filter_map(|include| include.team());
    teams.any(|one| {
        let open = open_terms(&one.namespace_selector, namespace, labels.as_ref());
        one.name == team && one.may_own(namespace) && open.is_some()
    })
}

/// The terms that can't be decided for lack of `labels`, or `None` if another term rules the namespace out.
fn open_terms(
    selector: &LabelSelector,
    namespace: &str,
    labels: Option<&Labels>,
) -> Option<LabelSelector> {
    let is_known = |key: &String| labels.is_some() || key == NAME_LABEL;
    let (mut decidable, mut open) = (LabelSelector::default(), LabelSelector::default());
    (decidable.match_labels, open.match_labels) =
        (selector.match_labels.clone().into_iter()).partition(|(key, _)| is_known(key));
    (decidable.match_expressions, open.match_expressions) =
        (selector.match_expressions.iter().cloned()).partition(|term| is_known(&term.key));
    let mut labels = labels.cloned().unwrap_or_default();
    labels.insert(NAME_LABEL.into(), namespace.into());
    decidable.matches(&labels).then_some(open)
}

fn only_if<'a>(
    route: &'a Route,
    of_namespace: &'a LabelSelector,
    excluded: Vec<String>,
) -> impl Iterator<Item = String> {
    let selectors = [
        ("namespace", of_namespace),
        ("object", &route.matcher.object_selector),
    ];
    let selectors = (selectors.into_iter())
        .filter(|(_, selector)| !selector.is_empty())
        .map(|(whose, selector)| format!("the {whose}'s labels match {}", written(selector)));
    let conditions = route.matcher.match_conditions.iter();
    let selectors = selectors.chain(excluded.into_iter().map(|rule| format!("it is not {rule}")));
    selectors.chain(conditions.map(|one| one.expression.trim().to_owned()))
}

/// As `kubectl --selector` takes it.
pub(crate) fn written(selector: &LabelSelector) -> String {
    use admission_gateway_config::Operator::{DoesNotExist, Exists, In, NotIn};
    let pairs = selector.match_labels.iter();
    let pairs = pairs.map(|(key, value)| format!("{key}={value}"));
    let terms = selector.match_expressions.iter().map(|term| {
        let (key, values) = (&term.key, term.values.join(","));
        match term.operator {
            In => format!("{key} in ({values})"),
            NotIn => format!("{key} notin ({values})"),
            Exists => key.clone(),
            DoesNotExist => format!("!{key}"),
        }
    });
    pairs.chain(terms).collect::<Vec<_>>().join(",")
}

/// The rule without its resources of the other scope and the exempt ones, or `None` if that leaves nothing.
fn in_scope(config: &Config, rule: &Rule, scope: Scope) -> Option<String> {
    if ![scope, Scope::Any].contains(&rule.scope) {
        return None;
    }
    let mut names = Vec::new();
    for written in &rule.resources {
        let (name, subresource) = split_resource(written);
        let mut others = builtin::all()
            .iter()
            .filter(|one| one.namespaced == (scope == Scope::Cluster));
        if others.any(|one| one.name == name && lists(&rule.api_groups, one.group)) {
            continue;
        }
        for group in rule
            .api_groups
            .iter()
            .filter(|group| !exempts_resource(config, group, name))
        {
            let whole = format!("{}/{subresource}", qualified(name, group));
            names.push(whole.trim_end_matches('/').to_owned());
        }
    }
    let operations: Vec<_> = rule.operations.iter().map(|one| one.as_str()).collect();
    let named = match &*rule.resource_names {
        [] => String::new(),
        all => format!(" named {}", all.join(",")),
    };
    (!names.is_empty()).then(|| format!("{} {}{named}", operations.join(","), names.join(",")))
}
