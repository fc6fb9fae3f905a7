//! Kubernetes' label selectors.

use admission_gateway_backends::json::JsonError;
use admission_gateway_backends::{Cause, Failure, Review};
use admission_gateway_config::{LabelSelector, Match};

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

/// The terms that every one of the selectors has.
pub(crate) fn shared(matchers: &[&Match], selector: fn(&Match) -> &LabelSelector) -> LabelSelector {
    let mut selectors = matchers.iter().map(|matcher| selector(matcher));
    let mut shared = selectors.next().cloned().unwrap_or_default();
    for other in selectors {
        shared
            .match_labels
            .retain(|key, value| other.match_labels.get(key) == Some(value));
        shared
            .match_expressions
            .retain(|term| other.match_expressions.contains(term));
    }
    shared
}
