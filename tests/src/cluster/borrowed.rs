//! A cluster from the pool, put back into the state in which it first became ready.
//!
//! That is done in etcd, where no finalizer or webhook of the last test can stand in the way.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, read_to_string};
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpStream;

use super::servers::{Servers, is_ready};
use super::{Cluster, Origin};
use crate::eventually;
use crate::pool::{Loan, Until};
use crate::port::Port;

/// Kubernetes 1.30 can crash when it logs a request whose time has run out, so those go to `kube-public`.
const AUDIT_POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: None, namespaces: [kube-public]}, {level: Metadata, users: [admin]}]";
const AUDIT_FLAGS: [&str; 3] = [
    "--audit-policy-file=audit.yaml",
    "--audit-log-path=audit.log",
    "--audit-log-maxsize=10000",
];

pub(super) struct Borrowed {
    audit_log: PathBuf,
    /// The length of what earlier tests have left in it.
    audit_log_start: u64,
    _loan: Loan,
}

impl Cluster {
    /// All clusters of one `kind` have the same flags.
    pub(super) async fn borrow(kind: &str, flags: &[&str]) -> Self {
        let (loan, description) = running(kind, flags).await;
        let servers = described(&description);
        let changed = servers.restore(&description["stored"]).await;
        let audit_log = loan.directory().join("audit.log");
        let origin = Origin::Borrowed(Borrowed {
            audit_log_start: fs::metadata(&audit_log).unwrap().len(),
            audit_log,
            _loan: loan,
        });
        let mut cluster = Self::new(servers, origin, TempDir::new().unwrap());
        // Policies go first, since the last test's may refuse the webhooks' marker.
        if (changed.iter()).any(|key| key.starts_with("/registry/validatingadmissionpolic")) {
            cluster.settle_policies().await;
        }
        cluster.settle_webhooks().await;
        cluster.earlier_requests = cluster.request_counts().await;
        cluster
    }

    /// What the API server has logged of the admin's requests outside `kube-public` in this test, a line of JSON for each.
    pub fn audit_log(&self) -> String {
        let Origin::Borrowed(borrowed) = &self.origin else {
            panic!("only a borrowed cluster has an audit log");
        };
        let mut log = File::open(&borrowed.audit_log).unwrap();
        log.seek(SeekFrom::Start(borrowed.audit_log_start)).unwrap();
        read_to_string(log).unwrap()
    }
}

/// A place whose servers died, or never became ready, is passed over.
async fn running(kind: &str, flags: &[&str]) -> (Loan, Value) {
    let mut places = Loan::free(kind);
    loop {
        let loan = places.next().unwrap();
        if loan.is_empty() {
            set_up(&loan, flags).await;
        }
        if let Some(description) = loan.description()
            && let [api_server, etcd, _] = described(&description).ports
            && is_listening(api_server).await
            && is_listening(etcd).await
        {
            return (loan, description);
        }
    }
}

fn described(description: &Value) -> Servers {
    Servers {
        ports: serde_json::from_value(description["ports"].clone()).unwrap(),
        ca_pem: description["ca"].as_str().unwrap().to_owned(),
    }
}

async fn is_listening(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).await.is_ok()
}

async fn set_up(loan: &Loan, flags: &[&str]) {
    let ports = [(); 3].map(|()| Port::claim());
    let servers = Servers::prepare(loan.directory(), &ports);
    loan.keep_running(servers.etcd(), "KILL", Until::RunEnds);
    eventually("etcd", async || is_listening(ports[1].number).await).await;
    fs::write(loan.directory().join("audit.yaml"), AUDIT_POLICY).unwrap();
    let api_server = servers.api_server().args(AUDIT_FLAGS).args(flags);
    loan.keep_running(api_server, "KILL", Until::RunEnds);
    let admin = servers.admin();
    eventually("the API server", async || {
        let log = fs::read_to_string(loan.directory().join("kube-apiserver.log")).unwrap();
        assert!(!log.contains("\"command failed\""), "{log}");
        is_ready(&admin).await
    })
    .await;
    let description =
        json!({"ports": servers.ports, "ca": servers.ca_pem, "stored": servers.everything().await});
    loan.describe(&description);
}
