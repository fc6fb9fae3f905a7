//! The chart and `registration.manage`, on a real API server.

mod callers;
mod certificates;
mod chart;
mod lifecycle;
mod lockout;
mod manual;
mod release;
mod replicas;
mod service;
