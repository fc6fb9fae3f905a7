//! Folds the retries of a write into one line.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

pub(crate) use super::seen::Outcome;
use super::seen::Seen;
use crate::text::shortened;

const MAX_LINES: usize = 100_000;
const MAX_MESSAGE_CHARS: usize = 1000;
/// The API server calls the entries of a registration at once, so their reviews arrive this close.
const SAME_WRITE: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default)]
pub(super) struct Lines {
    /// For each write, a line for each way in which it went.
    writes: BTreeMap<Write, Vec<Line>>,
    count: usize,
    pub(super) left_out: u64,
}

/// What retries have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Write {
    pub(crate) namespace: String,
    /// As in `Deployment/web`: the workload, if there is one, since each of its Pods has a new name.
    pub(crate) object: String,
    pub(crate) operation: String,
    /// The kind that was written, such as `Pod`.
    pub(crate) kind: String,
    pub(crate) subresource: String,
    pub(crate) user: String,
    pub(crate) dry_run: bool,
}

#[derive(Serialize)]
pub(crate) struct Line {
    #[serde(flatten)]
    pub(crate) write: Write,
    pub(crate) outcome: Outcome,
    pub(crate) count: u64,
    pub(crate) first: Timestamp,
    pub(crate) last: Timestamp,
    /// That of the last review, whose messages these are.
    pub(crate) uid: String,
    /// Refusals first.
    pub(crate) reasons: Vec<Reason>,
}

#[derive(Serialize)]
pub(crate) struct Reason {
    pub(crate) backend: String,
    routes: Vec<String>,
    pub(crate) outcome: Outcome,
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) exception: Option<String>,
}

impl Lines {
    pub(super) fn add(&mut self, seen: Seen) {
        let new = Line::of(seen);
        let mut known = self.writes.get_mut(&new.write).into_iter().flatten();
        match known.find(|line| line.went_as(&new)) {
            Some(line) => line.count_in(new),
            None if self.count == MAX_LINES => self.left_out += new.count,
            None => {
                self.count += 1;
                self.writes.entry(new.write.clone()).or_default().push(new);
            }
        }
    }

    /// The latest last, as in a log.
    pub(super) fn into_sorted(self) -> Vec<Line> {
        let mut all = Vec::new();
        for lines in self.writes.into_values() {
            let (mut refusals, others): (Vec<_>, _) =
                lines.into_iter().partition(|line| line.outcome.refuses());
            // `Warn` routes may have an entry of their own, which is sent each refused write too.
            for other in others {
                match refusals.iter_mut().find(|one| one.accounts_for(&other)) {
                    Some(refusal) => refusal.reasons.extend(other.reasons),
                    None => all.push(other),
                }
            }
            all.extend(refusals);
        }
        all.sort_by_key(|line| line.last);
        all
    }
}

impl Line {
    fn of(seen: Seen) -> Self {
        let (outcome, last) = (seen.outcome(), seen.arrived.0);
        let reasons = seen.calls.into_iter().filter_map(|call| {
            let outcome = call.remark()?;
            let message = match outcome {
                Outcome::Warned => call.warnings.join("; "),
                _ => call.message,
            };
            Some(Reason {
                backend: call.backend,
                routes: call.routes,
                outcome,
                message: shortened(&message, MAX_MESSAGE_CHARS),
                exception: call.exception,
            })
        });
        let mut reasons: Vec<_> = reasons.collect();
        reasons.sort_by_key(|reason| std::cmp::Reverse(reason.outcome));
        let own = || format!("{}/{}", seen.kind, seen.name);
        Self {
            write: Write {
                namespace: seen.namespace,
                object: seen.workload.unwrap_or_else(own),
                operation: seen.operation,
                kind: seen.kind,
                subresource: seen.subresource,
                user: seen.user,
                dry_run: seen.dry_run,
            },
            outcome,
            count: (seen.earlier).map_or(1, |earlier| earlier.count.saturating_add(1)),
            first: seen.earlier.map_or(last, |earlier| earlier.first.0),
            last,
            uid: seen.uid,
            reasons,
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
        self.count = self.count.saturating_add(other.count);
        self.first = self.first.min(other.first);
    }

    /// Whether every review of the other line can have been about one of these refused writes.
    fn accounts_for(&self, other: &Self) -> bool {
        other.count <= self.count
            && self.first.duration_since(other.first) < SAME_WRITE
            && other.last.duration_since(self.last) < SAME_WRITE
    }
}
