//! What tenants do once the policy is enforced.

use super::*;

impl Operator {
    /// Waits until `legacy` has so many Pods, which are all as wanted.
    async fn legacy_pods(&self, count: usize, is_wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        let pods = async || self.cluster.pods("billing", "app=legacy", count).await;
        eventually("other Pods", async || pods().await.iter().all(&is_wanted)).await;
        pods().await
    }

    pub(super) async fn operates_what_is_excused(&self) {
        let (cluster, pods) = (&self.cluster, collection("billing", "Pod"));
        // Whatever was found can lose all its Pods and get them back.
        cluster.api().delete(&pods).await.success();
        create(cluster, "billing", workload("Pod", "debug", UNPINNED)).await;
        cluster.pods("billing", "app=ledger", 1).await;

        self.kubectl("scale deployment/legacy --replicas=4")
            .await
            .success();
        self.legacy_pods(4, |_| true).await;
        let restart = self.kubectl("rollout restart deployment/legacy").await;
        assert!(
            restart.status == 0 && restart.stderr.contains("(exception images-billing)"),
            "{restart:?}"
        );
        self.legacy_pods(4, |pod| pod["metadata"]["annotations"].is_object())
            .await;
        self.kubectl("rollout undo deployment/legacy")
            .await
            .success();
        let undone = self
            .legacy_pods(4, |pod| pod["metadata"]["annotations"].is_null())
            .await;

        let name = undone[0]["metadata"]["name"].as_str().unwrap();
        self.kubectl(&format!("label pod {name} seen=yes"))
            .await
            .success();
        self.kubectl(&format!("debug {name} --profile=general --image={PINNED}"))
            .await
            .success();
        let worse = self
            .kubectl(&format!("debug {name} --profile=general --image=worse"))
            .await;
        assert!(
            worse.status == 1 && worse.stderr.contains("worse is not pinned"),
            "{worse:?}"
        );
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        cluster
            .api()
            .post(&format!("{pods}/{name}/eviction"), &eviction)
            .await
            .success();
        self.legacy_pods(4, |pod| pod["metadata"]["name"] != name)
            .await;

        self.kubectl("create job by-hand --from=cronjob/invoices")
            .await
            .success();
        cluster.pods("billing", "job-name=by-hand", 1).await;
        // Its Pod has a finalizer, which the controller takes off when the Job is gone.
        self.kubectl("delete job by-hand").await.success();
        cluster.pods("billing", "job-name=by-hand", 0).await;
        self.patch("billing", "CronJob", "invoices", json!({"suspend": false}))
            .await
            .success();
        cluster.run_cron_job("billing", "invoices").await;
        cluster.pods("billing", "app=invoices", 1).await;

        self.kubectl("delete statefulset ledger --cascade=foreground --timeout=60s")
            .await
            .success();
        create(
            cluster,
            "billing",
            workload("StatefulSet", "ledger", UNPINNED),
        )
        .await;
        cluster.pods("billing", "app=ledger", 1).await;
    }

    pub(super) async fn refuses_what_is_new(&self) {
        let api = self.cluster.api();
        let is_refused = |response: Response| {
            let body = response.body;
            assert!(
                body.contains("denied the request") && body.contains("is not pinned"),
                "{body}"
            );
        };
        for (namespace, kind, name) in [
            ("billing", "Deployment", "newcomer"),
            ("billing", "Pod", "legacy"),
            ("billing", "StatefulSet", "legacy"),
            ("billing", "Job", "invoices-30000000"),
            ("shop", "Deployment", "legacy"),
        ] {
            is_refused(self.try_to_create(namespace, kind, name).await);
        }
        let worse =
            json!({"template": {"spec": {"containers": [{"name": "app", "image": "worse"}]}}});
        is_refused(self.patch("billing", "Deployment", "legacy", worse).await);
        is_refused(
            self.patch("shop", "Deployment", "cart/scale", json!({"replicas": 3}))
                .await,
        );

        // Each of these has the real uid of its owner.
        let pod = self.legacy_pods(4, |_| true).await.remove(0);
        let like_pod = json!({"metadata": {"ownerReferences": pod["metadata"]["ownerReferences"], "labels": pod["metadata"]["labels"]}});
        let under = async |kind: &str, name: &str| {
            owned_by(
                &api.get(&format!("{}/{name}", collection("billing", kind)))
                    .await
                    .success(),
            )
        };
        let with_hash =
            json!({"spec": {"template": {"metadata": {"labels": {"pod-template-hash": "abc"}}}}});
        for forged in [
            merged(
                workload("Pod", "legacy-abc-xxxxx", UNPINNED),
                like_pod.clone(),
            ),
            merged(
                merged(workload("ReplicaSet", "legacy-abc", UNPINNED), with_hash),
                under("Deployment", "legacy").await,
            ),
            merged(
                workload("Job", "invoices-30000000", UNPINNED),
                under("CronJob", "invoices").await,
            ),
        ] {
            is_refused(
                api.post(
                    &collection("billing", forged["kind"].as_str().unwrap()),
                    &forged,
                )
                .await,
            );
        }

        // A Pod that complies may name any owner, and gains nothing by it. A finalizer keeps the controller from removing it.
        let held = json!({"metadata": {"finalizers": ["example.com/held"]}});
        create(
            &self.cluster,
            "billing",
            merged(merged(workload("Pod", "mole", PINNED), like_pod), held),
        )
        .await;
        let image =
            json!([{"op": "replace", "path": "/spec/containers/0/image", "value": UNPINNED}]);
        let mole = collection("billing", "Pod") + "/mole";
        is_refused(
            api.patch_as("application/json-patch+json", &mole, &image)
                .await,
        );
        api.delete(&mole).await.success();
        api.patch(&mole, &json!({"metadata": {"finalizers": null}}))
            .await
            .success();
    }
}
