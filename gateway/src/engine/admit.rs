//! One write through the mutators and then the validators, as the API server takes it. Every command decides by this.

use std::sync::Arc;

use admission_gateway_backends::Review;

use super::decision::Decision;
use super::dispatch::{self, Question};
use super::plan::Selection;
use super::snapshot::Snapshot;
use crate::record::{Phase, Record};

/// Both phases, each with all of its backends.
pub(crate) const WHOLE: [(Phase, Selection); 2] = [
    (Phase::Mutate, Selection::Everything),
    (Phase::Validate, Selection::Everything),
];

/// What a write has come to so far.
pub(crate) struct Admission {
    /// One for each entry that was asked.
    pub(crate) decisions: Vec<Decision>,
    /// The review as the last of them left it.
    pub(crate) review: Arc<Review>,
}

/// Asks the entries in turn, of which mutating ones come first, until one of those refuses.
///
/// `question` stands in for the API server between two entries. It is told the number of the next
/// and what has happened so far, and may change the review, or end the write with `None`.
pub(crate) async fn admit<E>(
    snapshot: &Arc<Snapshot>,
    review: Arc<Review>,
    entries: &[(Phase, Selection)],
    mut question: impl FnMut(usize, &Admission) -> Result<Option<Question>, E>,
) -> Result<Admission, E> {
    let mut admission = Admission {
        decisions: Vec::new(),
        review,
    };
    for (number, &(phase, selection)) in entries.iter().enumerate() {
        let Some(question) = question(number, &admission)? else {
            break;
        };
        let answered = dispatch::decide(
            snapshot.clone(),
            Question {
                phase,
                selection,
                ..question
            },
        )
        .await;
        let decision = answered.complete().await;
        let is_over = phase == Phase::Mutate && decision.answer.denial.is_some();
        admission.review = decision.result().clone();
        admission.decisions.push(decision);
        if is_over {
            break;
        }
    }
    Ok(admission)
}

impl Admission {
    pub(crate) fn records(&self, shows_secrets: bool) -> impl Iterator<Item = Record> {
        self.decisions
            .iter()
            .map(move |decision| decision.record(shows_secrets))
    }
}

impl Decision {
    /// The review with the answer's patch applied.
    pub(crate) fn result(&self) -> &Arc<Review> {
        self.answer
            .patch
            .as_ref()
            .and(self.mutated.as_ref())
            .unwrap_or(&self.review)
    }
}
