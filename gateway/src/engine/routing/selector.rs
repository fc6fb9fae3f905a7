//! Kubernetes' label selectors.

use admission_gateway_backends::json::JsonError;
use admission_gateway_backends::{Cause, Failure, Labels, Review};
use admission_gateway_config::LabelSelector;

pub(crate) fn matches(selector: &LabelSelector, labels: &Labels) -> bool {
    let mut pairs = selector.match_labels.iter();
    pairs.all(|(key, value)| labels.get(key) == Some(value))
        && selector
            .match_expressions
            .iter()
            .all(|term| term.admits(labels.get(&term.key)))
}

/// Either object may match. One that is null or has no metadata never does, not even `NotIn`.
pub(super) fn matches_object(selector: &LabelSelector, review: &Review) -> Result<bool, Failure> {
    if selector.is_empty() {
        return Ok(true);
    }
    for metadata in [Review::metadata, Review::old_metadata] {
        if metadata(review)
            .map_err(unreadable)?
            .is_some_and(|m| matches(selector, &m.labels))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(super) fn unreadable(error: JsonError) -> Failure {
    Cause::Labels.because(format_args!("can't read the object's labels: {error}"))
}
