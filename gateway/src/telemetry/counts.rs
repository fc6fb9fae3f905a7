//! Totals that any thread can add to without a lock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;

const SAMPLES: usize = 128;

/// A counter for each variant of an enum.
pub(crate) struct Counts<const N: usize>([AtomicU64; N]);

impl<const N: usize> Default for Counts<N> {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; N])
    }
}

impl<const N: usize> Counts<N> {
    pub(super) fn add(&self, variant: usize) {
        if let Some(count) = self.0.get(variant) {
            count.fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn get(&self, variant: usize) -> u64 {
        self.0.get(variant).map_or(0, |count| count.load(Relaxed))
    }

    pub(crate) fn total(&self) -> u64 {
        (0..N).map(|variant| self.get(variant)).sum()
    }
}

/// How the last calls went.
pub(crate) struct Samples {
    pushed: AtomicUsize,
    /// Microseconds, and in the lowest bit whether the call failed.
    slots: [AtomicU32; SAMPLES],
}

impl Default for Samples {
    fn default() -> Self {
        Self {
            pushed: AtomicUsize::new(0),
            slots: [const { AtomicU32::new(0) }; SAMPLES],
        }
    }
}

impl Samples {
    pub(super) fn push(&self, elapsed: Duration, failed: bool) {
        let microseconds = elapsed.as_micros().min((u32::MAX >> 1).into()) as u32;
        let slot = &self.slots[self.pushed.fetch_add(1, Relaxed) % SAMPLES];
        slot.store(microseconds << 1 | u32::from(failed), Relaxed);
    }

    /// Microseconds and whether the call failed, oldest first.
    pub(crate) fn read(&self) -> Vec<(u32, bool)> {
        let end = self.pushed.load(Relaxed);
        (end.saturating_sub(SAMPLES)..end)
            .map(|index| self.slots[index % SAMPLES].load(Relaxed))
            .map(|sample| (sample >> 1, sample & 1 == 1))
            .collect()
    }
}
