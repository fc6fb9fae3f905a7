//! Checks of the `include` section.

use std::collections::HashSet;
use std::path::Path;

use super::{Checker, names, route};
use crate::{Allow, Include};

/// A team's name is part of its entries' names, which are DNS labels.
const MAX_NAME_CHARS: usize = 40;

pub(super) fn check_all(includes: &[Include], root: &mut Checker<'_>) {
    let mut seen = HashSet::new();
    root.each("include", includes, |include, mut at| {
        if let Some(name) = &include.name {
            at.new_name(name, &mut seen);
        }
        check(include, at);
    });
}

/// Whether the entry is fit to have its files read.
pub(crate) fn is_sound(include: &Include) -> bool {
    super::faults_of(|at| check(include, at)).is_empty()
}

fn check(include: &Include, mut at: Checker<'_>) {
    at.at("files").require(
        !include.files.is_empty(),
        "needs a path or a pattern, such as platform/*.yaml",
    );
    if let Err(error) = glob::Pattern::new(&include.files) {
        at.at("files")
            .fault(format!("is not a pattern: {}", error.msg));
    }
    at.at("files").require(
        !include.files.contains(['{', '\\']) && !include.files.ends_with("**"),
        "a pattern has `/` between directories, no `{a,b}`, and ends in a name such as *.yaml",
    );
    let by_labels = !include.namespace_selector.is_empty();
    let Some(name) = &include.name else {
        return at.require(
            include.namespaces.is_empty() && !by_labels && include.allow == Allow::default(),
            "needs the team's `name`: without one the files are the admin's, and not confined",
        );
    };
    at.at("shadowOf")
        .require(include.shadow_of.is_none(), "is for the admin's manifests");
    at.at("name").require(
        names::is_dns_label(name) && name.len() <= MAX_NAME_CHARS,
        format!(
            "must be up to {MAX_NAME_CHARS} lower-case letters and digits, with `-` between them"
        ),
    );
    let directory = Path::new(&include.files).parent().unwrap_or(Path::new(""));
    at.at("files").require(
        !directory.to_string_lossy().contains(['*', '?', '[']),
        "a team's files lie in one directory, so only the last part may have wildcards",
    );
    at.require(
        include.namespaces.is_empty() == by_labels,
        "a team needs either `namespaces` or a `namespaceSelector`",
    );
    at.namespaces(&include.namespaces);
    route::selector(&include.namespace_selector, at.at("namespaceSelector"));
    at.each("allow.hosts", &include.allow.hosts, |host, mut at| {
        // The scheme has no port of its own, so any that is written stays.
        let url = url::Url::parse(&format!("any://{host}")).ok();
        let is_host = url.is_some_and(|url| url.has_host() && url.authority() == host);
        at.require(
            is_host && !host.contains(['*', '@']),
            format!("{host:?} is not `host` or `host:port`; there are no wildcards"),
        );
    });
}
