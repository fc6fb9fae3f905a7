//! A cluster that one test starts for itself, to give it other flags or to stop it.

use std::fs;

use tempfile::TempDir;

use super::servers::{Servers, WITHOUT_SERVICE_ACCOUNTS, is_ready};
use super::{Cluster, Origin};
use crate::Process;
use crate::port::Port;

/// How a [`Cluster`] of the test's own is run.
#[must_use]
pub struct ClusterBuilder {
    directory: TempDir,
    flags: Vec<String>,
}

pub(super) struct Own {
    api_server: Option<Process>,
    _etcd: Process,
    flags: Vec<String>,
    _ports: [Port; 3],
}

impl ClusterBuilder {
    /// Adds a kube-apiserver flag such as `--watch-cache=false`.
    /// Relative paths are in the cluster's directory.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Puts a file in the cluster's directory.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.directory.path().join(name), content).unwrap();
        self
    }

    /// Starts etcd and the API server, and waits until they are ready.
    pub async fn start(self) -> Cluster {
        let ports = [(); 3].map(|()| Port::claim());
        let servers = Servers::prepare(self.directory.path(), &ports);
        let mut etcd = servers.etcd().current_dir(&self.directory).spawn();
        etcd.wait_for_port(ports[1].number).await;
        let own = Own {
            api_server: None,
            _etcd: etcd,
            flags: self.flags,
            _ports: ports,
        };
        let mut cluster = Cluster::new(servers, Origin::Own(Box::new(own)), self.directory);
        cluster.restart_api_server().await;
        cluster
    }
}

impl Cluster {
    /// Prepares a cluster that no other test has used or will use. It is killed on drop.
    pub fn own() -> ClusterBuilder {
        ClusterBuilder {
            directory: TempDir::new().unwrap(),
            flags: vec![WITHOUT_SERVICE_ACCOUNTS.into()],
        }
    }

    fn own_processes(&mut self) -> &mut Own {
        match &mut self.origin {
            Origin::Own(own) => own,
            Origin::Borrowed(_) => panic!("this needs Cluster::own"),
        }
    }

    /// Kills the API server of an [`own`](Self::own) cluster. etcd keeps the data.
    pub fn stop_api_server(&mut self) {
        self.own_processes().api_server = None;
    }

    /// Kills the API server if it runs, starts it on the same port and waits until it is ready.
    pub async fn restart_api_server(&mut self) {
        self.stop_api_server();
        let program = self.servers.api_server().current_dir(&self.directory);
        let mut process = program.args(&self.own_processes().flags).spawn();
        self.admin = self.servers.admin();
        process
            .wait_until(async || is_ready(&self.admin).await)
            .await;
        self.own_processes().api_server = Some(process);
    }
}
