//! Which backends a request reaches, and under which action.

mod index;
pub(crate) mod probe;
mod route;
pub(crate) mod rule;
pub(crate) mod selector;
mod subject;

use std::sync::Arc;

use admission_gateway_backends::{Failure, Review};
use admission_gateway_config::{Action, Config, FailurePolicy, Fault, Route};

use self::index::Index;
use self::route::CompiledRoute;
pub(crate) use self::route::{Clause, Fit};
pub(crate) use self::subject::Subject;
use crate::engine::decision::Waiver;
use crate::engine::failures::blocks;
use crate::engine::objects::Objects;
use crate::record::{Phase, RouteId};

/// From the mildest to the strictest, which is also the order of their numbers.
pub(crate) const ACTIONS: [Action; 3] = [Action::Audit, Action::Warn, Action::Deny];

/// What is being routed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    /// An object, to mutators.
    Mutate,
    /// An object, to validators.
    Validate,
    /// The Pod that a workload will make, to the backends of routes with `workloads`.
    Template,
}

impl From<Phase> for Stage {
    fn from(phase: Phase) -> Self {
        match phase {
            Phase::Mutate => Self::Mutate,
            Phase::Validate => Self::Validate,
        }
    }
}

/// The action under which a route judges Pod templates, if it does.
pub(crate) fn template_action(route: &Route) -> Option<Action> {
    route.workloads.map(|action| action.min(route.action))
}

/// The compiled routes.
pub(crate) struct Router {
    routes: Vec<CompiledRoute>,
    /// For each stage and action, the routes worth looking at.
    indexes: [[Index; 3]; 3],
    backends: Vec<RoutedBackend>,
}

struct RoutedBackend {
    phase: Phase,
    failure_policy: FailurePolicy,
    /// Whether some route leads to it, by [`Action`].
    actions: [bool; 3],
    /// The positions of the backends that shadow it.
    shadows: Vec<usize>,
    /// A shadow's own `match`.
    scope: Option<CompiledRoute>,
}

/// A backend that a request reaches.
#[derive(Debug, Clone)]
pub(crate) struct Reached {
    /// Its position in the configuration.
    pub(crate) backend: usize,
    pub(crate) stage: Stage,
    pub(crate) action: Action,
    /// Why the action is lower than its routes'.
    pub(crate) waiver: Option<Waiver>,
    pub(crate) tolerance: Tolerance,
    pub(crate) routes: Vec<RouteId>,
    /// Why it is not to be called after all.
    pub(crate) obstacle: Option<Failure>,
    /// For a `cel` backend: the review that was routed, as far as it has been parsed.
    pub(crate) objects: Option<Arc<Objects>>,
}

/// Which of the routes to a backend have `existingViolations: Warn`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tolerance {
    Nowhere,
    Somewhere,
    Everywhere,
}

impl Router {
    /// Fails with every condition that does not compile.
    pub(crate) fn compile(config: &Config) -> Result<Self, Vec<Fault>> {
        let positions = config.backend_positions();
        let backends = config.backends.iter();
        let mut router = Self {
            routes: Vec::with_capacity(config.routes.len()),
            indexes: Default::default(),
            backends: backends
                .map(|backend| RoutedBackend {
                    phase: Phase::of(backend),
                    failure_policy: backend.failure_policy,
                    actions: [false; 3],
                    shadows: Vec::new(),
                    scope: None,
                })
                .collect(),
        };
        let mut faults = Vec::new();
        for (position, backend) in config.backends.iter().enumerate() {
            router.backends[position].scope = backend.matcher.clone().map(|matcher| {
                let route = Route {
                    name: backend.name.clone(),
                    matcher,
                    ..Route::default()
                };
                CompiledRoute::new(
                    &route,
                    Vec::new(),
                    &format!("backends[{position}]"),
                    &mut faults,
                )
            });
            if let Some(&primary) = backend
                .shadow_of
                .as_deref()
                .and_then(|name| positions.get(name))
            {
                router.backends[primary].shadows.push(position);
            }
        }
        for (number, route) in config.routes.iter().enumerate() {
            let named = route.backends.iter();
            let mut backends: Vec<_> = named.filter_map(|b| positions.get(&**b).copied()).collect();
            backends.sort_unstable();
            backends.dedup();
            for phase in [Phase::Mutate, Phase::Validate] {
                if backends.iter().any(|&b| router.backends[b].phase == phase) {
                    router.indexes[Stage::from(phase) as usize][route.action as usize]
                        .add(number, route);
                }
            }
            let template_action = template_action(route);
            if let Some(action) = template_action {
                router.indexes[Stage::Template as usize][action as usize].add(number, route);
            }
            for action in template_action.into_iter().chain([route.action]) {
                for &backend in &backends {
                    router.backends[backend].actions[action as usize] = true;
                }
            }
            let place = format!("routes[{number}]");
            let compiled = CompiledRoute::new(route, backends, &place, &mut faults);
            router.routes.push(compiled);
        }
        if faults.is_empty() {
            Ok(router)
        } else {
            Err(faults)
        }
    }

