//! Which configuration is the newest, and which CAs are still needed, without comparing clocks.
//!
//! A configuration takes over at once if it has not been seen before, or if a replica has just
//! reloaded to it from the one that holds the Lease. A replica that starts on a superseded one is either
//! an old Pod or a rollback. It asks whether anyone still runs the holder, and takes over if nobody answers.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

pub(super) const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const ASK_INTERVAL: Duration = Duration::from_secs(5);
const MAX_SUPERSEDED: usize = 64;

/// What the Lease says. Configurations and CAs go by their ids.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct LeaseState {
    /// The configuration to register.
    pub(super) holder: String,
    /// The configurations that a newer one has replaced, latest first.
    pub(super) superseded: Vec<String>,
    /// The kinds of webhook configuration that were registered. If one is missing, someone deleted it.
    pub(super) registered: Vec<String>,
    /// The chart's mark when they were registered.
    pub(super) mark: String,
    /// Each is `subject:nonce`, and asks who needs that configuration or CA. A replica that does removes it.
    pub(super) questions: Vec<String>,
}

impl LeaseState {
    /// Removes all questions but those about the holder and about `cas`, which this replica does not need.
    pub(super) fn close_questions_except(&mut self, cas: &[String]) {
        let open = |subject| subject == self.holder || cas.iter().any(|ca| ca == subject);
        let questions = self.questions.iter().filter(|q| open(subject_of(q)));
        self.questions = questions.cloned().collect();
    }
}

fn subject_of(question: &str) -> &str {
    question.split(':').next().unwrap_or_default()
}

/// For each subject, the question and when this replica first saw it.
type Asked = HashMap<String, (String, Instant)>;

/// What one replica remembers between passes.
#[derive(Default)]
pub(super) struct Replica {
    configuration: String,
    reloaded_from: Option<String>,
    asked: Asked,
}

impl Replica {
    pub(super) fn set_configuration(&mut self, configuration: &str) {
        if self.configuration != configuration {
            let before = std::mem::replace(&mut self.configuration, configuration.to_owned());
            self.reloaded_from = Some(before);
        }
    }

    pub(super) fn turn<'a>(&'a mut self, state: &'a mut LeaseState) -> Turn<'a> {
        Turn {
            asked_before: std::mem::take(&mut self.asked),
            replica: self,
            state,
        }
    }

    /// Call this once the Lease is saved. A reload wins the Lease only once, or two replicas could
    /// keep taking it from each other.
    pub(super) fn saved(&mut self, claimed: bool) {
        self.reloaded_from.take_if(|_| claimed);
    }

    pub(super) fn is_asking(&self) -> bool {
        !self.asked.is_empty()
    }

    pub(super) fn forget_questions(&mut self) {
        self.asked.clear();
    }
}

/// One replica's changes to the state in one pass.
pub(super) struct Turn<'a> {
    replica: &'a mut Replica,
    state: &'a mut LeaseState,
    asked_before: Asked,
}

impl Turn<'_> {
    /// Whether this replica's configuration holds the Lease after this turn.
    pub(super) fn claim(&mut self, has_changes: bool) -> bool {
        let (own, holder) = (
            self.replica.configuration.clone(),
            self.state.holder.clone(),
        );
        if own != holder {
            let is_newer = !self.state.superseded.contains(&own)
                || self.replica.reloaded_from.as_ref() == Some(&holder);
            if is_newer {
                self.state.superseded.insert(0, holder.clone());
            } else if !(has_changes && self.nobody_needs(&holder)) {
                return false;
            }
            // A holder that only fell silent is not superseded: it wins again if it comes back.
            let superseded = &mut self.state.superseded;
            superseded.retain(|id| *id != own && !id.is_empty());
            superseded.truncate(MAX_SUPERSEDED);
            self.state.holder = own;
        }
        self.state.questions.retain(|q| subject_of(q) != holder);
        true
    }

    /// Asks, and says whether the question has gone unanswered for long enough.
    pub(super) fn nobody_needs(&mut self, subject: &str) -> bool {
        let questions = &mut self.state.questions;
        let open = questions.iter().find(|q| subject_of(q) == subject).cloned();
        let (asked, unanswered) = match (open, self.asked_before.remove(subject)) {
            (Some(open), Some((question, since))) if open == question => {
                ((question, since), since.elapsed() >= ANSWER_TIMEOUT)
            }
            (Some(open), _) => ((open, Instant::now()), false),
            (None, Some(answered)) if answered.1.elapsed() < ASK_INTERVAL => (answered, false),
            (None, _) => {
                let question = format!("{subject}:{:08x}", fastrand::u32(..));
                questions.push(question.clone());
                ((question, Instant::now()), false)
            }
        };
        self.replica.asked.insert(subject.to_owned(), asked);
        unanswered
    }
}
