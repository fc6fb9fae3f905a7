//! Points from a place in a backend or a route to the manifest that it was made of.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::Manifest;
use crate::Problem;

/// The manifests behind one backend and its route.
#[derive(Debug)]
pub struct Origin {
    pub(super) policy: Arc<Manifest>,
    /// The policy again, if it has no binding.
    pub(super) binding: Arc<Manifest>,
    /// For each rule of the route, the number of the policy's rule that it comes from.
    pub(super) rules: Vec<usize>,
}

impl Origin {
    /// `place` is relative to the backend or the route, or else starts with `policy.` or `binding.`.
    pub fn problem(&self, place: &str, message: impl Display) -> Problem {
        let (policy, binding) = (&self.policy, &self.binding);
        let (key, rest) = place.split_once('.').unwrap_or((place, ""));
        let (manifest, place) = match key {
            "policy" => (policy, rest.to_owned()),
            "binding" => (binding, rest.to_owned()),
            "cel" if rest.starts_with("param") => (binding, "spec.paramRef".into()),
            "cel" => (policy, format!("spec.{rest}")),
            "match" => self.clause(rest),
            "timeout" => (policy, "spec.webhookConfiguration.timeoutSeconds".into()),
            "action" => (binding, "spec.validationActions".into()),
            _ => (binding, "metadata.name".into()),
        };
        manifest.problem(&place, message)
    }

    fn clause(&self, place: &str) -> (&Arc<Manifest>, String) {
        let mut steps = place.split(['.', '[', ']']);
        let (key, index) = (steps.next().unwrap_or_default(), steps.next());
        let key = if key == "excludeRules" {
            "excludeResourceRules"
        } else {
            key
        };
        let of_binding = self.binding.get(&["spec", "matchResources", key]);
        let place = match key {
            // The route's only one then stands for the policy's selector.
            "matchConditions" if self.policy.get(&["spec", key]).is_none() => {
                "spec.matchConstraints.objectSelector".into()
            }
            "matchConditions" => format!("spec.{place}"),
            "rules" => {
                let rule = index.and_then(|index| self.rules.get(index.parse::<usize>().ok()?));
                let index = rule.map(|number| format!("[{number}]")).unwrap_or_default();
                format!("spec.matchConstraints.resourceRules{index}")
            }
            _ if of_binding.is_some_and(|clause| {
                clause.keys().next().is_some() || !clause.items().is_empty()
            }) =>
            {
                return (&self.binding, format!("spec.matchResources.{key}"));
            }
            _ => format!("spec.matchConstraints.{key}"),
        };
        (&self.policy, place)
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.policy.fmt(f)
    }
}
