//! How long the API server waits, and the deadlines that follow for one review.

use std::time::Duration;

use tokio::time::Instant;

/// The longest that the API server waits for a webhook.
pub(crate) const LONGEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The API server rounds what is left of its client's time up by as much as this.
const ROUNDING: Duration = Duration::from_secs(1);
/// An entry's timeout exceeds its backends' by this, for reading, routing and replying.
const HEADROOM: Duration = Duration::from_millis(1200);
/// For the review's way here and the reply's way back.
const TRAVEL: Duration = Duration::from_millis(500);
/// The longest that all enforced calls of one entry can take.
pub(crate) const LONGEST_ENFORCED_WAIT: Duration = LONGEST_TIMEOUT.saturating_sub(TRAVEL);
/// The most time that the backends of one entry can be given.
pub(crate) const LONGEST_NEEDED: Duration = LONGEST_TIMEOUT.saturating_sub(HEADROOM);
const SHORTEST_WARN_WAIT: Duration = Duration::from_millis(250);

/// The `timeoutSeconds` of an entry whose backends may take this long.
pub(crate) fn registered(needed: Duration) -> Duration {
    let whole = (needed + HEADROOM).min(LONGEST_TIMEOUT);
    Duration::from_secs(whole.as_millis().div_ceil(1000) as u64)
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Deadlines {
    /// For calls under `Deny`. It ignores a timeout that the client shortened, or any client could
    /// pass a slow `Ignore` backend. The API server then gives up on the whole request.
    pub(crate) enforced: Instant,
    /// For `Warn` calls, and for sending a refusal that is at hand. The client is still waiting.
    pub(crate) early: Instant,
    /// If the client allows less time than the entry: just before the most that it can have. A call
    /// that fails closed ends then, so that the client may learn which backend was slow.
    pub(crate) shortened: Option<Instant>,
    /// Whether the backends' own timeouts add up to more than any entry can have.
    pub(crate) capped: bool,
}

impl Deadlines {
    /// `timeout` is the review's `?timeout=`, and `needed` is how long its backends may take.
    pub(crate) fn new(arrived: Instant, timeout: Duration, needed: Duration) -> Self {
        let registered = registered(needed);
        let (shortened, certain) = (timeout < registered, timeout.saturating_sub(ROUNDING));
        // A hurried client needs some of its time for the other phase and for storage.
        let early = if shortened {
            (certain / 2).max(SHORTEST_WARN_WAIT)
        } else {
            certain - Duration::from_millis(100)
        };
        Self {
            enforced: arrived + timeout.max(registered) - TRAVEL,
            early: arrived + early,
            shortened: shortened.then(|| arrived + timeout.saturating_sub(TRAVEL / 2)),
            capped: needed > LONGEST_NEEDED,
        }
    }
}
