//! Waiting for a condition instead of sleeping.

use std::time::{Duration, Instant};

/// How long anything may take before a test gives up. Generous, for busy machines.
pub const LONGEST_WAIT: Duration = Duration::from_secs(90);

/// Polls until `check` holds, as in `eventually("a call", async || backend.count() > 0).await`.
pub async fn eventually(what: &str, mut check: impl AsyncFnMut() -> bool) {
    eventually_some(what, async || check().await.then_some(())).await;
}

/// Polls until `check` finds something, and returns it.
pub async fn eventually_some<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = check().await {
            return found;
        }
        let waited = start.elapsed();
        assert!(waited < LONGEST_WAIT, "gave up waiting for {what}");
        let pause = (waited / 10).clamp(Duration::from_millis(5), Duration::from_millis(250));
        tokio::time::sleep(pause).await;
    }
}
