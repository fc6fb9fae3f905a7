//! Puts one case to the engine.

use std::collections::HashMap;
use std::sync::Arc;

use admission_gateway_backends::{Cause, Review};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::Scan;
use super::namespaces::Namespaces;
use super::owners::Case;
use crate::engine::decision::{BackendId, Decision, Effect, Origin, Phase};
use crate::engine::dispatch::{self, Question};
use crate::engine::exceptions::Override;
use crate::engine::routing::NamespaceLabels;
use crate::engine::workloads::with_defaults;

/// After so many calls in a row without an answer, a backend is asked no more. One that hangs
/// would otherwise cost its timeout for every object in the cluster.
const PATIENCE: usize = 16;

pub(super) struct Judge<'a> {
    scan: &'a Scan,
    labels: NamespaceLabels,
    unanswered: Mutex<HashMap<BackendId, usize>>,
}

impl<'a> Judge<'a> {
    pub(super) async fn new(scan: &'a Scan) -> anyhow::Result<Self> {
        Ok(Self {
            scan,
            labels: NamespaceLabels::Cluster(Arc::new(Namespaces::read_for(scan).await?)),
            unanswered: Mutex::default(),
        })
    }

    /// A stored object has been through the mutators, and a predicted Pod has not.
    pub(super) async fn decide(&self, case: &Case) -> Vec<Decision> {
        let (mut decisions, mut review) = (Vec::new(), case.review.clone());
        if case.is_predicted {
            let mutation = self.ask(Phase::Mutate, review.clone(), case).await;
            // Without a mutator's patch, validators would find faults that no real Pod has.
            let is_whole = mutation.calls.iter().all(|call| {
                let effect = call.effect();
                call.result.is_ok() && !effect.refuses() && effect != Effect::Skipped
            });
            if let Some(mutated) = &mutation.mutated {
                review = with_defaults(mutated).map_or_else(|_| mutated.clone(), Arc::new);
            }
            decisions.push(mutation);
            if !is_whole {
                return decisions;
            }
        }
        decisions.push(self.ask(Phase::Validate, review, case).await);
        decisions
    }

    async fn ask(&self, phase: Phase, review: Arc<Review>, case: &Case) -> Decision {
        let question = Question {
            origin: Origin::Scan,
            now: self.scan.now.into(),
            owners: Some(case.owners.clone()),
            overrides: Some(self.given_up()),
            ..Question::offline(phase, review, self.labels.clone())
        };
        let answered = dispatch::decide(self.scan.snapshot.clone(), question).await;
        let decision = answered.complete().await;
        let shadows = decision.shadows.iter().map(|compared| &compared.shadow);
        let mut unanswered = self.unanswered.lock();
        for call in decision.calls.iter().chain(shadows) {
            match call.result.as_ref().map_err(|failure| failure.cause) {
                Err(Cause::Connection | Cause::Timeout | Cause::Deadline) => {
                    *unanswered.entry(call.backend.clone()).or_default() += 1;
                }
                Ok(_) if call.effect() != Effect::Skipped => _ = unanswered.remove(&call.backend),
                _ => {}
            }
        }
        decision
    }

    fn given_up(&self) -> Arc<[Override]> {
        let unanswered = self.unanswered.lock();
        let silent = unanswered.iter().filter(|(_, calls)| **calls >= PATIENCE);
        let off = silent.map(|(backend, _)| Override {
            backend: backend.clone(),
            action: None,
            until: Timestamp::MAX,
            reason: String::new(),
        });
        off.collect()
    }
}
