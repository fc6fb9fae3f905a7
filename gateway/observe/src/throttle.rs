//! Limits how often one line is logged.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::Instant;

/// Keeps a line that any caller can cause to a few a second.
#[derive(Default)]
pub struct Throttle {
    second: AtomicU64,
    lines: AtomicU64,
}

impl Throttle {
    const LINES_A_SECOND: u64 = 10;

    /// For a static.
    pub const fn new() -> Self {
        Self {
            second: AtomicU64::new(0),
            lines: AtomicU64::new(0),
        }
    }

    /// Whether to write a line, and if so how many were left out before it.
    pub fn admit(&self) -> Option<u64> {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        let now = START.elapsed().as_secs();
        if self.second.swap(now, Relaxed) != now {
            return Some(
                self.lines
                    .swap(1, Relaxed)
                    .saturating_sub(Self::LINES_A_SECOND),
            );
        }
        (self.lines.fetch_add(1, Relaxed) < Self::LINES_A_SECOND).then_some(0)
    }
}
