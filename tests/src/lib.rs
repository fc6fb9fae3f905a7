//! The end-to-end harness: the built binary, scripted backends and a real API server, on loopback.
//!
//! Helpers panic when they can't do their job. What they start stops when it is dropped, except for
//! the API servers and the node that tests share, which stop when the run ends.
//! A test that needs another program carries `#[ignore = "needs TOOL, TOOL"]` with the names
//! that `scripts/tools.sh` knows. A [`Cluster`] needs `etcd, kube-apiserver, kubectl`,
//! and a [`Node`], which runs Pods, needs `cluster-node, kubectl, helm`.

#![warn(missing_docs)]

mod backend;
pub mod browser;
mod client;
mod cluster;
mod config;
mod fixtures;
mod gateway;
mod pki;
mod poll;
mod pool;
mod port;
mod process;
mod program;
mod relay;
mod repository;
mod scrape;
mod workdir;

pub use backend::{Backend, BackendBuilder, Call, Reply};
pub use client::{Client, Protocol, Response, Verdict};
pub use cluster::{Api, Cluster, ClusterBuilder, Forward, Node};
pub use config::{Config, merged, route_all, showing_secrets};
pub use fixtures::{fixture, fixture_names, fixture_path};
pub use gateway::{Gateway, GatewayBuilder};
pub use pki::{Ca, Identity, client_tls, server_tls};
pub use poll::{LONGEST_WAIT, eventually, eventually_some, within};
pub use port::free_port;
pub use process::{Process, raise_priority};
pub use program::{Output, Program, after_hash, binary, cli, find_tool, tool};
pub use relay::Relay;
pub use repository::{code_blocks, examples, read, repository, task_example};
pub use rustix::process::Signal;
pub use scrape::{PREFIX, Scrape};
pub use workdir::Workdir;
