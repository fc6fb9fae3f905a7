//! Confines a team on each request, whatever its files and the registration say.

pub(crate) mod expressions;

use std::sync::{Arc, LazyLock};

use admission_gateway_backends::{Cause, Failure, Review};
use admission_gateway_config::{self as config, Backend, Operation, Pointer, Team, builtin};
use tokio::time::Instant;

use super::caller::view::View;
use super::namespaces::NamespaceSource;

/// What [`may_see`] withholds without `allow.secrets`, as a condition for the API server.
pub(crate) const NOT_SENSITIVE: &str = "request.operation != 'CONNECT' \
    && request.resource.group != 'rbac.authorization.k8s.io' \
    && !(request.resource.group == '' && (request.resource.resource == 'secrets' \
    || has(request.subResource) && request.subResource == 'token'))";

/// Whether the team's routes may take the request. Its `namespaceSelector` is part of each of them.
pub(crate) fn may_see(team: &Team, review: &Review) -> bool {
    let is_namespaced = !review.namespace.is_empty() && !review.is_namespace();
    let is_sensitive = || {
        review.holds_secrets()
            || review.operation == Operation::Connect
            || review.resource.group == builtin::RBAC_GROUP
    };
    // The scan writes these for the admin, in every namespace.
    let is_report = review.resource.group == builtin::REPORTS_GROUP;
    is_namespaced
        && !is_report
        && team.may_own(&review.namespace)
        && (team.allow.secrets || !is_sensitive())
}

/// Whether [`shown`] has to make a copy.
pub(crate) fn hides_user_extra(team: &Team, review: &Review) -> bool {
    !team.allow.secrets && !review.user.extra.is_empty()
}

/// The review as the team's conditions and backends get it.
pub(crate) fn shown(team: &Team, review: &Arc<Review>) -> Result<Arc<Review>, Failure> {
    static WITHOUT_EXTRA: LazyLock<View> = LazyLock::new(|| {
        View::new(&config::View {
            omit: vec![Pointer(vec!["userInfo".into(), "extra".into()])],
            ..config::View::default()
        })
    });
    if !hides_user_extra(team, review) {
        return Ok(review.clone());
    }
    (WITHOUT_EXTRA.of(review)).map_err(|error| Cause::Request.because(error))
}

/// Fails unless the backend's Services lie in namespaces that the team's selector takes just now.
/// Those of a team with a list of namespaces were checked when its files were loaded.
pub(crate) async fn check_services(
    team: &Team,
    backend: &Backend,
    source: &NamespaceSource,
    deadline: Instant,
) -> Result<(), Failure> {
    let connection = backend
        .connection()
        .filter(|_| !team.namespace_selector.is_empty());
    // Labels that a command was given are those of the request's namespace alone.
    let (Some((_, connection)), NamespaceSource::Cluster(_)) = (connection, source) else {
        return Ok(());
    };
    let services = connection
        .all_urls()
        .filter_map(|url| team.service_at(&url.parse().ok()?));
    for namespace in services
        .map(|service| service.namespace)
        .collect::<Vec<_>>()
    {
        let found = source.of(&namespace, deadline).await?;
        if !team.namespace_selector.matches(&found.labels) {
            let name = &team.name;
            let why =
                format!("its Service is in {namespace}, which is no namespace of team {name}");
            return Err(Cause::Connection.because(why));
        }
    }
    Ok(())
}
