//! Bounds the bytes of all reviews in memory.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

/// Nearly every review is smaller. A flood of larger ones leaves these a quarter of the budget.
const SMALL_REVIEW: usize = 256 << 10;
const RETRY_EVERY: Duration = Duration::from_millis(20);
/// Rides out a burst, yet refuses promptly.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

pub(super) struct Budget {
    total: usize,
    used: Arc<AtomicUsize>,
}

/// Bytes that count as used until this is dropped.
pub(super) struct Reservation {
    bytes: usize,
    used: Arc<AtomicUsize>,
}

impl Budget {
    pub(super) fn new(total: usize) -> Self {
        Self {
            total,
            used: Arc::default(),
        }
    }

    pub(super) async fn reserve(&self, bytes: usize) -> Option<Reservation> {
        let mut reservation = Reservation {
            bytes: 0,
            used: self.used.clone(),
        };
        let mut waiting_since = None;
        while !self.grow(&mut reservation, bytes) {
            if waiting_since.get_or_insert_with(Instant::now).elapsed() >= LONGEST_WAIT {
                return None;
            }
            Box::pin(tokio::time::sleep(RETRY_EVERY)).await;
        }
        Some(reservation)
    }

    /// Raises a reservation to at least `bytes`, if there is room now.
    pub(super) fn grow(&self, reservation: &mut Reservation, bytes: usize) -> bool {
        let more = bytes.saturating_sub(reservation.bytes);
        let ceiling = if bytes <= SMALL_REVIEW {
            self.total
        } else {
            self.total / 4 * 3
        };
        let add = |used| Some(used + more).filter(|sum| *sum <= ceiling);
        let grown = more == 0 || self.used.fetch_update(Relaxed, Relaxed, add).is_ok();
        reservation.bytes += if grown { more } else { 0 };
        grown
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn large_reviews_leave_room_for_small_ones_and_give_their_room_back() {
        let budget = Budget::new(4 << 20);
        let large = budget.reserve(3 << 20).await.unwrap();
        assert!(budget.reserve(SMALL_REVIEW + 1).await.is_none());
        assert!(budget.reserve(SMALL_REVIEW).await.is_some());
        drop(large);
        assert!(budget.reserve(3 << 20).await.is_some());
    }
}
