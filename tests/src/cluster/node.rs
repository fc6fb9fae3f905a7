//! A cluster that runs Pods: a local node, or the one that `TEST_KUBECONFIG` names.

mod local;
mod workloads;

use std::path::{Path, PathBuf};
use std::{env, fs};

use tempfile::TempDir;

pub use self::workloads::Forward;
use crate::pool::{Loan, Until};
use crate::{Api, Process, Program, free_port, raise_priority, repository, tool};

const CLUSTER_WIDE: &str = "mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterrolebindings,clusterroles";

/// One test's part of a cluster with a kubelet, controllers, Services and DNS.
///
/// Tests run side by side on it, each with a release of the chart under a name of its own.
/// The release and the test's two namespaces are removed on drop.
pub struct Node {
    /// The name of the chart's release, of its objects, and of its namespace.
    pub name: &'static str,
    /// A namespace for the writes that are to be checked.
    pub tenant: String,
    api: Api,
    _proxy: Process,
    kubeconfig: PathBuf,
    /// containerd's client, if the node is local.
    ctr: Option<PathBuf>,
    /// It tells the clusters of one run apart.
    cluster: &'static str,
    directory: TempDir,
    _name: Loan,
}

impl Node {
    /// Joins the node that tests share, which has IPv4 alone, or the named cluster.
    pub async fn start(name: &'static str) -> Self {
        Self::with_family(name, "ipv4", Until::RunEnds).await
    }

    /// Starts a node with IPv6 alone, or joins the named cluster, whatever addresses that has.
    pub async fn start_ipv6(name: &'static str) -> Self {
        Self::with_family(name, "ipv6", Until::ProcessEnds).await
    }

    async fn with_family(name: &'static str, family: &'static str, until: Until) -> Self {
        // Writes flow for as long as such a test lasts, so a quick test also costs less CPU.
        raise_priority();
        let (cluster, kubeconfig, ctr) = match env::var("TEST_KUBECONFIG") {
            Ok(path) if !path.is_empty() => ("named", repository().join(path), None),
            _ => {
                let files = local::start(family, until).await;
                (family, files.join("kubeconfig"), Some(files.join("ctr")))
            }
        };
        let loan = Loan::only(&format!("{name}-on-{cluster}")).await;
        let kubectl = || tool("kubectl").env("KUBECONFIG", &kubeconfig);
        for selection in made_by_test(name) {
            let get = kubectl().args(["get", "--ignore-not-found", "--output=name"]);
            let found = get.args(selection).run().await.success();
            assert!(
                found.is_empty(),
                "the test would replace and then delete these, so it leaves this cluster alone:\n{found}"
            );
        }
        let port = free_port();
        let mut proxy = kubectl()
            .args(["proxy", "--port", &port.to_string()])
            .spawn();
        proxy.wait_for_port(port).await;
        let node = Self {
            name,
            tenant: format!("{name}-tenant"),
            api: Api::through_proxy(&format!("http://127.0.0.1:{port}")),
            _proxy: proxy,
            kubeconfig,
            ctr,
            cluster,
            directory: TempDir::new().unwrap(),
            _name: loan,
        };
        node.create_namespace(name).await;
        node.create_namespace(&node.tenant).await;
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

    /// `kubectl` in the release's namespace, unless the arguments name another.
    pub fn kubectl<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Program {
        let kubectl = self.tool("kubectl").args(["--namespace", self.name]);
        kubectl.args(args)
    }

    /// A Helm command such as `test` or `uninstall`, on the release.
    pub fn helm(&self, command: &str) -> Program {
        (self.tool("helm")).args([command, self.name, "--namespace", self.name])
    }

    /// Gives a local node a port of this machine's loopback as its own, until the result is dropped.
    pub fn lend_port(&self, port: u16) -> Option<[Process; 2]> {
        let node = fs::read_to_string(self.ctr.as_ref()?.with_file_name("pid")).unwrap();
        let socket = self.directory.path().join("lent.sock");
        let socket = socket.display();
        let outside = tool("socat").arg(format!("UNIX-LISTEN:{socket},fork"));
        let inside = tool("nsenter").args(["--net", "--target", node.trim(), "socat"]);
        let inside = inside.arg(format!("TCP4-LISTEN:{port},bind=127.0.0.1,fork"));
        Some([
            outside.arg(format!("TCP4:127.0.0.1:{port}")).spawn(),
            inside.arg(format!("UNIX-CONNECT:{socket}")).spawn(),
        ])
    }

    /// A shell command that gives the cluster the image archive whose path follows it.
    pub fn load_command(&self) -> String {
        match &self.ctr {
            Some(ctr) => format!("'{}' images import", ctr.display()),
            None => env::var("TEST_LOAD_IMAGE")
                .expect("set TEST_LOAD_IMAGE to a command such as `kind load image-archive`"),
        }
    }
}

/// The arguments of kubectl that select all that a test makes.
fn made_by_test(name: &str) -> [Vec<String>; 2] {
    let of_release = format!("--selector=app.kubernetes.io/instance={name}");
    [
        vec![CLUSTER_WIDE.into(), of_release],
        vec!["namespaces".into(), name.into(), format!("{name}-tenant")],
    ]
}

impl Drop for Node {
    fn drop(&mut self) {
        let run = |mut program: Program| program.0.output().unwrap();
        if std::thread::panicking() {
            let logs = ["logs", "--selector=!none", "--prefix", "--tail=25"];
            for args in [&["get", "pods,events"][..], &logs] {
                let shown = run(self.kubectl(args.iter().copied()));
                eprintln!("{}", String::from_utf8_lossy(&shown.stdout));
            }
        }
        // A local node ends with the run, so only a user's cluster is worth the wait.
        let wait = format!("--wait={}", self.ctr.is_none());
        for selection in made_by_test(self.name) {
            let delete = self.kubectl(["delete", "--ignore-not-found", "--timeout=3m", &wait]);
            let deleted = run(delete.args(selection));
            if !deleted.status.success() {
                eprintln!("could not clean up the cluster: {deleted:?}");
            }
        }
    }
}
