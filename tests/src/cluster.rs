//! A real kube-apiserver and its etcd. There are no nodes, and controllers only on request.

mod api;
mod controllers;
mod etcd;
mod node;
mod webhooks;

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use tempfile::TempDir;

pub use self::api::Api;
pub use self::node::{Forward, Node};
use crate::port::Port;
use crate::{Ca, Process, Program, tool};

/// How a [`Cluster`] is run.
#[must_use]
pub struct ClusterBuilder {
    directory: TempDir,
    flags: Vec<String>,
    tokens: String,
}

impl ClusterBuilder {
    /// Adds a kube-apiserver flag such as `--audit-log-path=audit.log`.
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

    /// Adds a user, whose token is [`Cluster::token`]. RBAC gives it nothing yet.
    pub fn user(mut self, name: &str, groups: &[&str]) -> Self {
        let (token, groups) = (token_of(name), groups.join(","));
        self.tokens += &format!("{token},{name},uid-{name},\"{groups}\"\n");
        self
    }

    /// Starts etcd and the API server, and waits until they are ready.
    pub async fn start(self) -> Cluster {
        let ca = Ca::generate();
        let identity = ca.loopback();
        let signing_key = rcgen::KeyPair::generate().unwrap();
        let tokens = self.tokens.clone();
        let Self {
            directory, flags, ..
        } = self
            .file("tokens.csv", tokens)
            .file("ca.crt", ca.pem())
            .file("tls.crt", identity.cert)
            .file("tls.key", identity.key)
            .file("sa.key", signing_key.serialize_pem())
            .file("sa.pub", signing_key.public_key_pem());
        let ports = [(); 3].map(|()| Port::claim());
        let [url, etcd_url, peer_url] = [("https", 0), ("http", 1), ("http", 2)]
            .map(|(scheme, index)| format!("{scheme}://127.0.0.1:{}", ports[index].number));
        let mut etcd = tool("etcd")
            .current_dir(&directory)
            .args(["--data-dir=etcd", "--unsafe-no-fsync"])
            .args([
                "--listen-client-urls",
                &etcd_url,
                "--advertise-client-urls",
                &etcd_url,
            ])
            .args([
                "--listen-peer-urls",
                &peer_url,
                "--initial-advertise-peer-urls",
                &peer_url,
            ])
            .args(["--initial-cluster", &format!("default={peer_url}")])
            .spawn();
        etcd.wait_for_port(ports[1].number).await;
        let addresses = [
            format!("--etcd-servers={etcd_url}"),
            format!("--secure-port={}", ports[0].number),
        ];
        let mut cluster = Cluster {
            controller_manager: None,
            api_server: None,
            _etcd: etcd,
            admin: Api::new(&url, &ca, &token_of("admin")),
            flags: addresses.into_iter().chain(flags).collect(),
            url,
            ca,
            directory,
            _ports: ports,
        };
        cluster.restart_api_server().await;
        cluster
    }
}

fn token_of(user: &str) -> String {
    format!("token-of-{user}")
}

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
const WITHOUT_SERVICE_ACCOUNTS: &str = "--disable-admission-plugins=ServiceAccount";

/// A control plane on loopback, killed on drop. Its user `admin` may do everything.
pub struct Cluster {
    controller_manager: Option<Process>,
    api_server: Option<Process>,
    _etcd: Process,
    admin: Api,
    flags: Vec<String>,
    url: String,
    ca: Ca,
    directory: TempDir,
    _ports: [Port; 3],
}

impl Cluster {
    /// Starts a cluster and waits until it is ready.
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    /// Prepares a cluster with more flags, files or users.
    pub fn builder() -> ClusterBuilder {
        let builder = ClusterBuilder {
            directory: TempDir::new().unwrap(),
            flags: vec![WITHOUT_SERVICE_ACCOUNTS.into()],
            tokens: String::new(),
        };
        builder.user("admin", &["system:masters"])
    }

    /// The API server's URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The authority behind the API server's certificate, also in the file `ca.crt`.
    pub fn ca(&self) -> &Ca {
        &self.ca
    }

    /// The path of a file in the cluster's directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// REST requests as the admin.
    pub fn api(&self) -> &Api {
        &self.admin
    }

    /// The token of a user given to [`ClusterBuilder::user`].
    pub fn token(&self, user: &str) -> String {
        token_of(user)
    }

    /// Issues a token for a service account, which is created if it is missing.
    pub async fn service_account_token(&self, namespace: &str, name: &str) -> String {
        let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        self.ensure(&accounts, name).await;
        let path = format!("{accounts}/{name}/token");
        let issued = self.admin.post(&path, &json!({"spec": {}})).await.success();
        issued["status"]["token"].as_str().unwrap().to_owned()
    }

    /// Creates a namespace if it is missing.
    pub async fn create_namespace(&self, name: &str) {
        self.ensure("/api/v1/namespaces", name).await;
    }

    async fn ensure(&self, collection: &str, name: &str) {
        if self.admin.get(&format!("{collection}/{name}")).await.status == 404 {
            let object = json!({"metadata": {"name": name}});
            self.admin.post(collection, &object).await.success();
        }
    }

    /// A kubeconfig file for the admin.
    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig_for(&token_of("admin"))
    }

    /// A kubeconfig file for any token.
    pub fn kubeconfig_for(&self, token: &str) -> PathBuf {
        let server = json!({"server": self.url, "certificate-authority-data": self.ca.bundle()});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        });
        let file = tempfile::NamedTempFile::with_prefix_in("kubeconfig", &self.directory).unwrap();
        fs::write(&file, config.to_string()).unwrap();
        file.keep().unwrap().1
    }

    /// A tool such as `helm` or `flux`, pointed at this cluster as the admin.
    pub fn tool(&self, name: &str) -> Program {
        tool(name)
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.path("cache"))
    }

    /// `kubectl` as the admin, as in `cluster.kubectl(["get", "pods"]).run().await`.
    pub fn kubectl<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Program {
        self.tool("kubectl").args(args)
    }

    /// Applies YAML or JSON manifests on the server's side, and asserts that it worked.
    pub async fn apply(&self, manifests: impl ToString) {
        let apply = [
            "apply",
            "--server-side",
            "--force-conflicts",
            "--validate=false",
            "-f",
            "-",
        ];
        let kubectl = self.kubectl(apply).stdin(manifests.to_string());
        kubectl.run().await.success();
    }

    /// The API server's process, for its id and log.
    pub fn api_server(&self) -> &Process {
        self.api_server.as_ref().expect("the API server is stopped")
    }

    /// Kills the API server. etcd keeps the data.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// Kills the API server if it runs, starts it on the same port and waits until it is ready.
    pub async fn restart_api_server(&mut self) {
        self.stop_api_server();
        let mut process = tool("kube-apiserver")
            .current_dir(&self.directory)
            .args(API_SERVER_FLAGS)
            .args(&self.flags)
            .spawn();
        self.admin = Api::new(&self.url, &self.ca, &token_of("admin"));
        // The built-in namespaces are created in the background.
        let namespaces = ["default", "kube-system", "kube-node-lease"];
        let paths = namespaces.map(|name| format!("/api/v1/namespaces/{name}"));
        for path in paths.iter().map(String::as_str).chain(["/readyz"]) {
            process
                .wait_until(async || self.admin.answers(path).await)
                .await;
        }
        self.api_server = Some(process);
    }
}
