//! How long the API server waits.

use std::time::Duration;

/// The longest that the API server waits for a webhook.
pub(crate) const LONGEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The API server rounds `?timeout=` up by as much as a second, and the reply must still travel.
pub(crate) const DEADLINE_MARGIN: Duration = Duration::from_millis(1100);
