//! Tells an idle connection, which may stay, from one whose request never gets past its headers.
//!
//! hyper has one timeout for both, and an idle connection must outlast the API server's 90 s.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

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

    /// Returns when the connection has idled too long, or dawdled over headers past `patience`.
    pub(super) async fn abandoned(&self, patience: Duration) {
        let tick = (patience / 4).min(LONGEST_IDLE / 8);
        let (mut answered, mut idle, mut dawdling) = (0, Duration::ZERO, Duration::ZERO);
        while idle < LONGEST_IDLE && dawdling <= patience {
            tokio::time::sleep(tick).await;
            if self.started.load(Relaxed) != answered {
                answered = self.finished.load(Relaxed);
                (idle, dawdling) = (Duration::ZERO, Duration::ZERO);
            } else if self.read_since_reply.load(Relaxed) {
                dawdling += tick;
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

/// A stream that reports what it reads.
pub(super) struct Watched<S> {
    pub(super) stream: S,
    pub(super) activity: Arc<Activity>,
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if polled.is_ready() {
            self.activity.read_since_reply.store(true, Relaxed);
        }
        polled
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, timeout};

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(10);

    #[tokio::test(start_paused = true)]
    async fn an_idle_connection_outlasts_the_api_servers_and_a_dawdling_one_does_not() {
        let activity = Activity::default();
        let busy = activity.request();
        assert!(
            timeout(2 * LONGEST_IDLE, activity.abandoned(PATIENCE))
                .await
                .is_err()
        );
        drop(busy);

        let start = Instant::now();
        activity.abandoned(PATIENCE).await;
        assert!(start.elapsed() > Duration::from_secs(90));

        activity.read_since_reply.store(true, Relaxed);
        assert!(
            timeout(2 * PATIENCE, activity.abandoned(PATIENCE))
                .await
                .is_ok()
        );
    }
}
