//! Images, Pods and the chart on a [`Node`].

use std::path::Path;

use serde_json::{Value, json};

use super::Node;
use crate::pool::Loan;
use crate::{
    Client, Output, Process, Program, binary, eventually, free_port, merged, repository, tool,
};

/// A port of a Pod or a Service on loopback, until it is dropped.
pub struct Forward {
    /// The port on loopback.
    pub port: u16,
    /// A plain HTTP client of it.
    pub client: Client,
    _kubectl: Process,
}

impl Node {
    pub(super) async fn create_namespace(&self, name: &str) {
        let (namespaces, object) = ("/api/v1/namespaces", json!({"metadata": {"name": name}}));
        self.api.post(namespaces, &object).await.success();
        let account = format!("{namespaces}/{name}/serviceaccounts/default");
        eventually("a service account", async || {
            self.api.answers(&account).await
        })
        .await;
    }

    /// The name of the gateway's image, which the first test to ask has loaded.
    pub async fn image(&self) -> String {
        let loan = Loan::only(&format!("image-on-{}", self.cluster)).await;
        if loan.description().is_none() {
            loan.describe(&self.load(binary()).await.into());
        }
        loan.description().unwrap().as_str().unwrap().to_owned()
    }

    /// Packs any program with `scripts/image` and loads it. Returns the image's name, which is new each time.
    pub async fn load(&self, program: &Path) -> String {
        let image = format!("localhost/admission-gateway-tests:t{:x}", fastrand::u64(..));
        let archive = tempfile::NamedTempFile::new().unwrap();
        let build = Program::new(repository().join("scripts/image")).args(["--tag", &image]);
        let build = build.arg("--binary").arg(program);
        build
            .arg("--output")
            .arg(archive.path())
            .run()
            .await
            .success();
        let load = tool("sh").args(["-c", &format!("{} \"$0\"", self.load_command())]);
        load.arg(archive.path()).run().await.success();
        image
    }

    /// `values` with an image from [`load`](Self::load).
    pub fn with_image(image: &str, values: Value) -> Value {
        let (repository, tag) = image.rsplit_once(':').unwrap();
        merged(
            values,
            json!({"image": {"repository": repository, "tag": tag}}),
        )
    }

    /// Installs or upgrades the chart, and waits as Helm does. `values` go [`with_image`](Self::with_image).
    pub async fn install(&self, values: &Value) -> Output {
        self.install_chart(&repository().join("deploy/chart"), values)
            .await
    }

    /// The same for another chart.
    pub async fn install_chart(&self, chart: &Path, values: &Value) -> Output {
        let helm = self.helm("upgrade").arg(chart);
        let helm = helm.args(["--install", "--wait", "--values", "-"]);
        helm.stdin(values.to_string()).run().await
    }

    /// Applies YAML or JSON manifests on the server's side, and asserts that it worked.
    pub async fn apply(&self, manifests: impl ToString) {
        let apply = [
            "apply",
            "--server-side",
            "--force-conflicts",
            "--filename=-",
        ];
        let kubectl = self.tool("kubectl").args(apply);
        kubectl.stdin(manifests.to_string()).run().await.success();
    }

    /// Runs two Pods of an image that serves on port 8080, behind a headless Service. Returns its URL.
    pub async fn run_backend(&self, name: &str, image: &str, args: &[&str]) -> String {
        let metadata = json!({"name": name, "namespace": self.name});
        let labels = json!({"app": name});
        let container = json!({
            "name": name,
            "image": image,
            "args": args,
            "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
            // As the manual asks of a backend behind a headless Service.
            "lifecycle": {"preStop": {"sleep": {"seconds": 15}}},
        });
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
        let deployment =
            json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": pod});
        let service = json!({"clusterIP": "None", "selector": labels, "ports": [{"port": 8080}]});
        self.apply(json!({"apiVersion": "v1", "kind": "List", "items": [
            {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment},
            {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
        ]}))
        .await;
        self.rolled_out(name).await;
        format!("http://{name}.{}.svc:8080", self.name)
    }

    /// Replaces the Pods of a Deployment, and waits until it is [`rolled_out`](Self::rolled_out).
    pub async fn restart(&self, deployment: &str) {
        let restart = self.kubectl(["rollout", "restart", "deployment", deployment]);
        restart.run().await.success();
        self.rolled_out(deployment).await;
    }

    /// Waits until a Deployment's Pods are all available, and its old ones have ended.
    pub async fn rolled_out(&self, deployment: &str) {
        eventually(&format!("{deployment} to roll out"), async || {
            let found = self.deployment(deployment).await;
            let (status, wanted) = (&found["status"], &found["spec"]["replicas"]);
            status["observedGeneration"] == found["metadata"]["generation"]
                && ["updatedReplicas", "availableReplicas"]
                    .iter()
                    .all(|count| status[count] == *wanted)
                && *wanted == self.pods(deployment).await.len()
        })
        .await;
    }

    async fn deployment(&self, name: &str) -> Value {
        let path = format!("/apis/apps/v1/namespaces/{}/deployments/{name}", self.name);
        self.api.get(&path).await.success()
    }

    /// The Pods of a Deployment, with those that are ending.
    pub async fn pods(&self, deployment: &str) -> Vec<Value> {
        let found = self.deployment(deployment).await;
        let labels = found["spec"]["selector"]["matchLabels"]
            .as_object()
            .unwrap();
        let terms = labels
            .iter()
            .map(|(key, value)| format!("{key}={}", value.as_str().unwrap()));
        let selector = terms.collect::<Vec<_>>().join(",");
        let path = format!(
            "/api/v1/namespaces/{}/pods?labelSelector={selector}",
            self.name
        );
        serde_json::from_value(self.api.get(&path).await.success()["items"].take()).unwrap()
    }

    /// Sends SIGKILL to one of [`pods`](Self::pods). A named cluster can only be told to delete it by force.
    pub async fn kill(&self, pod: &Value) {
        let kill = match &self.ctr {
            Some(ctr) => {
                let id = pod["status"]["containerStatuses"][0]["containerID"]
                    .as_str()
                    .unwrap();
                let id = id.trim_start_matches("containerd://");
                Program::new(ctr).args(["tasks", "kill", "--signal", "KILL", id])
            }
            None => {
                let name = pod["metadata"]["name"].as_str().unwrap();
                self.kubectl(["delete", "pod", name, "--force", "--grace-period=0"])
            }
        };
        kill.run().await.success();
    }

    /// Forwards a port of a Pod, or of a target such as `service/NAME`.
    pub async fn port_forward(&self, target: &str, remote: u16) -> Forward {
        let port = free_port();
        let ports = format!("{port}:{remote}");
        let forward = self.kubectl(["port-forward", "--address=127.0.0.1", target, &ports]);
        let kubectl = forward.spawn();
        // A connection that is closed unused can end the forwarding.
        eventually("a forwarded port", async || !kubectl.stdout().is_empty()).await;
        Forward {
            port,
            client: Client::plain(&format!("http://127.0.0.1:{port}")),
            _kubectl: kubectl,
        }
    }
}
