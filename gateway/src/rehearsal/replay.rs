//! What a configuration would make of recorded requests.

mod compare;
mod rerun;
mod writes;

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use admission_gateway_backends::Review;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;

pub(crate) use self::compare::Change;
use self::compare::Comparison;
use self::writes::{Part, Write, Writes};
use super::concurrency;
use super::namespaces::Namespaces;
use crate::decision_log::reader::Logs;
use crate::decision_log::record::{About, Record, Redaction};
use crate::snapshot::Snapshot;

pub(crate) struct Replay {
    pub(crate) snapshot: Arc<Snapshot>,
    /// For records that have no labels.
    pub(crate) namespaces: Namespaces,
    /// The most requests that a group lists.
    pub(crate) listed: usize,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Summary {
    #[serde(flatten)]
    pub(crate) records: RecordCounts,
    /// Requests to the API server. One can have several records.
    pub(crate) replayed: usize,
    pub(crate) changed: usize,
    pub(crate) undecided: usize,
    /// Some backend was left out, since its recorded answer is not in these logs.
    pub(crate) partly_compared: usize,
    /// Of the changed ones.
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
    /// `progress` hears how many requests are done, and what percentage of the logs if that is known.
    pub(crate) async fn run(
        &self,
        logs: &mut Logs,
        mut progress: impl FnMut(usize, Option<u64>),
    ) -> anyhow::Result<(Summary, Vec<Group>)> {
        let (mut summary, mut groups) = (Summary::default(), Groups::new());
        let (mut counts, mut writes) = (RecordCounts::default(), Writes::default());
        let mut records_done = 0;
        loop {
            // Read between batches: waiting for a slow pipe would time out the calls in flight.
            let batch = next_batch(logs, &mut writes, &mut counts)?;
            if batch.is_empty() {
                summary.records = counts;
                return Ok((summary, groups.into_values().collect()));
            }
            let reruns = stream::iter(&batch).map(|write| async move {
                let rerun = rerun::run(&self.snapshot, &self.namespaces, write).await;
                (write, compare::compare(write, &rerun))
            });
            let mut compared = pin!(reruns.buffered(concurrency(&self.snapshot)));
            while let Some((write, comparison)) = compared.next().await {
                summary.add(write, &comparison);
                self.group(&mut groups, write, comparison);
                // Reading runs ahead by the writes that wait for their other records.
                records_done += write.parts().count() as u64;
                let read = (counts.records - counts.redacted - counts.without_request) as u64;
                progress(
                    summary.replayed,
                    logs.percent_read().map(|p| p * records_done / read),
                );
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
    writes: &mut Writes,
    counts: &mut RecordCounts,
) -> anyhow::Result<Vec<Write>> {
    const MAX_WRITES: usize = 256;
    const MAX_BYTES: usize = 16 << 20;
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while batch.len() < MAX_WRITES && bytes < MAX_BYTES {
        let write = match writes.take_finished() {
            Some(write) => write,
            None => match logs.next()? {
                Some(record) => {
                    counts
                        .admit(record)
                        .into_iter()
                        .for_each(|part| writes.add(part));
                    continue;
                }
                None => match writes.take_oldest() {
                    Some(write) => write,
                    None => break,
                },
            },
        };
        bytes += write.size();
        batch.push(write);
    }
    Ok(batch)
}

impl RecordCounts {
    fn admit(&mut self, mut record: Record) -> Option<Part> {
        self.records += 1;
        // Every service account has `extra`, so a replay without those requests would tell little.
        if record.redacted.iter().any(|r| *r != Redaction::UserExtra) {
            self.redacted += 1;
            return None;
        }
        let body = record
            .review
            .take()
            .map(|raw| String::from(Box::<str>::from(raw)));
        let review = body.and_then(|body| Review::parse(Bytes::from(body)).ok());
        let review = review.and_then(|review| review.as_dry_run().ok());
        self.without_request += usize::from(review.is_none());
        Some(Part::new(record, review?))
    }
}

impl Summary {
    fn add(&mut self, write: &Write, comparison: &Comparison) {
        let has = |wanted: bool| {
            let mut changes = comparison.changes.keys();
            changes.any(|(change, _)| (*change == Change::Undecided) == wanted)
        };
        let (undecided, changed) = (has(true), has(false));
        self.replayed += 1;
        self.changed += usize::from(changed);
        self.undecided += usize::from(undecided);
        self.partly_compared += usize::from(comparison.is_partial);
        self.without_user_extra += usize::from(changed && !write.last().record.redacted.is_empty());
    }
}
