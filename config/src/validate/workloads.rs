//! Checks of `workloads`, `existingViolations` and `podTemplates`.

use std::collections::HashSet;

use super::{Checker, names};
use crate::{Action, Config, builtin};

pub(super) fn check(config: &Config, root: &mut Checker<'_>) {
    let with_conditions = config
        .backends
        .iter()
        .filter(|b| !b.api_server_conditions.is_empty());
    let with_conditions: HashSet<_> = with_conditions.map(|backend| &backend.name).collect();
    root.each("routes", &config.routes, |route, mut at| {
        let tolerates = route.existing_violations == Action::Warn;
        let mut existing = at.at("existingViolations");
        existing.require(route.existing_violations != Action::Audit, "must be `Deny` or `Warn`");
        existing.require(
            !tolerates || !route.takes_pods() || route.workloads == Some(Action::Deny),
            "on a route for Pods, `Warn` needs `workloads: Deny`: controllers' Pods are only warned of, \
             so their workload must be the gate",
        );
        let Some(action) = route.workloads else { return };
        let mut at = at.at("workloads");
        at.require(action != Action::Audit, "must be `Warn` or `Deny`");
        at.require(route.takes_pods(), "needs a rule that takes CREATE of pods");
        if let Some(name) = route.backends.iter().find(|name| with_conditions.contains(name)) {
            at.fault(format!(
                "{name} has `apiServerConditions`, which the API server can't evaluate for a Pod that is yet to be made"
            ));
        }
    });
    let mut seen = HashSet::new();
    root.each("podTemplates", &config.pod_templates, |kind, mut at| {
        at.at("group").require(
            names::is_dns_name(&kind.group) && !builtin::is_group(&kind.group),
            "must be the API group of a custom resource; the built-in workloads are known already",
        );
        at.at("resource").require(
            names::is_dns_label(&kind.resource),
            "must be a plural name in lower case, such as `rollouts`",
        );
        at.at("resource").require(
            seen.insert((&kind.group, &kind.resource)),
            "is listed twice",
        );
        at.at("pointer").require(
            kind.pointer.0[0] != "object" && !kind.pointer.0.iter().any(|step| step == "*"),
            "must lead to one template inside the object, such as /spec/template",
        );
    });
}
