//! `scan` on a real API server.

mod arguments;
mod chart;
mod excusing;
mod gaps;
mod judging;
mod publishing;
mod rollout;
mod setup;
mod tolerating;
