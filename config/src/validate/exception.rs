//! Checks of one exception.

use super::{Checker, route};
use crate::{Action, Exception, PodSecurity, did_you_mean, is_dns_label};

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
    at.each("namespaces", &exception.namespaces, |name, at| {
        namespace(name, at)
    });
    for (key, list) in [
        ("workloads", &exception.workloads),
        ("objects", &exception.objects),
        ("users", &exception.users),
        ("checks", &exception.checks),
        ("violations", &exception.violations),
    ] {
        let Some(list) = list else { continue };
        at.at(key).require(
            !list.is_empty(),
            "is empty, so the exception would cover nothing",
        );
        at.each(key, list, |text, mut at| match key {
            "users" => user(text, at),
            "checks" => check_id(text, at),
            "violations" => at.require(!text.is_empty(), "is empty"),
            _ => kind_and_name(text, exception.is_narrowed(), at),
        });
    }
    at.at("violations").require(
        exception.violations.is_none() || exception.message.is_none() && exception.checks.is_none(),
        "can't go with `message` or `checks`",
    );
    at.at("owner").require(
        (exception.owner.as_ref()).is_none_or(|owner| {
            (1..=200).contains(&owner.trim().len()) && !owner.contains(char::is_control)
        }),
        "must be one line of 1 to 200 bytes",
    );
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

fn namespace(name: &str, mut at: Checker<'_>) {
    let is_start = |start: &str| is_dns_label(start) || is_dns_label(&format!("{start}a"));
    at.require(
        name.strip_suffix('*').map_or(is_dns_label(name), is_start),
        format!("{name:?} can't be the name of a namespace, with a `*` at its end at most"),
    );
}

fn kind_and_name(text: &str, is_narrowed: bool, mut at: Checker<'_>) {
    let start = text.strip_suffix('*').filter(|_| is_narrowed);
    let is_kind = |kind: &str| {
        kind.starts_with(|c: char| c.is_ascii_uppercase())
            && kind.chars().all(char::is_alphanumeric)
    };
    at.require(
        start
            .unwrap_or(text)
            .split_once('/')
            .is_some_and(|(kind, name)| {
                is_kind(kind) && !name.is_empty() && !name.contains(['/', '*'])
            }),
        format!(
            "{text:?} is not a kind and a name, such as Deployment/web; \
             a name may end in `*` only beside `violations`, `message` or `checks`"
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
