//! Registering webhooks, and knowing when the API server has noticed.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::{Cluster, Gateway, eventually};

impl Cluster {
    /// Applies what `registration` prints for this gateway, and waits until it is in effect.
    pub async fn register(&self, gateway: &Gateway) {
        let registration = gateway
            .cli("registration")
            .args(["--url", &gateway.url(), "--ca-file"])
            .arg(gateway.path("ca.crt"));
        self.apply(registration.run().await.success()).await;
        self.settle_webhooks().await;
    }

    /// Waits until every change to webhook configurations so far is in effect, deletions included.
    ///
    /// The API server takes changes in order, so this adds a marker and waits for that to act on a
    /// dry run of a Lease in `kube-node-lease`. A webhook that covers those sees the dry runs too.
    pub async fn settle_webhooks(&self) {
        self.settle("mutatingwebhookconfigurations").await;
        self.settle("validatingwebhookconfigurations").await;
    }

    async fn settle(&self, resource: &str) {
        static MARKERS: AtomicUsize = AtomicUsize::new(0);
        let marker = format!("0-marker-{}", MARKERS.fetch_add(1, Ordering::Relaxed));
        let configurations = format!("/apis/admissionregistration.k8s.io/v1/{resource}");
        let configuration = json!({
            "metadata": {"name": marker},
            "webhooks": [{
                "name": "marker.tests.invalid",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "rules": [{
                    "apiGroups": ["coordination.k8s.io"],
                    "apiVersions": ["v1"],
                    "operations": ["CREATE"],
                    "resources": ["leases"],
                }],
                "objectSelector": {"matchLabels": {"marker": marker}},
                // A condition that fails refuses the request, so the URL is never called.
                "matchConditions": [{"name": "fails", "expression": "object.markerIsInEffect == 1"}],
                "clientConfig": {"url": self.url()},
            }],
        });
        self.api()
            .post(&configurations, &configuration)
            .await
            .success();
        let leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases?dryRun=All";
        let lease = json!({"metadata": {"name": marker, "labels": {"marker": marker}}});
        eventually("webhook configurations to take effect", async || {
            let response = self.api().post(leases, &lease).await;
            response.body.contains("markerIsInEffect")
        })
        .await;
        self.api()
            .delete(&format!("{configurations}/{marker}"))
            .await
            .success();
    }
}
