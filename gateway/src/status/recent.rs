//! The latest decisions. Each sort has its own room, so a flood of one can't push out the others.

use std::cell::Cell;
use std::cmp::Reverse;

use parking_lot::Mutex;

use super::summary::{Summary, is_ordinary};
use crate::call::Effect;
use crate::decision::Decision;

/// Of each sort.
const KEPT: usize = 200;
const SHARDS: usize = 8;

#[derive(Default)]
pub(super) struct Recent {
    /// Nearly every review lands here, so each busy thread keeps to a ring of its own.
    ordinary: [Shard; SHARDS],
    denied: Mutex<Ring>,
    would_deny: Mutex<Ring>,
    failed: Mutex<Ring>,
    warned: Mutex<Ring>,
}

/// Aligned so that no two share a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Ring>);

#[derive(Default)]
struct Ring {
    summaries: Vec<Summary>,
    next: usize,
}

impl Recent {
    pub(super) fn remember(&self, decision: &Decision) {
        if decision.calls.iter().all(is_ordinary) {
            return self.remember_ordinary(decision);
        }
        let any = |effect| decision.calls.iter().any(|call| call.effect() == effect);
        let ring = if any(Effect::WouldDeny) {
            &self.would_deny
        } else if any(Effect::Denied) {
            &self.denied
        } else if decision.calls.iter().any(|call| call.result.is_err()) {
            &self.failed
        } else {
            &self.warned
        };
        let mut summary = Summary::default();
        summary.fill(decision);
        // The old one is freed after the lock is released.
        std::mem::swap(ring.lock().oldest(), &mut summary);
    }

    /// A thread that finds its ring taken moves to the next for good, and never waits.
    fn remember_ordinary(&self, decision: &Decision) {
        thread_local!(static SHARD: Cell<usize> = const { Cell::new(0) });
        for _ in 0..SHARDS {
            if let Some(mut ring) = self.ordinary[SHARD.get()].0.try_lock() {
                return ring.oldest().fill(decision);
            }
            SHARD.set((SHARD.get() + 1) % SHARDS);
        }
    }

    /// Newest first.
    pub(super) fn read(&self) -> Vec<Summary> {
        let copy = |ring: &Mutex<Ring>| ring.lock().summaries.clone();
        let newest_first = |summary: &Summary| Reverse(summary.arrived);
        let mut all: Vec<_> = self
            .ordinary
            .iter()
            .flat_map(|shard| copy(&shard.0))
            .collect();
        all.sort_by_key(newest_first);
        all.truncate(KEPT);
        let others = [&self.denied, &self.would_deny, &self.failed, &self.warned];
        all.extend(others.into_iter().flat_map(copy));
        all.sort_by_key(newest_first);
        all
    }
}

impl Ring {
    fn oldest(&mut self) -> &mut Summary {
        let index = self.next;
        self.next = (index + 1) % KEPT;
        if index == self.summaries.len() {
            self.summaries.push(Summary::default());
        }
        &mut self.summaries[index]
    }
}
