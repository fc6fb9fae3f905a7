//! Whether one route takes a request, clause by clause.

use std::sync::Arc;

use admission_gateway_backends::{Cause, Failure, Review};
use admission_gateway_config::{Action, Fault, Match, Route, Team};

use super::rule::{self, RuleFit};
use super::{Reached, Stage, Subject, Tolerance, selector, template_action};
use crate::engine::conditions::{self, Condition};
use crate::engine::teams;
use crate::record::RouteId;

pub(super) struct CompiledRoute {
    pub(super) name: RouteId,
    team: Option<Arc<Team>>,
    pub(super) matcher: Match,
    conditions: Arc<[Condition]>,
    pub(super) backends: Vec<usize>,
    pub(super) template_action: Option<Action>,
    tolerates_existing: bool,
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
    /// The limits of the team that wrote the route.
    Team,
    Rules,
    ExcludeRules,
    ObjectSelector,
    NamespaceSelector,
    MatchConditions,
}

impl CompiledRoute {
    pub(super) fn new(
        route: &Route,
        backends: Vec<usize>,
        place: &str,
        faults: &mut Vec<Fault>,
    ) -> Self {
        let written = route.matcher.match_conditions.iter().enumerate();
        let conditions = written.filter_map(|(index, condition)| {
            let place = format!("{place}.match.matchConditions[{index}].expression");
            Condition::compile(&condition.name, &condition.expression)
                .map_err(|error| faults.push(Fault::new(place, error)))
                .ok()
        });
        Self {
            name: route.name.as_str().into(),
            team: route.team.clone(),
            matcher: route.matcher.clone(),
            conditions: conditions.collect(),
            backends,
            template_action: template_action(route),
            tolerates_existing: route.existing_violations == Action::Warn,
        }
    }

    pub(super) async fn fit(&self, subject: &Subject<'_>) -> Fit {
        match self.fit_by_request(subject) {
            miss @ Fit::Misses(_) => miss,
            so_far => self.fit_by_lookups(so_far, subject).await,
        }
    }

    pub(super) fn reached(
        &self,
        backend: usize,
        stage: Stage,
        action: Action,
        obstacle: Option<Failure>,
    ) -> Reached {
        Reached {
            backend,
            stage,
            action,
            waiver: None,
            tolerance: if self.tolerates_existing {
                Tolerance::Everywhere
            } else {
                Tolerance::Nowhere
            },
            routes: vec![self.name.clone()],
            obstacle,
            objects: None,
        }
    }

    pub(super) fn may_see(&self, review: &Review) -> bool {
        (self.team.as_ref()).is_none_or(|team| teams::may_see(team, review))
    }

    /// The clauses that need nothing but the request.
    fn fit_by_request(&self, subject: &Subject<'_>) -> Fit {
        let (matcher, review) = (&self.matcher, &*subject.review);
        if !self.may_see(review) {
            return Fit::Misses(Clause::Team);
        }
        let so_far = match rule::fit(&matcher.rules, matcher.match_policy, review) {
            RuleFit::Misses => return Fit::Misses(Clause::Rules),
            _ if rule::is_excluded(matcher, review) => return Fit::Misses(Clause::ExcludeRules),
            RuleFit::Matches => Fit::Matches,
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
    pub(super) async fn fit_by_lookups(&self, so_far: Fit, subject: &Subject<'_>) -> Fit {
        let namespace_selector = &self.matcher.namespace_selector;
        if !namespace_selector.is_empty() {
            match subject.namespace_labels().await {
                Ok(Some(labels)) if !namespace_selector.matches(labels) => {
                    return Fit::Misses(Clause::NamespaceSelector);
                }
                Ok(_) => {}
                Err(failure) => return Fit::Obstructed(failure),
            }
        }
        if self.conditions.is_empty() || so_far != Fit::Matches {
            return so_far;
        }
        let Some(team) = &self.team else {
            return self.fit_by_conditions(subject).await;
        };
        let fit = subject.for_team(team, async |shown| self.fit_by_conditions(shown).await);
        Box::pin(fit).await.unwrap_or_else(Fit::Obstructed)
    }

    async fn fit_by_conditions(&self, subject: &Subject<'_>) -> Fit {
        let (objects, mut reserved) = (subject.objects(), 0);
        if self.conditions.iter().any(Condition::reads_objects) {
            match objects.reserve(subject.memory, subject.deadline).await {
                Ok(bytes) => reserved = bytes,
                Err(failure) => return Fit::Obstructed(failure),
            }
        }
        match Box::pin(conditions::all_hold(
            &self.conditions,
            &objects.variables,
            subject.deadline,
            subject.memory,
            reserved,
        ))
        .await
        {
            Ok(true) => Fit::Matches,
            Ok(false) => Fit::Misses(Clause::MatchConditions),
            Err(error) => Fit::Obstructed(
                error
                    .failure_cause()
                    .because(format_args!("route {}: {error}", self.name)),
            ),
        }
    }
}
