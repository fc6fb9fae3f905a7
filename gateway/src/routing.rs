//! Which backends a request reaches, and under which action.

mod index;
pub(crate) mod rule;
mod selector;
mod subject;

use std::sync::Arc;

use admission_gateway_backends::{Cause, Failure};
use admission_gateway_config::{Action, Config, FailurePolicy, Fault, Match, Route};

use self::index::Index;
use self::rule::RuleFit;
pub(crate) use self::subject::{NamespaceLabels, Subject};
use crate::call::{Phase, blocks};
use crate::conditions::{self, Condition};

/// The compiled routes.
pub(crate) struct Router {
    routes: Vec<CompiledRoute>,
    /// For each phase, the routes worth looking at.
    indexes: [Index; 2],
    /// The phase and policy of each backend.
    backends: Vec<(Phase, FailurePolicy)>,
    /// If none does, `request` need not be built for them.
    conditions_read_request: bool,
}

struct CompiledRoute {
    name: Arc<str>,
    matcher: Match,
    conditions: Arc<[Condition]>,
    backends: Vec<usize>,
    action: Action,
}

/// How a route stands to a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Fit {
    Matches,
    Misses(Clause),
    /// It can't be ruled out, yet its backends can't be called.
    Obstructed(Failure),
}

/// The first part of a route that a request does not satisfy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clause {
    Rules,
    ObjectSelector,
    NamespaceSelector,
    MatchConditions,
}

/// A backend that a request reaches.
#[derive(Debug, Clone)]
pub(crate) struct Reached {
    /// Its position in the configuration.
    pub(crate) backend: usize,
    pub(crate) action: Action,
    pub(crate) routes: Vec<Arc<str>>,
    /// Why it is not to be called after all.
    pub(crate) obstacle: Option<Failure>,
}

impl Router {
    /// Fails with every condition that does not compile.
    pub(crate) fn compile(config: &Config) -> Result<Self, Vec<Fault>> {
        let positions = config.backend_positions();
        let backends = config.backends.iter();
        let mut router = Self {
            routes: Vec::with_capacity(config.routes.len()),
            indexes: Default::default(),
            conditions_read_request: false,
            backends: backends.map(|b| (Phase::of(b), b.failure_policy)).collect(),
        };
        let mut faults = Vec::new();
        for (number, route) in config.routes.iter().enumerate() {
            let named = route.backends.iter();
            let mut backends: Vec<_> = named.filter_map(|b| positions.get(&**b).copied()).collect();
            backends.sort_unstable();
            backends.dedup();
            for phase in [Phase::Mutate, Phase::Validate] {
                if backends.iter().any(|&b| router.backends[b].0 == phase) {
                    router.indexes[phase as usize].add(number, &route.matcher);
                }
            }
            router.routes.push(CompiledRoute {
                name: route.name.as_str().into(),
                matcher: route.matcher.clone(),
                conditions: compile_conditions(number, route, &mut faults),
                backends,
                action: route.action,
            });
        }
        let mut conditions = router.routes.iter().flat_map(|route| &*route.conditions);
        router.conditions_read_request = conditions.any(Condition::reads_request);
        if faults.is_empty() {
            Ok(router)
        } else {
            Err(faults)
        }
    }

    /// The backends of one phase that the request reaches, each once, in configuration order.
    pub(crate) async fn reach(&self, phase: Phase, subject: &Subject<'_>) -> Vec<Reached> {
        let mut reached = Vec::new();
        for number in self.indexes[phase as usize].candidates(subject).await {
            let route = &self.routes[number];
            let obstacle = match self.fit(number, subject).await {
                Fit::Matches => None,
                Fit::Misses(_) => continue,
                Fit::Obstructed(failure) => Some(failure),
            };
            let in_phase = route
                .backends
                .iter()
                .filter(|b| self.backends[**b].0 == phase);
            reached.extend(in_phase.map(|&backend| Reached {
                backend,
                action: route.action,
                routes: vec![route.name.clone()],
                obstacle: obstacle.clone(),
            }));
        }
        reached.sort_by_key(|one| (one.backend, std::cmp::Reverse(self.precedence(one))));
        reached.dedup_by(|weaker, strongest| {
            let same = weaker.backend == strongest.backend;
            strongest
                .routes
                .extend(weaker.routes.extract_if(.., |_| same));
            same
        });
        reached
    }

