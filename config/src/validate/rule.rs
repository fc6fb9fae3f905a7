//! Checks of one rule. A rule that can match nothing turns a policy off, so it is an error.

use super::{Checker, names};
use crate::builtin::{self, Resource};
use crate::{Operation, Rule, Scope, did_you_mean};

pub(super) fn check(rule: &Rule, mut at: Checker<'_>) {
    let operations: Vec<_> = rule.operations.iter().map(|o| o.as_str().into()).collect();
    for (key, values) in [
        ("apiGroups", &rule.api_groups),
        ("apiVersions", &rule.api_versions),
        ("operations", &operations),
    ] {
        at.at(key).require(
            values.len() == 1 || !values.iter().any(|value| value == "*"),
            "\"*\" must stand alone",
        );
        let core = if key == "apiGroups" {
            "; the core group is \"\""
        } else {
            ""
        };
        at.at(key).require(
            !values.is_empty(),
            format!("is empty, so the rule matches nothing{core}"),
        );
    }
    at.at("resources").require(
        !rule.resources.is_empty(),
        "is empty, so the rule matches nothing",
    );
    let mut each = |key, values, fault: &dyn Fn(&str) -> Option<String>| {
        at.each(key, values, |value: &String, mut at| {
            fault(value).into_iter().for_each(|fault| at.fault(fault));
        });
    };
    each("apiGroups", &rule.api_groups, &group_fault);
    each("apiVersions", &rule.api_versions, &version_fault);
    each("resources", &rule.resources, &|resource| {
        spelling_fault(resource)
            .or_else(|| overlap_fault(resource, &rule.resources))
            .or_else(|| builtin_fault(resource, rule))
    });
}

fn group_fault(group: &str) -> Option<String> {
    if group == "*" || builtin::is_group(group) {
        return None;
    }
    let bare = group.split('/').next().unwrap_or(group).to_lowercase();
    let meant = if ["core", "v1"].contains(&bare.as_str()) {
        ""
    } else if !names::is_dns_name(&bare) {
        return Some(format!(
            "{group:?} is not an API group; \"*\" is the only wildcard"
        ));
    } else if bare.contains('.') || bare == "extensions" {
        &bare
    } else {
        // A custom resource's group has a dot, so this must be a built-in one, shortened or mistyped.
        builtin::groups()
            .find(|known| known.split('.').next() == Some(&bare))
            .or_else(|| did_you_mean(&bare, builtin::groups()))
            .unwrap_or(&bare)
    };
    (meant != group).then(|| format!("{group:?} is not an API group; did you mean {meant:?}?"))
}

fn version_fault(version: &str) -> Option<String> {
    let numeric = version.starts_with(|c: char| c.is_ascii_digit());
    if version == "*" || (names::is_dns_label(version) && !numeric) {
        return None;
    }
    let bare = version.rsplit('/').next().unwrap_or(version).to_lowercase();
    let meant = if numeric { format!("v{bare}") } else { bare };
    Some(if names::is_dns_label(&meant) {
        format!("{version:?} is not an API version; did you mean `{meant}`?")
    } else {
        format!("{version:?} is not an API version such as v1; \"*\" is the only wildcard")
    })
}

fn spelling_fault(written: &str) -> Option<String> {
    let (resource, subresource) = split(written);
    let valid = |part: &str| part == "*" || names::is_dns_label(part);
    if valid(resource) && subresource.is_none_or(valid) {
        return None;
    }
    let lower = resource.to_lowercase();
    let suffix = subresource.map_or(String::new(), |name| format!("/{}", name.to_lowercase()));
    Some(match builtin::by_any_name(&lower) {
        Some(known) if !suffix.contains('*') || suffix == "/*" => format!(
            "{written:?} is not a resource; did you mean `{}{suffix}`?",
            known.name
        ),
        _ if resource.contains('.') => {
            format!("{written:?} is not a resource; its group belongs in `apiGroups`")
        }
        _ => format!(
            "{written:?} is not a resource: write the lower-case plural that `kubectl api-resources` shows, or \"*\""
        ),
    })
}

/// The API server refuses a rule in which a wildcard covers another entry.
fn overlap_fault(written: &str, all: &[String]) -> Option<String> {
    let (resource, subresource) = split(written);
    let is_repeated = all.iter().filter(|other| *other == written).count() > 1;
    if is_repeated && subresource.is_some() && written.contains('*') {
        return Some(format!("{written:?} is listed twice"));
    }
    let covering = all.iter().find(|other| {
        *other != written
            && match split(other) {
                ("*", Some("*")) => true,
                ("*", other) => other == subresource,
                (other, Some("*")) => other == resource && subresource.is_some(),
                _ => false,
            }
    })?;
    Some(format!("{written:?} is already covered by {covering:?}"))
}

/// The resources that exist are known only if every group of the rule is built in.
fn builtin_fault(written: &str, rule: &Rule) -> Option<String> {
    let (name, subresource) = split(written);
    let any_group = rule.api_groups == ["*"];
    if name == "*" || !(any_group || rule.api_groups.iter().all(|g| builtin::is_group(g))) {
        return None;
    }
    let in_rule = |known: &&Resource| any_group || rule.api_groups.iter().any(|g| g == known.group);
    let candidates = || builtin::all().iter().filter(in_rule);
    if let Some(known) = candidates().find(|known| known.name == name) {
        return (!any_group).then(|| usage_fault(known, subresource, rule))?;
    }
    let known = builtin::by_any_name(name).or_else(|| {
        let names = candidates().map(|known| known.name);
        builtin::by_any_name(did_you_mean(name, names).filter(|_| !any_group)?)
    })?;
    Some(if known.name == name {
        format!(
            "{name} are in the API group {:?}, which `apiGroups` does not list",
            known.group
        )
    } else {
        format!("{name:?} is not a resource; did you mean `{}`?", known.name)
    })
}

fn usage_fault(known: &Resource, subresource: Option<&str>, rule: &Rule) -> Option<String> {
    let name = known.name;
    let wrong_scope = if known.namespaced {
        Scope::Cluster
    } else {
        Scope::Namespaced
    };
    if rule.scope == wrong_scope && rule.resources.len() == 1 {
        return Some(format!("{name} never have the scope {wrong_scope:?}"));
    }
    let subresource = subresource.filter(|subresource| *subresource != "*")?;
    if (name, subresource) == ("pods", "log") {
        return Some("pods/log is only ever read, and reads are not reviewed".into());
    }
    let connects = [Operation::Connect, Operation::Any];
    if builtin::CONNECT_SUBRESOURCES.contains(&subresource)
        && !rule.operations.iter().any(|o| connects.contains(o))
    {
        return Some(format!(
            "{name}/{subresource} is only reviewed as CONNECT, which `operations` does not list"
        ));
    }
    let meant = did_you_mean(subresource, builtin::SUBRESOURCES)?;
    (meant != subresource)
        .then(|| format!("{name} have no subresource {subresource:?}; did you mean `{meant}`?"))
}

fn split(written: &str) -> (&str, Option<&str>) {
    match written.split_once('/') {
        Some((resource, subresource)) => (resource, Some(subresource)),
        None => (written, None),
    }
}
