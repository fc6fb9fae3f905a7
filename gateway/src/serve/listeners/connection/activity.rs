//! Tells an idle connection, which may stay, from one whose request never gets past its headers.
//!
//! hyper has one timeout for both, and an idle connection must outlast the API server's 90 s.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

const LONGEST_IDLE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Activity {
    started: AtomicU64,
    finished: AtomicU64,
    read_since_reply: AtomicBool,
}

/// A request being answered.
pub(super) struct Busy<'a>(&'a Activity);

impl Activity {
    pub(super) fn request(&self) -> Busy<'_> {
        self.started.fetch_add(1, Relaxed);
        Busy(self)
    }

    pub(super) fn read_some(&self) {
        self.read_since_reply.store(true, Relaxed);
    }

    /// Returns when the connection has been idle too long, or has been sending headers for longer than `read_timeout`.
    pub(super) async fn abandoned(&self, read_timeout: Duration) {
        let tick = (read_timeout / 4).min(LONGEST_IDLE / 8);
        let (mut answered, mut idle, mut stalled) = (0, Duration::ZERO, Duration::ZERO);
        while idle < LONGEST_IDLE && stalled <= read_timeout {
            tokio::time::sleep(tick).await;
            if self.started.load(Relaxed) != answered {
                answered = self.finished.load(Relaxed);
                (idle, stalled) = (Duration::ZERO, Duration::ZERO);
            } else if self.read_since_reply.load(Relaxed) {
                stalled += tick;
            } else {
                idle += tick;
            }
        }
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.read_since_reply.store(false, Relaxed);
        self.0.finished.fetch_add(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, timeout};

    use super::*;

    const READ_TIMEOUT: Duration = Duration::from_secs(10);

    #[tokio::test(start_paused = true)]
    async fn an_idle_connection_outlasts_the_api_servers_and_a_stalled_one_does_not() {
        let activity = Activity::default();
        let busy = activity.request();
        assert!(
            timeout(2 * LONGEST_IDLE, activity.abandoned(READ_TIMEOUT))
                .await
                .is_err()
        );
        drop(busy);

        let start = Instant::now();
        activity.abandoned(READ_TIMEOUT).await;
        assert!(start.elapsed() > Duration::from_secs(90));

        activity.read_since_reply.store(true, Relaxed);
        assert!(
            timeout(2 * READ_TIMEOUT, activity.abandoned(READ_TIMEOUT))
                .await
                .is_ok()
        );
    }
}
