//! Makes one answer of many calls.

mod annotations;
mod denial;
mod warnings;

use admission_gateway_config::Route;

use crate::engine::decision::{Answer, Call};

/// `patch` is the mutators' combined patch, which a denial discards.
pub(crate) fn answer(calls: &[Call], patch: Option<Vec<u8>>, routes: &[Route]) -> Answer {
    let denial = denial::of(calls, routes);
    Answer {
        patch: patch.filter(|_| denial.is_none()).map(Into::into),
        denial,
        warnings: warnings::of(calls),
        audit_annotations: annotations::of(calls),
    }
}

#[cfg(test)]
mod tests;
