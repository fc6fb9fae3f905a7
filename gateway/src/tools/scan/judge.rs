//! Puts one case to the engine.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use admission_gateway_backends::Cause;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::Scan;
use super::namespaces::Namespaces;
use super::owners::Case;
use crate::engine::admit::{WHOLE, admit};
use crate::engine::decision::Origin;
use crate::engine::dispatch::Question;
use crate::engine::namespaces::NamespaceSource;
use crate::engine::workloads::with_defaults;
use crate::record::{BackendId, Outcome, Override, Record};

/// After so many calls in a row without an answer, a backend is asked no more. One that hangs
/// would otherwise cost its timeout for every object in the cluster.
const PATIENCE: usize = 16;

pub(super) struct Judge<'a> {
    scan: &'a Scan,
    namespaces: NamespaceSource,
    unanswered: Mutex<HashMap<BackendId, usize>>,
}

impl<'a> Judge<'a> {
    pub(super) async fn new(scan: &'a Scan) -> anyhow::Result<Self> {
        Ok(Self {
            scan,
            namespaces: NamespaceSource::Cluster(Arc::new(Namespaces::read_for(scan).await?)),
            unanswered: Mutex::default(),
        })
    }

    /// A stored object has been through the mutators, and a predicted Pod has not.
    pub(super) async fn decide(&self, case: &Case) -> Vec<Record> {
        let entries = &WHOLE[usize::from(!case.is_predicted())..];
        let snapshot = &self.scan.snapshot;
        let admitted = admit(snapshot, case.review.clone(), entries, |_, so_far| {
            let mut calls = so_far.decisions.iter().flat_map(|mutation| &mutation.calls);
            // Without a mutator's patch, validators would find faults that no real Pod has.
            let is_whole =
                calls.all(|call| call.result.is_ok() && call.effect() != Outcome::Skipped);
            let is_mutated = !Arc::ptr_eq(&so_far.review, &case.review);
            let review = match is_mutated.then(|| with_defaults(&so_far.review)) {
                Some(Ok(completed)) => Arc::new(completed),
                _ => so_far.review.clone(),
            };
            Ok::<_, Infallible>(is_whole.then(|| Question {
                origin: Origin::Scan,
                now: self.scan.now.into(),
                owners: Some(case.owners.clone()),
                overrides: Some(self.given_up()),
                ..Question::offline(review, self.namespaces.clone())
            }))
        });
        let Ok(admission) = admitted.await;
        let records = Vec::from_iter(admission.records(self.scan.shows_secrets));
        let mut unanswered = self.unanswered.lock();
        for call in records.iter().flat_map(Record::all_calls) {
            match call.cause {
                Some(Cause::Connection | Cause::Timeout | Cause::Deadline) => {
                    *unanswered.entry(call.backend.clone()).or_default() += 1
                }
                None if call.effect != Outcome::Skipped => _ = unanswered.remove(&call.backend),
                _ => {}
            }
        }
        records
    }

    fn given_up(&self) -> Arc<[Override]> {
        let unanswered = self.unanswered.lock();
        let silent = unanswered.iter().filter(|(_, calls)| **calls >= PATIENCE);
        let off = silent.map(|(backend, _)| Override {
            backend: backend.clone(),
            action: None,
            until: Timestamp::MAX,
            reason: String::new(),
            by: None,
        });
        off.collect()
    }
}
