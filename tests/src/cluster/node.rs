//! A cluster that runs Pods: a local node, or the one that `TEST_KUBECONFIG` names.

mod local;
mod named;
mod workloads;

use std::env;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use self::local::Local;
use self::named::Named;
pub use self::workloads::Forward;
use crate::{Api, Process, Program, free_port, repository, tool};

/// A cluster with a kubelet, controllers, Services and DNS, for one test.
///
/// A named cluster is lent to one test at a time, and what tests put in
/// [`NAMESPACE`](Self::NAMESPACE) and [`TENANT`](Self::TENANT) is removed on drop.
pub struct Node {
    api: Api,
    _proxy: Process,
    kubeconfig: PathBuf,
    origin: Origin,
    directory: TempDir,
}

enum Origin {
    Local(Local),
    Named(Named),
}

impl Node {
    /// The name of the chart's release, and its namespace.
    pub const NAMESPACE: &str = "admission-gateway";
    /// A namespace for the writes that are to be checked.
    pub const TENANT: &str = "admission-gateway-tenant";

    /// Starts a node with IPv4 alone, or takes the named cluster.
    pub async fn start() -> Self {
        Self::with_family("ipv4").await
    }

    /// Starts a node with IPv6 alone, or takes the named cluster, whatever addresses that has.
    pub async fn start_ipv6() -> Self {
        Self::with_family("ipv6").await
    }

    async fn with_family(family: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let (origin, kubeconfig) = match env::var("TEST_KUBECONFIG") {
            Ok(path) if !path.is_empty() => {
                let path = repository().join(path);
                (Origin::Named(Named::borrow(&path).await), path)
            }
            _ => (
                Origin::Local(Local::start(directory.path(), family).await),
                directory.path().join("kubeconfig"),
            ),
        };
        let port = free_port();
        let proxy = tool("kubectl").env("KUBECONFIG", &kubeconfig);
        let mut proxy = proxy.args(["proxy", "--port", &port.to_string()]).spawn();
        proxy.wait_for_port(port).await;
        let node = Self {
            api: Api::through_proxy(&format!("http://127.0.0.1:{port}")),
            _proxy: proxy,
            kubeconfig,
            origin,
            directory,
        };
        node.create_namespace(Self::NAMESPACE).await;
        node.create_namespace(Self::TENANT).await;
        node
    }

    /// REST requests as the admin.
    pub fn api(&self) -> &Api {
        &self.api
    }

    /// The admin's kubeconfig file.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A tool such as `helm`, pointed at this cluster as the admin.
    pub fn tool(&self, name: &str) -> Program {
        tool(name)
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", self.directory.path().join("cache"))
    }

    /// `kubectl` in [`NAMESPACE`](Self::NAMESPACE), unless the arguments name another.
    pub fn kubectl<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Program {
        let kubectl = self.tool("kubectl").args(["--namespace", Self::NAMESPACE]);
        kubectl.args(args)
    }

    /// A Helm command such as `test` or `uninstall`, on the release.
    pub fn helm(&self, command: &str) -> Program {
        (self.tool("helm")).args([command, Self::NAMESPACE, "--namespace", Self::NAMESPACE])
    }

    /// A shell command that gives the cluster the image archive whose path follows it.
    pub fn load_command(&self) -> String {
        match &self.origin {
            Origin::Local(local) => format!("'{}' images import", local.ctr().display()),
            Origin::Named(named) => named.load_command.clone(),
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let report = "kubectl get pods,events; for pod in $(kubectl get pods --output name); do \
                echo \"--- $pod\"; kubectl logs --tail 25 \"$pod\"; done";
            let kubectl = "kubectl() { command kubectl --namespace admission-gateway \"$@\"; }";
            let shown = std::process::Command::new("sh")
                .args(["-c", &format!("{kubectl}; {report}")])
                .env("KUBECONFIG", &self.kubeconfig)
                .output();
            if let Ok(shown) = shown {
                eprintln!("{}", String::from_utf8_lossy(&shown.stdout));
            }
        }
    }
}
