//! The backends and the samples of `demo`.
