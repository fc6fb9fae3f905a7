//! Makes one answer of many calls.

mod annotations;
mod denial;
mod warnings;

use crate::decision::{Answer, Call};

/// `patch` is the mutators' combined patch, which a denial discards.
pub(crate) fn answer(calls: &[Call], patch: Option<Vec<u8>>) -> Answer {
    let denial = denial::of(calls);
    Answer {
        patch: patch.filter(|_| denial.is_none()),
        denial,
        warnings: warnings::of(calls),
        audit_annotations: annotations::of(calls),
    }
}

/// At most `limit` characters, the last of them `…` if any were cut.
fn shortened(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    text.chars()
        .take(limit.saturating_sub(1))
        .chain(['…'])
        .collect()
}

#[cfg(test)]
mod tests;
