//! The policies that the API server evaluates itself.

use admission_gateway_config::{FailurePolicy, Match, Rule};

use super::findings::dead_rule;
use super::{Facts, Name, Report, Row, Subject};
use crate::engine::json::{items, text};
use crate::tools::hazards::direct;
use crate::tools::import::managers;

pub(super) fn add(report: &mut Report, facts: &Facts) {
    for kind in ["MutatingAdmissionPolicy", "ValidatingAdmissionPolicy"] {
        let binding = format!("{kind}Binding");
        for policy in facts.all(kind) {
            let (name, spec) = (text(&policy["metadata"]["name"]), &policy["spec"]);
            let subject = Subject {
                kind: kind.into(),
                configuration: name.into(),
                webhook: None,
            };
            let constraints = &spec["matchConstraints"];
            let rules = |key| {
                items(&constraints[key])
                    .flat_map(|rule| serde_json::from_value::<Rule>(rule.clone()))
            };
            let mut dead = Vec::new();
            let live = rules("resourceRules")
                .enumerate()
                .filter_map(|(index, rule)| {
                    rule.pruned(|note| {
                        dead.push(dead_rule(&format!("resourceRules[{index}] {note}")))
                    })
                });
            let matcher = Match {
                rules: live.collect(),
                exclude_rules: rules("excludeResourceRules").collect(),
                namespace_selector: serde_json::from_value(
                    constraints["namespaceSelector"].clone(),
                )
                .unwrap_or_default(),
                object_selector: serde_json::from_value(constraints["objectSelector"].clone())
                    .unwrap_or_default(),
                match_conditions: serde_json::from_value(spec["matchConditions"].clone())
                    .unwrap_or_default(),
                match_policy: serde_json::from_value(constraints["matchPolicy"].clone())
                    .unwrap_or(Match::default().match_policy),
            };
            // A library's files leave the bindings to its users.
            let is_unbound = facts.is_live()
                && facts.knows(&binding)
                && facts
                    .all(&binding)
                    .all(|one| one["spec"]["policyName"] != name);
            let unbound = is_unbound.then(|| {
                format!(
                    "no binding names it, so it enforces nothing; add a {binding}, or delete it"
                )
            });
            for message in unbound
                .into_iter()
                .chain(dead)
                .chain(direct::without_effect(&matcher))
            {
                report.add(Name::NoEffect, subject.clone(), message);
            }
            report.policies.push(Row {
                subject,
                matcher,
                failure_policy: serde_json::from_value(spec["failurePolicy"].clone())
                    .unwrap_or(FailurePolicy::Fail),
                timeout_seconds: None,
                managed_by: managers::of(&policy["metadata"]),
                is_parked: false,
                ready_endpoints: None,
                ca_expires: None,
                calls: (facts.metrics.as_ref())
                    .filter(|_| kind.starts_with('V'))
                    .map(|all| all.of("", name)),
            });
        }
    }
}
