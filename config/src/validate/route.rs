//! Checks of one route.

use std::collections::{HashMap, HashSet};

use super::{Checker, names, rule};
use crate::builtin::NAME_LABEL;
use crate::include::team_in;
use crate::{
    Backend, Include, LabelSelector, Match, MatchCondition, Operator, Route, Team, did_you_mean,
};

/// Past this many backends, a suggestion for each unknown name would take quadratic time.
const MAX_SUGGESTION_CANDIDATES: usize = 500;

/// The backends that can be named.
pub(super) struct Backends<'a> {
    pub(super) by_name: HashMap<&'a str, &'a Backend>,
    pub(super) includes: &'a [Include],
    /// Whether the admin has more in files that are not at hand.
    pub(super) is_partial: bool,
}

pub(super) fn check(route: &Route, backends: &Backends<'_>, mut at: Checker<'_>) {
    at.about(route.owner.as_deref(), route.description.as_deref());
    backend_names(&route.backends, &mut at, |name, at| {
        backends.check(name, route.team.as_deref(), at);
    });
    clauses(&route.matcher, at.at("match"));
}

pub(super) fn clauses(matcher: &Match, mut at: Checker<'_>) {
    at.at("rules").require(
        !matcher.rules.is_empty(),
        "needs at least one rule: without any, the route matches nothing",
    );
    at.each("rules", &matcher.rules, rule::check);
    at.each("excludeRules", &matcher.exclude_rules, rule::check);
    selector(&matcher.namespace_selector, at.at("namespaceSelector"));
    selector(&matcher.object_selector, at.at("objectSelector"));
    conditions(&matcher.match_conditions, 64, at.at("matchConditions"));
}

/// Checks the list under the key `backends`.
pub(super) fn backend_names(
    names: &[String],
    at: &mut Checker<'_>,
    check: impl Fn(&str, Checker<'_>),
) {
    at.at("backends")
        .require(!names.is_empty(), "needs at least one backend");
    at.each("backends", names, |name, at| check(name, at));
}

impl Backends<'_> {
    pub(super) fn team_of<'a>(&self, name: &'a str) -> Option<&'a str> {
        team_in(name, self.includes)
    }

    /// Checks a name in the files of this team, or of the admin. Each can name only their own backends.
    pub(super) fn check(&self, name: &str, team: Option<&Team>, mut at: Checker<'_>) {
        let team = team.map(|team| team.name.as_str());
        if let Some(other) = self.team_of(name).filter(|_| team.is_none()) {
            return at.fault(format!(
                "{name} is team {other}'s, and only its own files can use it"
            ));
        }
        if self.by_name.contains_key(name) || (self.is_partial && team.is_none()) {
            return;
        }
        let all = self.by_name.keys().copied();
        let own = all.filter(|one| self.team_of(one) == team);
        let meant = did_you_mean(name, own.take(MAX_SUGGESTION_CANDIDATES));
        let hint = match (meant, team) {
            (Some(meant), _) => format!("; did you mean `{meant}`?"),
            (None, Some(_)) => "; a team can use only its own".into(),
            (None, None) => String::new(),
        };
        at.fault(format!("no backend is named {name:?}{hint}"));
    }
}

pub(super) fn conditions(conditions: &[MatchCondition], most: usize, mut at: Checker<'_>) {
    at.require(
        conditions.len() <= most,
        format!("takes at most {most} conditions"),
    );
    let mut seen = HashSet::new();
    for (index, MatchCondition { name, expression }) in conditions.iter().enumerate() {
        let mut at = at.item(index);
        at.at("name").require(
            names::is_qualified_name(name),
            "must be up to 63 letters and digits, with `.`, `_` or `-` between them",
        );
        at.new_name(name, &mut seen);
        at.at("expression")
            .require(!expression.trim().is_empty(), "is empty");
    }
}

pub(super) fn selector(selector: &LabelSelector, mut at: Checker<'_>) {
    for (key, value) in &selector.match_labels {
        label_key(key, at.at("matchLabels"));
        label_value(key, value, at.at("matchLabels").at(key));
    }
    let terms = &selector.match_expressions;
    at.each("matchExpressions", terms, |term, mut at| {
        label_key(&term.key, at.at("key"));
        at.each("values", &term.values, |value, at| {
            label_value(&term.key, value, at);
        });
        let compares = matches!(term.operator, Operator::In | Operator::NotIn);
        at.at("values").require(
            compares != term.values.is_empty(),
            "`In` and `NotIn` need values; `Exists` and `DoesNotExist` take none",
        );
    });
}

fn label_key(key: &str, mut at: Checker<'_>) {
    at.require(
        !["metadata.name", "metadata.namespace"].contains(&key),
        format!(
            "{key:?} is a field, not a label; a `namespaceSelector` has the namespace's name as {NAME_LABEL}"
        ),
    );
    at.require(
        names::is_qualified_name(key),
        format!("{key:?} can't be the key of a label"),
    );
}

fn label_value(key: &str, value: &str, mut at: Checker<'_>) {
    if value.is_empty() {
        return;
    }
    if !names::is_name(value, 63) {
        let hint = if value.contains('*') {
            "; there are no wildcards, but there is the operator `Exists`"
        } else {
            ""
        };
        at.fault(format!("{value:?} can't be the value of a label{hint}"));
    } else if key == NAME_LABEL && !names::is_dns_label(value) {
        at.fault(format!(
            "{value:?} can't be the name of a namespace, which has only lower-case letters, digits and `-`"
        ));
    }
}
