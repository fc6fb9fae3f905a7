//! Past decisions as people ask for them: one line for a write and its retries.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use crate::seen::as_one;
use crate::{BackendId, Outcome, Record, RouteId, Seen};

const MAX_LINES: usize = 100_000;
const MAX_EARLIER_REASONS: usize = 5;

/// The writes that have been added, folded.
#[derive(Default)]
pub struct Lines {
    /// For each target, a line for each way in which its writes went.
    targets: BTreeMap<Target, Vec<Line>>,
    count: usize,
    /// How many writes found no room.
    pub left_out: u64,
    keeps_tries: bool,
}

/// What retries have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Target {
    pub namespace: String,
    /// As in `Deployment/web`: the workload, if there is one, since each of its Pods has a new name.
    pub object: String,
    pub operation: &'static str,
    /// The kind that was written, such as `Pod`.
    pub kind: String,
    pub subresource: String,
    pub user: String,
    pub dry_run: bool,
}

/// One user's tries at one object or workload that ended alike.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Line {
    #[serde(flatten)]
    pub target: Target,
    pub outcome: Outcome,
    pub count: u64,
    pub first: Timestamp,
    pub last: Timestamp,
    /// That of the last review, whose messages these are.
    pub uid: String,
    /// Refusals first.
    pub reasons: Vec<Reason>,
    /// The first few that earlier tries had, and the last one has not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier_reasons: Vec<Reason>,
    /// The writes whose records are kept, each as one record and as its reviews.
    #[serde(skip)]
    pub tries: Vec<(Record, Vec<Seen>)>,
}

/// What one backend had to remark.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Reason {
    pub backend: BackendId,
    routes: Vec<RouteId>,
    pub outcome: Outcome,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exception: Option<Arc<str>>,
    /// Present if the backend is a shadow, whose answer differs from this one's and counts for nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadow_of: Option<BackendId>,
    /// The message without the object's name.
    #[serde(skip)]
    gist: String,
}

impl Lines {
    /// Lines that have their [`Line::tries`].
    pub fn keeping_tries() -> Self {
        Self {
            keeps_tries: true,
            ..Self::default()
        }
    }

    /// Counts the write that these reviews were about.
    pub fn add(&mut self, reviews: Vec<Seen>) {
        let Some(write) = as_one(&reviews) else {
            return;
        };
        let mut new = Line::of(&write);
        if self.keeps_tries && reviews.iter().any(Seen::is_kept) {
            new.tries.push((write, reviews));
        }
        let mut known = self.targets.get_mut(&new.target).into_iter().flatten();
        match known.find(|line| line.went_as(&new)) {
            Some(line) => line.count_in(new),
            None if self.count == MAX_LINES => self.left_out += 1,
            None => {
                self.count += 1;
                self.targets
                    .entry(new.target.clone())
                    .or_default()
                    .push(new);
            }
        }
    }

    /// The latest last, as in a log.
    pub fn into_sorted(self) -> Vec<Line> {
        let mut all = Vec::from_iter(self.targets.into_values().flatten());
        all.sort_by_key(|line| line.last);
        all
    }
}

impl Line {
    fn of(write: &Record) -> Self {
        let remarks = write
            .calls
            .iter()
            .filter(|call| call.outcome().is_remarkable())
            .map(|call| {
                let message = match call.outcome() {
                    Outcome::Warned => {
                        Vec::from_iter(call.own_warnings().map(|text| &**text)).join("; ")
                    }
                    Outcome::Skipped => "not called".into(),
                    _ => call.message.to_string(),
                };
                (call, message, None)
            });
        let differences = write
            .differences()
            .map(|one| (&one.call, one.describe(), Some(one.primary.clone())));
        let reasons = remarks
            .chain(differences)
            .map(|(call, message, shadow_of)| Reason {
                backend: call.backend.clone(),
                routes: call.routes.clone(),
                outcome: call.outcome(),
                gist: write.nameless(&message),
                message,
                exception: call.exception.clone(),
                shadow_of,
            });
        let mut reasons: Vec<_> = reasons.collect();
        reasons.sort_by_key(|reason| {
            (
                reason.shadow_of.is_some(),
                Reverse(reason.outcome),
                reason.backend.clone(),
            )
        });
        let about = write.about.clone();
        Self {
            target: Target {
                namespace: about.namespace,
                object: write.object(),
                operation: about.operation.as_str(),
                kind: about.kind,
                subresource: about.sub_resource,
                user: about.user,
                dry_run: about.dry_run,
            },
            outcome: write.outcome(),
            count: 1,
            first: write.time,
            last: write.time,
            uid: about.uid,
            reasons,
            earlier_reasons: Vec::new(),
            tries: Vec::new(),
        }
    }

    /// Whether the same backends brought about the same outcome. Messages may name a Pod, so they don't count.
    fn went_as(&self, other: &Self) -> bool {
        self.outcome == other.outcome && self.deciders().eq(other.deciders())
    }

    fn deciders(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let deciding = self.reasons.iter();
        let deciding = deciding.filter(|one| one.outcome.refuses() == self.outcome.refuses());
        deciding.map(|one| (&*one.backend, one.exception.as_deref()))
    }

    fn count_in(&mut self, mut other: Self) {
        if other.last > self.last {
            std::mem::swap(self, &mut other);
        }
        self.count += other.count;
        self.first = self.first.min(other.first);
        other.tries.append(&mut self.tries);
        self.tries = other.tries;
        for reason in other.reasons.into_iter().chain(other.earlier_reasons) {
            let mut known = self.reasons.iter().chain(&self.earlier_reasons);
            if !known.any(|one| (&one.backend, &one.gist) == (&reason.backend, &reason.gist))
                && self.earlier_reasons.len() < MAX_EARLIER_REASONS
            {
                self.earlier_reasons.push(reason);
            }
        }
    }
}
