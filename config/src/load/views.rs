//! Fills in what a backend's `view` leaves unsaid, so that no Secret goes further than was meant.

use std::collections::{HashMap, HashSet};

use crate::{Backend, BackendKind, Config, Rule, View};

pub(super) fn complete(config: &mut Config) {
    let (mut by_name, mut by_wildcard) = (HashSet::new(), HashSet::new());
    for route in &config.routes {
        for rule in &route.matcher.rules {
            if rule.resources.iter().any(|written| written == "secrets") {
                by_name.extend(&route.backends);
            } else if takes_secrets_by_wildcard(rule) {
                by_wildcard.extend(&route.backends);
            }
        }
    }
    // Primaries come first, so that a shadow follows their defaults too.
    let (shadows, primaries): (Vec<_>, Vec<_>) =
        (config.backends.iter_mut()).partition(|one| one.shadow_of.is_some());
    let mut views = HashMap::<String, View>::new();
    for backend in primaries.into_iter().chain(shadows) {
        let routed = backend.shadow_of.as_ref().unwrap_or(&backend.name);
        let is_unasked = by_wildcard.contains(routed) && !by_name.contains(routed);
        let mut by_default = is_unasked && sends_objects_in_clear(backend);
        if let Some(primary) = backend.shadow_of.as_ref().and_then(|name| views.get(name)) {
            by_default |= primary.redacts_secrets();
            if backend.view == View::default() {
                (backend.view.only, backend.view.omit) =
                    (primary.only.clone(), primary.omit.clone());
            }
        }
        backend.view.redact_secrets.get_or_insert(by_default);
        views.insert(backend.name.clone(), backend.view.clone());
    }
}

fn takes_secrets_by_wildcard(rule: &Rule) -> bool {
    (rule.takes_group("") || rule.takes_group("authentication.k8s.io"))
        && rule.resources.iter().any(|one| one.starts_with('*'))
}

fn sends_objects_in_clear(backend: &Backend) -> bool {
    let Some(BackendKind::Http(connection) | BackendKind::Grpc(connection)) = backend.kind() else {
        return false;
    };
    (connection.all_urls()).any(|url| url::Url::parse(url).is_ok_and(|url| url.scheme() == "http"))
}
