//! Waiting for a condition instead of sleeping.

use std::time::{Duration, Instant};

/// How long anything may take before a test gives up. Generous, for busy machines.
pub const LONGEST_WAIT: Duration = Duration::from_secs(90);

/// Polls until `check` holds, as in `eventually("a call", async || backend.count() > 0).await`.
pub async fn eventually(what: &str, check: impl AsyncFnMut() -> bool) {
    within(LONGEST_WAIT.as_secs(), what, check).await;
}

/// Polls until `check` finds something, and returns it.
pub async fn eventually_some<T>(what: &str, check: impl AsyncFnMut() -> Option<T>) -> T {
    poll(LONGEST_WAIT, what, check).await
}

/// Like [`eventually`], for what the manual promises to happen in so many seconds.
pub async fn within(seconds: u64, what: &str, mut check: impl AsyncFnMut() -> bool) {
    let limit = Duration::from_secs(seconds);
    poll(limit, what, async || check().await.then_some(())).await;
}

/// Only a check that began after the limit fails the test, so a slow test is not taken for a slow gateway.
async fn poll<T>(limit: Duration, what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        let waited = start.elapsed();
        if let Some(found) = check().await {
            return found;
        }
        assert!(waited < limit, "gave up after {limit:?} waiting for {what}");
        let pause = (waited / 10).clamp(Duration::from_millis(5), Duration::from_millis(250));
        tokio::time::sleep(pause).await;
    }
}
