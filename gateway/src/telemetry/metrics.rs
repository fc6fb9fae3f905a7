//! What is counted outside decisions.

/// A request or a connection that got no verdict.
pub(crate) fn refused(_cause: &'static str) {}

/// A try at loading the changed "configuration" or "certificate".
pub(crate) fn reloaded(_what: &'static str, _succeeded: bool) {}

/// When the serving certificate expires, in seconds since the epoch.
pub(crate) fn certificate_installed(_expires: i64) {}

/// An item that a bounded queue could not take or deliver.
pub(crate) fn dropped(_queue: &'static str, _cause: &'static str) {}

/// How many items a bounded queue holds now.
pub(crate) fn queue_depth(_queue: &'static str, _items: usize) {}

/// An Event, probe or notification that was sent, and how that ended.
pub(crate) fn delivered(_what: &'static str, _succeeded: bool) {}
