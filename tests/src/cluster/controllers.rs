//! Kubernetes' own controllers. They make real ReplicaSets, Jobs and Pods, which stay Pending.

use serde_json::{Value, json};

use crate::{Cluster, eventually_some, tool};

const CONTROLLERS: &str = "clusterrole-aggregation,cronjob,daemonset,deployment,garbagecollector,job,replicaset,\
                           replicationcontroller,serviceaccount,statefulset";

impl Cluster {
    /// Borrows a cluster, and runs `kube-controller-manager`. Each controller has its usual identity, and
    /// Pods get a service account and its token volume.
    pub async fn with_controllers() -> Self {
        let mut cluster = Self::borrow("cluster-with-accounts", &[]).await;
        let mut manager = tool("kube-controller-manager")
            .arg("--kubeconfig")
            .arg(cluster.kubeconfig())
            .arg(format!("--controllers={CONTROLLERS}"))
            .args(["--leader-elect=false", "--secure-port=0"])
            .args(["--kube-api-qps=500", "--kube-api-burst=1000"])
            .arg("--use-service-account-credentials")
            .spawn();
        let account = "/api/v1/namespaces/default/serviceaccounts/default";
        manager
            .wait_until(async || cluster.api().answers(account).await)
            .await;
        cluster.controller_manager = Some(manager);
        cluster
    }

    /// Stops the controllers.
    pub fn without_controllers(mut self) -> Self {
        self.controller_manager = None;
        self
    }

    /// Adds a Node with no kubelet, for which DaemonSets make Pods.
    pub async fn add_node(&self, name: &str) {
        let node = json!({"metadata": {"name": name}});
        self.api().post("/api/v1/nodes", &node).await.success();
        let (path, ready) = (
            format!("/api/v1/nodes/{name}"),
            json!({"spec": {"taints": null}}),
        );
        self.api().patch(&path, &ready).await.success();
    }

    /// Has the controller make a CronJob's Job now, as for a run that it missed.
    pub async fn run_cron_job(&self, namespace: &str, name: &str) {
        let path = format!("/apis/batch/v1/namespaces/{namespace}/cronjobs/{name}/status");
        let status = json!({"status": {"lastScheduleTime": "2024-01-01T00:00:00Z"}});
        self.api().patch(&path, &status).await.success();
    }

    /// Waits until exactly `count` Pods match a selector such as `app=web`, and returns them.
    pub async fn pods(&self, namespace: &str, selector: &str, count: usize) -> Vec<Value> {
        let path = format!("/api/v1/namespaces/{namespace}/pods?labelSelector={selector}");
        eventually_some(&format!("{count} Pods with {selector}"), async || {
            let list = self.api().get(&path).await.success();
            let pods = list["items"].as_array().unwrap();
            (pods.len() == count).then(|| pods.clone())
        })
        .await
    }
}
