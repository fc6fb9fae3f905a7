//! The image and the chart as Pods on a real node.
//!
//! A test joins the `Node`, takes values from `installation::prepare`, changes them and calls
//! `Node::install`. `traffic` keeps writes flowing and checks every verdict, and `replicas` looks
//! at each Pod. The tests share one node, on which each has a release of its own name.

mod flood;
mod installation;
mod life_cycle;
mod moving;
mod other_installs;
mod release;
mod replicas;
mod scanning;
mod status;
mod teams;
mod traffic;
mod upgrade;
mod webhook;
