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

const AUDIT_POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, users: [admin]}]";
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
        let loan = Loan::any(kind);
        let description = match loan.description() {
            Some(description) => description,
            None => set_up(&loan, flags).await,
        };
        let servers = Servers {
            ports: serde_json::from_value(description["ports"].clone()).unwrap(),
            ca_pem: description["ca"].as_str().unwrap().to_owned(),
        };
        let changed = servers.restore(&description["stored"]).await;
        let audit_log = loan.directory().join("audit.log");
        let origin = Origin::Borrowed(Borrowed {
            audit_log_start: fs::metadata(&audit_log).unwrap().len(),
            audit_log,
            _loan: loan,
        });
        let mut cluster = Self::new(servers, origin, TempDir::new().unwrap());
        cluster.settle_webhooks().await;
        if (changed.iter()).any(|key| key.starts_with("/registry/validatingadmissionpolic")) {
            cluster.settle_policies().await;
        }
        cluster.earlier_requests = cluster.request_counts().await;
        cluster
    }

    /// What the API server has logged of the admin's requests in this test, a line of JSON for each.
    pub fn audit_log(&self) -> String {
        let Origin::Borrowed(borrowed) = &self.origin else {
            panic!("only a borrowed cluster has an audit log");
        };
        let mut log = File::open(&borrowed.audit_log).unwrap();
        log.seek(SeekFrom::Start(borrowed.audit_log_start)).unwrap();
        read_to_string(log).unwrap()
    }
}

async fn set_up(loan: &Loan, flags: &[&str]) -> Value {
    let ports = [(); 3].map(|()| Port::claim());
    let servers = Servers::prepare(loan.directory(), &ports);
    loan.keep_running(servers.etcd(), "KILL", Until::RunEnds);
    let connect = async || TcpStream::connect(("127.0.0.1", ports[1].number)).await;
    eventually("etcd", async || connect().await.is_ok()).await;
    fs::write(loan.directory().join("audit.yaml"), AUDIT_POLICY).unwrap();
    let api_server = servers.api_server().args(AUDIT_FLAGS).args(flags);
    let log = loan.keep_running(api_server, "KILL", Until::RunEnds);
    let admin = servers.admin();
    eventually("the API server", async || {
        let log = fs::read_to_string(&log).unwrap();
        assert!(!log.contains("\"command failed\""), "{log}");
        is_ready(&admin).await
    })
    .await;
    let description =
        json!({"ports": servers.ports, "ca": servers.ca_pem, "stored": servers.everything().await});
    loan.describe(&description);
    description
}
