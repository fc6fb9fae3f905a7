//! The review of the Pod that a workload will make.
//!
//! What is random in a real Pod is fixed here, so that a backend's words about two templates can be
//! compared, and its verdict cached.

mod controllers;

use admission_gateway_backends::{Review, ReviewError};
use serde_json::{Value, json};

use super::{CONTROLLER_PREFIX, WorkloadKind, review_like};
use crate::engine::api_server::pod::complete;
use crate::engine::json::set_metadata;

const UID: &str = "00000000-0000-0000-0000-000000000000";

impl WorkloadKind {
    /// A dry-run `CREATE` of the Pod of `workload`, which is the new or the old object of `review`.
    /// `None` if it has no template.
    pub(crate) fn pod(
        &self,
        review: &Review,
        workload: &Value,
    ) -> Result<Option<Review>, ReviewError> {
        self.named_pod(review, workload, None)
    }

    /// The same, with the name of another Pod if one is given.
    pub(super) fn named_pod(
        &self,
        review: &Review,
        workload: &Value,
        namesake: Option<&Review>,
    ) -> Result<Option<Review>, ReviewError> {
        let Some(template) = self.template(workload) else {
            return Ok(None);
        };
        let mut pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"namespace": review.namespace, "uid": UID, "generation": 1},
            "spec": template["spec"],
        });
        for (key, from) in [
            ("labels", template),
            ("annotations", template),
            ("finalizers", template),
            ("creationTimestamp", workload),
        ] {
            if let Some(value) = from["metadata"].get(key).filter(|value| !value.is_null()) {
                set_metadata(&mut pod, key, value.clone());
            }
        }
        let built_in = self.built_in.map(|(kind, _)| kind);
        controllers::apply(built_in, review, workload, &mut pod);
        complete(&mut pod);
        if let Some(metadata) = namesake.map(Review::metadata).transpose()?.flatten() {
            set_metadata(&mut pod, "name", &*metadata.name);
            set_metadata(&mut pod, "generateName", &*metadata.generate_name);
        }

        // The controller of a custom resource is not known, so the requester stands in for it.
        let user = match self.built_in {
            Some((_, controller)) => json!({
                "username": format!("{CONTROLLER_PREFIX}{controller}"),
                "groups": ["system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"],
            }),
            None => json!({"username": review.user.username, "groups": review.user.groups}),
        };
        let kind = json!({"group": "", "version": "v1", "kind": "Pod"});
        let resource = json!({"group": "", "version": "v1", "resource": "pods"});
        let mut request = json!({
            "uid": review.uid,
            "kind": kind,
            "resource": resource,
            "requestKind": kind,
            "requestResource": resource,
            "name": pod["metadata"]["name"],
            "namespace": review.namespace,
            "operation": "CREATE",
            "userInfo": user,
            "oldObject": null,
            "dryRun": true,
            "options": {"kind": "CreateOptions", "apiVersion": "meta.k8s.io/v1", "dryRun": ["All"]},
        });
        request["object"] = pod;
        review_like(review, request).map(Some)
    }
}

/// The Pod that mutators have changed, as the API server then completes it again.
pub(crate) fn with_defaults(pod: &Review) -> Result<Review, ReviewError> {
    let mut object = admission_gateway_backends::json::parse(&pod.object().unwrap_or_default())?;
    complete(&mut object);
    pod.with_object(&object)
}
