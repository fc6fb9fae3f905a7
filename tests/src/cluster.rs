//! A real kube-apiserver and its etcd. There are no nodes, and controllers only on request.

mod api;
mod borrowed;
mod controllers;
mod etcd;
mod node;
mod own;
mod servers;
mod webhooks;

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tempfile::TempDir;

pub use self::api::Api;
use self::borrowed::Borrowed;
pub use self::node::{Forward, Node};
pub use self::own::ClusterBuilder;
use self::own::Own;
use self::servers::{Servers, WITHOUT_SERVICE_ACCOUNTS, token_of};
use crate::{Process, Program, tool};

/// A control plane on loopback, which no other test uses meanwhile. Its user `admin` may do everything.
///
/// The next test may have it as soon as it is dropped, so make it the last field of a struct.
pub struct Cluster {
    // It comes first so that it is stopped before the next test can borrow the cluster.
    controller_manager: Option<Process>,
    origin: Origin,
    servers: Servers,
    admin: Api,
    /// The API server's counts of requests from before this test.
    earlier_requests: HashMap<String, u64>,
    directory: TempDir,
}

enum Origin {
    Own(Box<Own>),
    Borrowed(Borrowed),
}

impl Cluster {
    /// Borrows a cluster that holds only the objects of a new one.
    pub async fn start() -> Self {
        Self::borrow("cluster", &[WITHOUT_SERVICE_ACCOUNTS]).await
    }

    fn new(servers: Servers, origin: Origin, directory: TempDir) -> Self {
        Self {
            controller_manager: None,
            origin,
            admin: servers.admin(),
            servers,
            earlier_requests: HashMap::new(),
            directory,
        }
    }

    /// The API server's URL.
    pub fn url(&self) -> String {
        self.servers.url()
    }

    /// The certificate of the authority behind the API server's, as PEM.
    pub fn ca_pem(&self) -> &str {
        &self.servers.ca_pem
    }

    /// The path of a file in the cluster's directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// REST requests as the admin.
    pub fn api(&self) -> &Api {
        &self.admin
    }

    /// The token of `admin`, or of a user with no rights, such as `reader` or `tenant`.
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
        let bundle = BASE64_STANDARD.encode(self.ca_pem());
        let server = json!({"server": self.url(), "certificate-authority-data": bundle});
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

    /// How many requests the API server has had in this test whose metric's labels hold all of these.
    pub async fn requests(&self, labels: &[&str]) -> u64 {
        let mut counts = self.request_counts().await;
        counts.retain(|series, _| labels.iter().all(|label| series.contains(label)));
        let earlier = |series| self.earlier_requests.get(series).unwrap_or(&0);
        counts.iter().map(|(series, n)| n - earlier(series)).sum()
    }

    async fn request_counts(&self) -> HashMap<String, u64> {
        let metrics = self.admin.get("/metrics").await.body;
        let lines = metrics.lines();
        (lines.filter_map(|line| {
            line.strip_prefix("apiserver_request_total{")?
                .rsplit_once(' ')
        }))
        .map(|(series, count)| (series.to_owned(), count.parse().unwrap()))
        .collect()
    }
}
