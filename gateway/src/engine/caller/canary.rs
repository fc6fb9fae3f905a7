//! The review that tells a backend that is down from one that only some objects upset.

use admission_gateway_backends::{Review, ReviewError};
use serde_json::json;

const NAME: &str = "admission-gateway-probe";

/// A dry run of a minimal Pod, in which no tenant has a say. Any answer will do, an error too.
pub(super) fn review() -> Result<Review, ReviewError> {
    let kind = json!({"group": "", "version": "v1", "kind": "Pod"});
    let resource = json!({"group": "", "version": "v1", "resource": "pods"});
    let review = json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "00000000-0000-4000-8000-000000000000",
            "kind": kind,
            "requestKind": kind,
            "resource": resource,
            "requestResource": resource,
            "name": NAME,
            "namespace": "default",
            "operation": "CREATE",
            "userInfo": {"username": NAME, "groups": ["system:authenticated"]},
            "object": {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": NAME, "namespace": "default"},
                "spec": {"containers": [{"name": "probe", "image": "pause", "resources": {}}]},
            },
            "oldObject": null,
            "dryRun": true,
            "options": {"apiVersion": "meta.k8s.io/v1", "kind": "CreateOptions", "dryRun": ["All"]},
        },
    });
    Review::parse(review.to_string().into())
}
