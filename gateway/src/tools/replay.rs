//! Finds the recorded requests that a configuration would decide differently.

mod compare;
mod rerun;
mod writes;

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use admission_gateway_backends::Review;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;

pub(crate) use self::compare::Change;
use self::compare::Comparison;
use self::writes::{Replayed, Write};
use super::manifests::namespaces::KnownNamespaces;
use super::review::offline::{Simulation, concurrency};
use crate::engine::snapshot::Snapshot;
use crate::record::{About, Joiner, Logs, Record, Redaction};

pub(crate) struct Replay {
    pub(crate) snapshot: Arc<Snapshot>,
    /// Supplies namespace labels to records that have none.
    pub(crate) namespaces: KnownNamespaces,
    /// The most requests that a group lists.
    pub(crate) listed: usize,
    pub(crate) shows_secrets: bool,
    pub(crate) simulation: Simulation,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ReplayCounts {
    #[serde(flatten)]
    pub(crate) records: RecordCounts,
    /// Requests to the API server. One can have several records.
    pub(crate) replayed: usize,
    pub(crate) changed: usize,
    pub(crate) undecided: usize,
    pub(crate) shadows_differ: usize,
    /// Requests for which a backend was left out, since its answer is not in these logs.
    pub(crate) partly_compared: usize,
    /// Changed requests that were replayed without the values of `userInfo.extra`.
    pub(crate) without_user_extra: usize,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RecordCounts {
    pub(crate) records: usize,
    pub(crate) redacted: usize,
    pub(crate) without_request: usize,
}

/// The requests of one namespace for which one backend made one kind of difference.
#[derive(Serialize)]
pub(crate) struct Group {
    pub(crate) change: Change,
    pub(crate) backend: String,
    pub(crate) namespace: String,
    pub(crate) count: usize,
    pub(crate) requests: Vec<Changed>,
}

#[derive(Serialize)]
pub(crate) struct Changed {
    pub(crate) time: Timestamp,
    #[serde(flatten)]
    pub(crate) about: About,
    pub(crate) detail: String,
}

type Groups = BTreeMap<(Change, String, String), Group>;

impl Replay {
    /// `progress` is called with the number of requests done and, if known, the percentage.
    pub(crate) async fn run(
        &self,
        logs: &mut Logs,
        mut progress: impl FnMut(usize, Option<u64>),
    ) -> anyhow::Result<(ReplayCounts, Vec<Group>)> {
        let (mut summary, mut groups) = (ReplayCounts::default(), Groups::new());
        let (mut counts, mut joiner) = (RecordCounts::default(), Joiner::default());
        let mut records_done = 0;
        loop {
            // Read between batches: waiting for a slow pipe would time out the calls in flight.
            let batch = next_batch(logs, &mut joiner, &mut counts)?;
            if batch.is_empty() {
                summary.records = counts;
                return Ok((summary, groups.into_values().collect()));
            }
            let reruns = stream::iter(&batch).map(|write| async move {
                let rerun = rerun::run(self, write).await;
                (write, compare::compare(write, &rerun))
            });
            let mut compared = pin!(reruns.buffered(concurrency(&self.snapshot)));
            while let Some((write, comparison)) = compared.next().await {
                summary.add(write, &comparison);
                self.group(&mut groups, write, comparison);
                // More has been read than replayed, since writes wait for their other records.
                records_done += write.parts().count() as u64;
                let read = (counts.records - counts.redacted - counts.without_request) as u64;
                let percent = logs.percent_read().map(|p| p * records_done / read);
                progress(summary.replayed, percent);
            }
        }
    }

    fn group(&self, groups: &mut Groups, write: &Write, comparison: Comparison) {
        let Record { time, about, .. } = &write.last().record;
        for ((change, backend), detail) in comparison.changes {
            let key = (change, backend.clone(), about.namespace.clone());
            let group = groups.entry(key).or_insert_with(|| Group {
                change,
                backend,
                namespace: about.namespace.clone(),
                count: 0,
                requests: Vec::new(),
            });
            group.count += 1;
            if group.count <= self.listed {
                let (time, about) = (*time, about.clone());
                group.requests.push(Changed {
                    time,
                    about,
                    detail,
                });
            }
        }
    }
}

fn next_batch(
    logs: &mut Logs,
    joiner: &mut Joiner<Replayed>,
    counts: &mut RecordCounts,
) -> anyhow::Result<Vec<Write>> {
    const MAX_WRITES: usize = 256;
    const MAX_BYTES: usize = 16 << 20;
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while batch.len() < MAX_WRITES && bytes < MAX_BYTES {
        let write = match joiner.take_finished() {
            Some(write) => write,
            None => match logs.next_record()? {
                Some(record) if record.follow_up => continue,
                Some(record) => {
                    if let Some(part) = counts.count(record) {
                        joiner.add(part);
                    }
                    continue;
                }
                None => match joiner.take_oldest() {
                    Some(write) => write,
                    None => break,
                },
            },
        };
        let write = Write(write);
        bytes += write.size();
        batch.push(write);
    }
    Ok(batch)
}

impl RecordCounts {
    /// Counts the record, and returns its review if that can be replayed.
    fn count(&mut self, mut record: Record) -> Option<Replayed> {
        self.records += 1;
        // Every service account has `extra`, so a replay without those requests would tell little.
        if record.redacted.iter().any(|r| *r != Redaction::UserExtra) {
            self.redacted += 1;
            return None;
        }
        let raw = record.review.take();
        let review = raw.and_then(|raw| Review::parse(raw.into_bytes()).ok());
        let review = review.and_then(|review| review.as_dry_run().ok());
        self.without_request += usize::from(review.is_none());
        Some(Replayed::new(record, review?))
    }
}

impl ReplayCounts {
    fn add(&mut self, write: &Write, comparison: &Comparison) {
        let changes = || comparison.changes.keys().map(|(change, _)| *change);
        let undecided = changes().any(|change| change == Change::Undecided);
        let changed = changes().any(|c| !matches!(c, Change::Undecided | Change::ShadowDiffers));
        self.shadows_differ += usize::from(changes().any(|c| c == Change::ShadowDiffers));
        self.replayed += 1;
        self.changed += usize::from(changed);
        self.undecided += usize::from(undecided);
        self.partly_compared += usize::from(comparison.is_partial);
        self.without_user_extra += usize::from(changed && !write.last().record.redacted.is_empty());
    }
}
