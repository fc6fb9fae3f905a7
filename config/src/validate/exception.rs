//! Checks of one exception.

use super::{Checker, route};
use crate::{Action, Exception, PodSecurity, did_you_mean};

pub(super) fn check(exception: &Exception, backends: &route::Backends<'_>, mut at: Checker<'_>) {
    route::backend_names(&exception.backends, &mut at, |name, at| {
        // A team that drops its backend must not make the admin's file invalid.
        if backends.team_of(name).is_none() {
            backends.check(name, None, at);
        }
    });
    at.require(
        exception.cluster_scoped || !exception.namespaces.is_empty(),
        "needs `namespaces` or `clusterScoped: true`: anyone can choose a name or a label",
    );
    at.namespaces(&exception.namespaces);
    for (key, list) in [
        ("workloads", &exception.workloads),
        ("objects", &exception.objects),
        ("users", &exception.users),
        ("checks", &exception.checks),
    ] {
        let Some(list) = list else { continue };
        at.at(key).require(
            !list.is_empty(),
            "is empty, so the exception would cover nothing",
        );
        let check = match key {
            "users" => user,
            "checks" => check_id,
            _ => kind_and_name,
        };
        at.each(key, list, |text, at| check(text, at));
    }
    if exception.checks.is_some() {
        let mut at = at.at("checks");
        at.require(exception.message.is_none(), "can't go with `message`");
        for name in &exception.backends {
            let backend = backends.by_name.get(&**name);
            at.require(
                backend.is_none_or(|one| one.team.is_some() || one.pod_security.is_some()),
                format!("{name} has none, since it is no `podSecurity` backend"),
            );
        }
    }
    route::selector(&exception.object_selector, at.at("objectSelector"));
    at.at("message").require(
        exception.message.as_deref() != Some(""),
        "is empty; leave it out to cover any message",
    );
    at.at("action").require(
        exception.action != Action::Deny,
        "must be `Warn` or `Audit`",
    );
    at.at("reason").require(
        !exception.reason.trim().is_empty(),
        "say why the exception is made",
    );
}

fn kind_and_name(text: &str, mut at: Checker<'_>) {
    let is_kind = |kind: &str| {
        kind.starts_with(|c: char| c.is_ascii_uppercase())
            && kind.chars().all(char::is_alphanumeric)
    };
    at.require(
        text.split_once('/').is_some_and(|(kind, name)| {
            is_kind(kind) && !name.is_empty() && !name.contains(['/', '*'])
        }),
        format!(
            "{text:?} is not a kind and a name, such as Deployment/web; there are no wildcards"
        ),
    );
}

fn check_id(id: &str, mut at: Checker<'_>) {
    let all = PodSecurity::CHECKS;
    match did_you_mean(id, all) {
        Some(meant) if meant == id => {}
        Some(meant) => at.fault(format!("{id:?} is not a check; did you mean `{meant}`?")),
        None => at.fault(format!(
            "{id:?} is not a check; expected {}",
            all.join(", ")
        )),
    }
}

fn user(name: &str, mut at: Checker<'_>) {
    at.require(
        !name.is_empty() && !name.strip_suffix('*').unwrap_or(name).contains('*'),
        "must be a username, with a `*` at its end at most",
    );
}
