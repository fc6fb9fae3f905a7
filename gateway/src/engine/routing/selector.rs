//! Kubernetes' label selectors.

use std::collections::BTreeSet;

use admission_gateway_backends::json::JsonError;
use admission_gateway_backends::{Cause, Failure, Review};
use admission_gateway_config::{LabelSelector, Match, Operator, Requirement};

/// Either object may match. One that is null or has no metadata never does, not even `NotIn`.
pub(super) fn matches_object(selector: &LabelSelector, review: &Review) -> Result<bool, Failure> {
    if selector.is_empty() {
        return Ok(true);
    }
    for metadata in [Review::metadata, Review::old_metadata] {
        if metadata(review)
            .map_err(unreadable)?
            .is_some_and(|m| selector.matches(&m.labels))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn unreadable(error: JsonError) -> Failure {
    Cause::Labels.because(format_args!("can't read the object's labels: {error}"))
}

/// A selector that takes all that any of them does: the terms that they share, and for a label that each
/// limits to some values, all of those.
pub(crate) fn shared(matchers: &[&Match], selector: fn(&Match) -> &LabelSelector) -> LabelSelector {
    let selectors = || matchers.iter().map(|matcher| selector(matcher));
    let first = selectors().next().cloned().unwrap_or_default();
    let mut shared = first.clone();
    for other in selectors() {
        shared
            .match_labels
            .retain(|key, value| other.match_labels.get(key) == Some(value));
        shared
            .match_expressions
            .retain(|term| other.match_expressions.contains(term));
    }
    for key in keys(&first) {
        let limits: Option<Vec<_>> = selectors().map(|one| allowed_values(one, key)).collect();
        if let Some(limits) = limits.filter(|_| allowed_values(&shared, key).is_none()) {
            let values = BTreeSet::from_iter(limits.into_iter().flatten().cloned());
            shared.match_expressions.push(Requirement {
                key: key.clone(),
                operator: Operator::In,
                values: values.into_iter().collect(),
            });
        }
    }
    shared
}

/// The labels that it looks at.
pub(crate) fn keys(selector: &LabelSelector) -> impl Iterator<Item = &String> {
    let of_terms = selector.match_expressions.iter().map(|term| &term.key);
    selector.match_labels.keys().chain(of_terms)
}

/// The values that it names for a label, to ask for them or to rule them out.
pub(crate) fn named_values<'a>(
    selector: &'a LabelSelector,
    key: &'a str,
) -> impl Iterator<Item = &'a String> {
    let terms = selector
        .match_expressions
        .iter()
        .filter(move |term| term.key == key);
    (selector.match_labels.get(key).into_iter()).chain(terms.flat_map(|term| &term.values))
}

fn allowed_values<'a>(selector: &'a LabelSelector, key: &String) -> Option<&'a [String]> {
    let mut terms = selector.match_expressions.iter();
    let listed = terms.find(|term| term.key == *key && term.operator == Operator::In);
    (selector.match_labels.get(key).map(std::slice::from_ref)).or(listed.map(|term| &*term.values))
}
