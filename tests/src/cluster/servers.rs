//! The files and command lines of etcd and kube-apiserver.

use std::fs;
use std::path::Path;

use crate::port::Port;
use crate::{Api, Ca, Program, tool};

/// Every cluster has these users, with these groups. RBAC gives all but the first nothing yet.
const USERS: [(&str, &str); 7] = [
    ("admin", "system:masters"),
    ("gateway", ""),
    ("nobody", ""),
    ("on-call", "oncall"),
    ("reader", ""),
    ("tenant", ""),
    ("viewer", ""),
];

const API_SERVER_FLAGS: [&str; 13] = [
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--tls-cert-file=tls.crt",
    "--tls-private-key-file=tls.key",
    "--token-auth-file=tokens.csv",
    "--authorization-mode=RBAC",
    "--service-cluster-ip-range=127.1.0.0/24",
    "--service-account-key-file=sa.pub",
    "--service-account-signing-key-file=sa.key",
    "--service-account-issuer=https://localhost",
    "--allow-privileged=true",
    "--profiling=false",
];

/// Without controllers, nothing creates the default service account that this plugin waits for.
pub(super) const WITHOUT_SERVICE_ACCOUNTS: &str = "--disable-admission-plugins=ServiceAccount";

pub(super) fn token_of(user: &str) -> String {
    assert!(USERS.iter().any(|(name, _)| *name == user), "no {user}");
    format!("token-of-{user}")
}

/// How a pair of servers is reached.
pub(super) struct Servers {
    /// The API server's port, etcd's, and that for etcd's peers.
    pub(super) ports: [u16; 3],
    pub(super) ca_pem: String,
}

impl Servers {
    /// Writes the files that the servers need in their working directory.
    pub(super) fn prepare(directory: &Path, ports: &[Port; 3]) -> Self {
        let (ca, signing_key) = (Ca::generate(), rcgen::KeyPair::generate().unwrap());
        let identity = ca.loopback();
        let token = |(name, group)| format!("{},{name},uid-{name},\"{group}\"\n", token_of(name));
        for (name, content) in [
            ("tokens.csv", USERS.map(token).concat()),
            ("tls.crt", identity.cert),
            ("tls.key", identity.key),
            ("sa.key", signing_key.serialize_pem()),
            ("sa.pub", signing_key.public_key_pem()),
        ] {
            fs::write(directory.join(name), content).unwrap();
        }
        Self {
            ports: ports.each_ref().map(|port| port.number),
            ca_pem: ca.pem(),
        }
    }

    pub(super) fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.ports[0])
    }

    pub(super) fn etcd_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.ports[1])
    }

    pub(super) fn admin(&self) -> Api {
        Api::new(&self.url(), &self.ca_pem, &token_of("admin"))
    }

    pub(super) fn etcd(&self) -> Program {
        let (url, peer_url) = (
            self.etcd_url(),
            format!("http://127.0.0.1:{}", self.ports[2]),
        );
        tool("etcd")
            .args(["--data-dir=etcd", "--unsafe-no-fsync"])
            .args(["--listen-client-urls", &url])
            .args(["--advertise-client-urls", &url])
            .args(["--listen-peer-urls", &peer_url])
            .args(["--initial-advertise-peer-urls", &peer_url])
            .args(["--initial-cluster", &format!("default={peer_url}")])
    }

    pub(super) fn api_server(&self) -> Program {
        tool("kube-apiserver")
            .args(API_SERVER_FLAGS)
            .arg(format!("--etcd-servers={}", self.etcd_url()))
            .arg(format!("--secure-port={}", self.ports[0]))
    }
}

/// The built-in namespaces and the Service `kubernetes` are created in the background.
pub(super) async fn is_ready(admin: &Api) -> bool {
    for path in [
        "/readyz",
        "/api/v1/namespaces/kube-system",
        "/api/v1/namespaces/kube-node-lease",
        "/api/v1/namespaces/default/services/kubernetes",
    ] {
        if !admin.answers(path).await {
            return false;
        }
    }
    true
}
