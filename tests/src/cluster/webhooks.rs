//! Registering webhooks, and knowing when the API server has noticed.

use std::hash::{BuildHasher, RandomState};

use serde_json::{Value, json};

use crate::{Backend, Cluster, Gateway, eventually, merged};

const FAILS: &str = "object.markerIsInEffect == 1";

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

    /// Registers a TLS backend as a `Mutating` or a `Validating` webhook for the admin's dry runs.
    pub async fn send_dry_runs(&self, backend: &Backend, phase: &str) {
        let connection = &backend.config("")["http"];
        let is_wanted = "request.dryRun && request.userInfo.username == 'admin' && request.?namespace != optional.of('kube-node-lease')";
        self.apply(json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": format!("{phase}WebhookConfiguration"),
            "metadata": {"name": "dry-runs"},
            "webhooks": [{
                "name": "dry-runs.tests.invalid",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]}],
                "matchConditions": [{"name": "wanted", "expression": is_wanted}],
                "clientConfig": connection,
            }],
        }))
        .await;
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

    /// The same for ValidatingAdmissionPolicies, which the API server loads once a second.
    pub async fn settle_policies(&self) {
        let marker = marker();
        let constraints = json!({"resourceRules": [leases()], "objectSelector": selector(&marker)});
        let policy =
            json!({"matchConstraints": constraints, "validations": [{"expression": FAILS}]});
        let binding = json!({"policyName": marker, "validationActions": ["Deny"]});
        let objects = [
            ("validatingadmissionpolicies", json!({"spec": policy})),
            (
                "validatingadmissionpolicybindings",
                json!({"spec": binding}),
            ),
        ];
        self.pass_marker(&marker, &objects).await;
    }

    async fn settle(&self, resource: &str) {
        let marker = marker();
        let configuration = json!({"webhooks": [{
            "name": "marker.tests.invalid",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": [leases()],
            "objectSelector": selector(&marker),
            // A condition that fails refuses the request, so the URL is never called.
            "matchConditions": [{"name": "fails", "expression": FAILS}],
            "clientConfig": {"url": self.url()},
        }]});
        self.pass_marker(&marker, &[(resource, configuration)])
            .await;
    }

    /// Creates the objects, waits until they refuse a Lease with the marker, and deletes them.
    async fn pass_marker(&self, marker: &str, objects: &[(&str, Value)]) {
        let collection = |resource| format!("/apis/admissionregistration.k8s.io/v1/{resource}");
        for (resource, object) in objects {
            let object = merged(object.clone(), json!({"metadata": {"name": marker}}));
            self.api()
                .post(&collection(resource), &object)
                .await
                .success();
        }
        let leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases?dryRun=All";
        let lease = json!({"metadata": {"name": marker, "labels": {"marker": marker}}});
        eventually("a marker to take effect", async || {
            let response = self.api().post(leases, &lease).await;
            response.body.contains("markerIsInEffect")
        })
        .await;
        for (resource, _) in objects {
            let path = format!("{}/{marker}", collection(resource));
            self.api().delete(&path).await.success();
        }
    }
}

/// Random, since the last test's marker may still be in effect.
fn marker() -> String {
    format!("0-marker-{:x}", RandomState::new().hash_one(()))
}

fn selector(marker: &str) -> Value {
    json!({"matchLabels": {"marker": marker}})
}

fn leases() -> Value {
    json!({"apiGroups": ["coordination.k8s.io"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["leases"]})
}
