//! Keeps the registration, and a shared certificate, in the cluster.

use std::sync::Arc;

use crate::cluster::Cluster;
use crate::serve::Snapshots;
use crate::server::{Life, ServingTls};

pub(crate) async fn run(_: Arc<Cluster>, _: Snapshots, _: Arc<ServingTls>, _: Life) {}
