//! Checks of the `events` section.

use super::{Checker, names, rule};
use crate::{Events, Operation, Rule};

/// What the probe must hold no rights on: a group, a resource or `*` for all, and why.
#[rustfmt::skip]
const NEVER_PROBED: [(&str, &str, &str); 8] = [
    ("", "secrets", "Secrets, which even a dry run can read"),
    ("rbac.authorization.k8s.io", "*", "RBAC objects, which grant rights"),
    ("admissionregistration.k8s.io", "*", "admission configuration, which holds the probe's guard"),
    ("authentication.k8s.io", "*", "token reviews, which have no dry run"),
    ("authorization.k8s.io", "*", "access reviews, which have no dry run"),
    ("coordination.k8s.io", "*", "Leases, which the gateway must really write"),
    ("", "events", "Events, which the gateway must really write"),
    ("events.k8s.io", "events", "Events, which the gateway must really write"),
];

pub(super) fn check(events: &Events, mut at: Checker<'_>) {
    at.each("probe.rules", &events.probe.rules, rule::check);
    at.each("probe.rules", &events.probe.rules, probe_rule);
    if let Some(url) = &events.flux.notification_url {
        at.at("flux.notificationUrl").url(url);
    }
    let argo = &events.argo_cd;
    for (key, deployers) in [
        ("flux.deployers", &events.flux.deployers),
        ("argoCd.deployers", &argo.deployers),
    ] {
        at.each(key, deployers, |pattern, mut at| {
            let fixed = pattern.strip_suffix('*').unwrap_or(pattern);
            at.require(
                !fixed.is_empty() && !fixed.contains('*'),
                "must be a username, or the start of one followed by `*`",
            );
        });
    }
    at.at("argoCd.namespace").require(
        names::is_dns_label(&argo.namespace),
        "must be the name of a namespace",
    );
    at.at("argoCd.instanceLabel").require(
        (argo.instance_label.as_deref()).is_none_or(names::is_qualified_name),
        "must be the key of a label",
    );
}

fn probe_rule(rule: &Rule, mut at: Checker<'_>) {
    at.each("operations", &rule.operations, |operation, mut at| {
        at.require(
            !matches!(operation, Operation::Delete | Operation::Connect),
            "the probe repeats only CREATE and UPDATE",
        );
    });
    at.each("resources", &rule.resources, |resource, mut at| {
        if resource.contains('/') {
            at.fault("the probe repeats no write to a subresource");
        } else if let Some(what) = forbidden(rule, resource) {
            at.fault(format!(
                "the probe must not reach {what}; name the groups and resources that it is for"
            ));
        }
    });
}

fn forbidden(rule: &Rule, resource: &str) -> Option<&'static str> {
    let named = |wanted: &str| rule.api_groups.iter().any(|group| group == wanted);
    let has = |group: &str| {
        let mut known = crate::builtin::all().iter();
        known.any(|known| known.group == group && known.name == resource)
    };
    let reached = |(group, name, _): &(&str, &str, &str)| match *name {
        "*" => named(group) || named("*") && (resource == "*" || has(group)),
        name => rule.takes_group(group) && [name, "*"].contains(&resource),
    };
    NEVER_PROBED.into_iter().find(reached).map(|(.., why)| why)
}
