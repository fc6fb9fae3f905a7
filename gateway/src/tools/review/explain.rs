//! Says why each route matched a request or did not.

use std::sync::Arc;

use admission_gateway_backends::{Labels, Review};
use admission_gateway_config::{Action, Match, Rule};
use serde::Serialize;
use tokio::time::Instant;

use crate::engine::conditions::{self, Condition};
use crate::engine::memory::ReviewMemory;
use crate::engine::namespaces::{Namespace, NamespaceSource};
use crate::engine::routing::{Clause, Fit, Subject, rule, template_action};
use crate::engine::snapshot::Snapshot;
use crate::engine::timeouts::LONGEST_TIMEOUT;
use crate::record::{CallRecord, Filter};
use crate::tools::manifests::kinds::scope_name;

#[derive(Serialize)]
pub(crate) struct RouteFit {
    pub(crate) route: String,
    pub(crate) action: Action,
    pub(crate) matched: bool,
    /// Whether this is about the Pod that the workload will make.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) template: bool,
    /// The first clause that did not match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) clause: Option<&'static str>,
    pub(crate) reason: String,
}

/// Mutators are matched on the request as it came, and validators on what the mutators left.
/// A route with `workloads` is matched on the predicted `pod` too.
pub(super) async fn routes(
    snapshot: &Snapshot,
    [original, mutated]: [&Arc<Review>; 2],
    pod: Option<Arc<Review>>,
    namespace: Option<&Arc<Namespace>>,
    calls: &[CallRecord],
) -> Vec<RouteFit> {
    let source = NamespaceSource::given(namespace);
    let labels = namespace.map(|one| &one.labels);
    let deadline = Instant::now() + LONGEST_TIMEOUT;
    let memory = ReviewMemory::new(&snapshot.memory, Action::Deny, None);
    let subjects =
        [original, mutated].map(|review| Subject::new(review.clone(), &source, &memory, deadline));
    let pod = pod.map(|pod| Subject::new(pod, &source, &memory, deadline));
    let config = &snapshot.config;
    let positions = config.backend_positions();
    let filter = Filter::new(original, false);
    let mut fits = Vec::new();
    for (number, route) in config.routes.iter().enumerate() {
        let mut backends = route.backends.iter().filter_map(|b| positions.get(&**b));
        let validates = backends.any(|&b| !config.backends[b].mutating);
        let own = (&subjects[usize::from(validates)], route.action, false);
        let of_pod = pod.as_ref().zip(template_action(route));
        let of_pod = of_pod.map(|(pod, action)| (pod, action, true));
        for (subject, action, template) in [own].into_iter().chain(of_pod) {
            let calls = calls.iter().filter(|call| call.template == template);
            let mut called = calls.flat_map(|call| &call.routes);
            let fit = match snapshot.router.fit(number, subject).await {
                // It matched the object as it was between two mutators.
                Fit::Misses(_) if called.any(|name| **name == *route.name) => Fit::Matches,
                fit => fit,
            };
            let (clause, reason) = match &fit {
                Fit::Matches => (None, clauses(&route.matcher)),
                Fit::Obstructed(failure) => (None, filter.failure(failure).to_string()),
                Fit::Misses(clause) => {
                    let (name, reason) = miss(*clause, &route.matcher, subject, labels).await;
                    (Some(name), reason)
                }
            };
            fits.push(RouteFit {
                route: route.name.clone(),
                action,
                template,
                matched: fit == Fit::Matches,
                clause,
                reason,
            });
        }
    }
    fits
}

fn clauses(matcher: &Match) -> String {
    let written = [
        ("rules", false),
        ("objectSelector", matcher.object_selector.is_empty()),
        ("namespaceSelector", matcher.namespace_selector.is_empty()),
        ("matchConditions", matcher.match_conditions.is_empty()),
    ];
    let names = written.iter().filter(|(_, empty)| !empty).map(|c| c.0);
    names.collect::<Vec<_>>().join(", ")
}

async fn miss(
    clause: Clause,
    matcher: &Match,
    subject: &Subject<'_>,
    namespace_labels: Option<&Labels>,
) -> (&'static str, String) {
    let review = &*subject.review;
    let metadata = [review.metadata(), review.old_metadata()];
    let own_labels = metadata.into_iter().flatten().flatten().next();
    let own_labels = own_labels.map(|metadata| &*metadata.labels);
    let namespace = &review.namespace;
    match clause {
        Clause::Team => ("include", "its team may not see this request".into()),
        Clause::Rules => ("rules", missed_rules(&matcher.rules, review)),
        Clause::ExcludeRules => ("excludeRules", "one of them takes it".into()),
        Clause::ObjectSelector => ("objectSelector", listed("the object", own_labels)),
        Clause::NamespaceSelector => {
            let labels = own_labels.filter(|_| review.is_namespace());
            let labels = labels.or(namespace_labels);
            ("namespaceSelector", listed(namespace, labels))
        }
        Clause::MatchConditions => ("matchConditions", false_condition(matcher, subject).await),
    }
}

fn listed(holder: &str, labels: Option<&Labels>) -> String {
    let pairs = labels.into_iter().flatten();
    let pairs: Vec<_> = pairs.map(|(key, value)| format!("{key}={value}")).collect();
    if pairs.is_empty() {
        return format!("{holder} has no labels");
    }
    format!("{holder} has the labels {}", pairs.join(","))
}

fn missed_rules(rules: &[Rule], review: &Review) -> String {
    let (resource, sub) = (&review.request_resource, &review.sub_resource);
    let name = format!("{}/{sub}", resource.resource);
    let name = name.trim_end_matches('/');
    let names_it = |rule: &&Rule| rule::lists_resource(rule, &resource.resource, sub);
    if !rules.iter().any(|rule| names_it(&rule)) {
        return format!("none names {name}");
    }
    let mut near = rules.iter().filter(names_it);
    if !near.any(|rule| rule::lists(&rule.api_groups, &resource.group)) {
        return format!("none names {name} in the group {:?}", resource.group);
    }
    let scope = scope_name(!review.namespace.is_empty() && !review.is_namespace());
    let (operation, version) = (review.operation.as_str(), &resource.version);
    let named = match rules.iter().any(|rule| !rule.resource_names.is_empty()) {
        true => format!(" named {:?}", review.name),
        false => String::new(),
    };
    format!("none takes {operation} of {scope} {name}{named} in {version}")
}

async fn false_condition(matcher: &Match, subject: &Subject<'_>) -> String {
    let input = &subject.objects().variables;
    for written in &matcher.match_conditions {
        let compiled = Condition::compile(&written.name, &written.expression);
        let alone: Arc<[Condition]> = compiled.into_iter().collect();
        if let Ok(false) =
            conditions::all_hold(&alone, input, subject.deadline, subject.memory, 0).await
        {
            return format!("{} is false", written.name);
        }
    }
    "one is false".into()
}