    /// Whether any route has this backend under this action.
    pub(crate) fn routes_to(&self, backend: usize, action: Action) -> bool {
        self.backends[backend].actions[action as usize]
    }

    pub(crate) fn shadows_of(&self, backend: usize) -> &[usize] {
        &self.backends[backend].shadows
    }

    /// How a shadow's own `match` stands to the request.
    pub(crate) async fn shadow_fit(&self, shadow: usize, subject: &Subject<'_>) -> Fit {
        match &self.backends[shadow].scope {
            Some(scope) => scope.fit(subject).await,
            None => Fit::Matches,
        }
    }

    /// Every backend that judges templates under this action, for a template that could not be read.
    pub(crate) fn obstruct_templates(
        &self,
        action: Action,
        workload: &Review,
        failure: &Failure,
        wanted: impl Fn(usize) -> bool,
    ) -> Vec<Reached> {
        let routes = self
            .routes
            .iter()
            .filter(|route| route.template_action == Some(action) && route.may_see(workload));
        let reached = routes.flat_map(|route| {
            let backends = route.backends.iter().filter(|&&backend| wanted(backend));
            backends.map(|&backend| {
                route.reached(backend, Stage::Template, action, Some(failure.clone()))
            })
        });
        self.merged(reached.collect())
    }

    /// The wanted backends whose strictest matching route has this action, in configuration order.
    ///
    /// No other route is evaluated, except the stricter ones of a backend that was reached.
    pub(crate) async fn reach(
        &self,
        stage: Stage,
        action: Action,
        subject: &Subject<'_>,
        wanted: impl Fn(usize) -> bool,
    ) -> Vec<Reached> {
        let mut reached = self.reach_under(stage, action, subject, wanted).await;
        for stricter in ACTIONS.into_iter().filter(|other| *other > action) {
            if !(reached.iter()).any(|one| self.routes_to(one.backend, stricter)) {
                continue;
            }
            let is_reached = |backend| reached.iter().any(|one| one.backend == backend);
            let mut taken = Box::pin(self.reach_under(stage, stricter, subject, is_reached)).await;
            taken.retain(|one| self.precedence(one) > 0);
            reached.retain(|one| !taken.iter().any(|other| other.backend == one.backend));
        }
        reached
    }

    async fn reach_under(
        &self,
        stage: Stage,
        action: Action,
        subject: &Subject<'_>,
        wanted: impl Fn(usize) -> bool,
    ) -> Vec<Reached> {
        let index = &self.indexes[stage as usize][action as usize];
        let is_wanted = |backend: &usize| {
            (stage == Stage::Template || stage == self.backends[*backend].phase.into())
                && wanted(*backend)
        };
        let mut reached = Vec::new();
        for number in index.candidates(subject) {
            let route = &self.routes[number];
            if !route.backends.iter().any(is_wanted) {
                continue;
            }
            let obstacle = match route.fit(subject).await {
                Fit::Matches => None,
                Fit::Misses(_) => continue,
                Fit::Obstructed(failure) => Some(failure),
            };
            let backends = route.backends.iter().copied().filter(is_wanted);
            reached.extend(
                backends.map(|backend| route.reached(backend, stage, action, obstacle.clone())),
            );
        }
        self.merged(reached)
    }

    /// One for each backend, with all the routes that lead to it.
    fn merged(&self, mut reached: Vec<Reached>) -> Vec<Reached> {
        reached.sort_by_key(|one| (one.backend, std::cmp::Reverse(self.precedence(one))));
        reached.dedup_by(|weaker, strongest| {
            let same = weaker.backend == strongest.backend;
            if same && strongest.tolerance != weaker.tolerance {
                strongest.tolerance = Tolerance::Somewhere;
            }
            strongest
                .routes
                .extend(weaker.routes.extract_if(.., |_| same));
            same
        });
        reached
    }

    /// How the route at this position in the configuration stands to the request.
    pub(crate) async fn fit(&self, route: usize, subject: &Subject<'_>) -> Fit {
        self.routes[route].fit(subject).await
    }

    /// Whether each of these routes takes the request by its selectors and conditions, whatever its rules.
    pub(crate) async fn all_select(&self, names: &[RouteId], subject: &Subject<'_>) -> bool {
        for route in self
            .routes
            .iter()
            .filter(|route| names.contains(&route.name))
        {
            let by_labels =
                selector::matches_object(&route.matcher.object_selector, &subject.review);
            let by_lookups = route.fit_by_lookups(Fit::Matches, subject);
            if by_labels != Ok(true) || by_lookups.await != Fit::Matches {
                return false;
            }
        }
        true
    }

    /// Among the routes to one backend: a call, then an obstacle that blocks, then any other.
    fn precedence(&self, reached: &Reached) -> u8 {
        let policy = self.backends[reached.backend].failure_policy;
        match &reached.obstacle {
            None => 2,
            Some(failure) => blocks(reached.action, policy, failure.cause).into(),
        }
    }
}