    /// How the route at this position in the configuration stands to the request.
    pub(crate) async fn fit(&self, route: usize, subject: &Subject<'_>) -> Fit {
        let route = &self.routes[route];
        match route.fit_by_request(subject) {
            miss @ Fit::Misses(_) => miss,
            so_far => {
                route
                    .fit_by_lookups(so_far, subject, self.conditions_read_request)
                    .await
            }
        }
    }

    /// Among the routes to one backend: an enforced call, then an obstacle that blocks, then a
    /// call that only warns or records, and last an obstacle that is merely recorded.
    fn precedence(&self, reached: &Reached) -> (u8, Action) {
        let policy = self.backends[reached.backend].1;
        let rank = match &reached.obstacle {
            None if reached.action == Action::Deny => 3,
            Some(failure) if blocks(reached.action, policy, failure.cause) => 2,
            None => 1,
            Some(_) => 0,
        };
        (rank, reached.action)
    }
}

fn compile_conditions(number: usize, route: &Route, faults: &mut Vec<Fault>) -> Arc<[Condition]> {
    let written = route.matcher.match_conditions.iter().enumerate();
    written
        .filter_map(|(index, condition)| {
            let place = format!("routes[{number}].match.matchConditions[{index}].expression");
            Condition::compile(&condition.name, &condition.expression)
                .map_err(|error| faults.push(Fault::new(place, error)))
                .ok()
        })
        .collect()
}

impl CompiledRoute {
    /// The clauses that need nothing but the request.
    fn fit_by_request(&self, subject: &Subject<'_>) -> Fit {
        let (matcher, review) = (&self.matcher, &*subject.review);
        let so_far = match rule::fit(&matcher.rules, matcher.match_policy, review) {
            RuleFit::Matches => Fit::Matches,
            RuleFit::Misses => return Fit::Misses(Clause::Rules),
            RuleFit::OtherVersion => Fit::Obstructed(Cause::Version.because(format_args!(
                "route {} does not ask for version {} of {}, and only the API server can convert \
                 it; set `dedicated: true` on this backend",
                self.name, review.resource.version, review.resource.resource
            ))),
        };
        match selector::matches_object(&matcher.object_selector, review) {
            Ok(true) => so_far,
            Ok(false) => Fit::Misses(Clause::ObjectSelector),
            Err(failure) => Fit::Obstructed(failure),
        }
    }

    /// The clauses that may have to wait. Conditions can't be trusted on an obstructed request.
    async fn fit_by_lookups(
        &self,
        so_far: Fit,
        subject: &Subject<'_>,
        conditions_read_request: bool,
    ) -> Fit {
        let namespace_selector = &self.matcher.namespace_selector;
        if !namespace_selector.is_empty() {
            match subject.namespace_labels().await {
                Ok(Some(labels)) if !selector::matches(namespace_selector, labels) => {
                    return Fit::Misses(Clause::NamespaceSelector);
                }
                Ok(_) => {}
                Err(failure) => return Fit::Obstructed(failure),
            }
        }
        if self.conditions.is_empty() || so_far != Fit::Matches {
            return so_far;
        }
        if self.conditions.iter().any(Condition::reads_objects)
            && let Err(failure) = subject.make_room().await
        {
            return Fit::Obstructed(failure);
        }
        let input = match subject.condition_input(conditions_read_request) {
            Ok(input) => input,
            Err(failure) => return Fit::Obstructed(failure),
        };
        match Box::pin(conditions::all_hold(
            &self.conditions,
            input,
            subject.deadline,
        ))
        .await
        {
            Ok(true) => Fit::Matches,
            Ok(false) => Fit::Misses(Clause::MatchConditions),
            Err(error) => Fit::Obstructed(
                Cause::Condition.because(format_args!("route {}: {error}", self.name)),
            ),
        }
    }
}
