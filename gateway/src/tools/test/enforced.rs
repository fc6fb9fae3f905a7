//! The configuration as it will be at the end of a policy's rollout.

use std::sync::Arc;

use admission_gateway_config::{Action, Config, Route};

use super::Runner;
use super::cases::Case;
use crate::engine::plan::Plan;
use crate::engine::routing::Router;
use crate::engine::snapshot::Snapshot;

impl Runner {
    /// Enforces the routes of the backends that the case names in `by`, or else all. `None` if they
    /// are enforced already, or if the case is about what is not.
    pub(super) fn enforcing(&mut self, case: &Case) -> Option<Arc<Snapshot>> {
        let named = case.expect.by.as_deref().unwrap_or_default();
        let is_meant = |route: &Route| {
            named.is_empty() || route.backends.iter().any(|one| named.contains(one))
        };
        let is_lenient =
            |route: &Route| route.action != Action::Deny || route.workloads == Some(Action::Warn);
        let routes = self.snapshot.config.routes.iter().enumerate();
        let lenient = routes.filter(|(_, route)| is_meant(route) && is_lenient(route));
        let positions = Vec::from_iter(lenient.map(|(position, _)| position));
        if positions.is_empty() || case.expect.would_deny.is_some() {
            return None;
        }
        if !self.enforced.contains_key(&positions) {
            let snapshot = with_enforced(&self.snapshot, &positions)?;
            self.enforced.insert(positions.clone(), snapshot.into());
        }
        self.enforced.get(&positions).cloned()
    }
}

fn with_enforced(snapshot: &Snapshot, routes: &[usize]) -> Option<Snapshot> {
    let mut config = Config::clone(&snapshot.config);
    for &position in routes {
        let route = &mut config.routes[position];
        (route.action, route.workloads) = (Action::Deny, route.workloads.and(Some(Action::Deny)));
    }
    Some(Snapshot {
        router: Router::compile(&config).ok()?,
        plan: Plan::new(&config),
        config: config.into(),
        exceptions: snapshot.exceptions.clone(),
        callers: snapshot.callers.clone(),
        included: snapshot.included.clone(),
        unloaded: snapshot.unloaded.clone(),
        hash: snapshot.hash.clone(),
        memory: snapshot.memory.clone(),
        credentials: snapshot.credentials.clone(),
    })
}
