//! The image and the chart as Pods on a real node.
//!
//! A test starts a `Node`, takes values from `installation::prepare`, changes them and calls
//! `Node::install`. `traffic` keeps writes flowing and checks every verdict, and `replicas` looks
//! at each Pod. A node takes 20 seconds to start, so a test should do several things on it.

mod flood;
mod installation;
mod life_cycle;
mod other_installs;
mod replicas;
mod scanning;
mod status;
mod teams;
mod traffic;
mod upgrade;
