//! Backends written for ImagePolicyWebhook, which speak ImageReview.

use std::collections::BTreeMap;

use admission_gateway_config::Operation;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::http::reply;
use crate::json::{Cursor, JsonError};
use crate::{Cause, Denial, Failure, Review, Verdict};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: PodMetadata,
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
struct PodMetadata {
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodSpec {
    containers: Option<Vec<Container>>,
    init_containers: Option<Vec<Container>>,
    ephemeral_containers: Option<Vec<Container>>,
}

#[derive(Serialize, Deserialize)]
struct Container {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    image: String,
}

/// The ImageReview for a request, or `None` for one that ImagePolicyWebhook would not review.
pub(crate) fn request(review: &Review) -> Result<Option<Bytes>, Failure> {
    let ephemeral = review.sub_resource == "ephemeralcontainers";
    let reviewed = review.resource.group.is_empty()
        && review.resource.resource == "pods"
        && (review.sub_resource.is_empty() || ephemeral)
        && matches!(review.operation, Operation::Create | Operation::Update);
    if !reviewed {
        return Ok(None);
    }
    let Pod { metadata, spec } = serde_json::from_slice(&review.object().unwrap_or_default())
        .map_err(JsonError::from)
        .map_err(|error| Cause::Request.because(format_args!("not a Pod: {error}")))?;
    let lists = if ephemeral {
        [spec.ephemeral_containers, None]
    } else {
        [spec.containers, spec.init_containers]
    };
    let containers: Vec<_> = lists.into_iter().flatten().flatten().collect();
    let mut spec = json!({"containers": containers, "namespace": review.namespace});
    let mut annotations = metadata.annotations.unwrap_or_default();
    annotations.retain(|key, _| key.contains(".image-policy.k8s.io/"));
    if !annotations.is_empty() {
        spec["annotations"] = json!(annotations);
    }
    let body = json!({
        "kind": "ImageReview",
        "apiVersion": "imagepolicy.k8s.io/v1alpha1",
        "metadata": {},
        "spec": spec,
        "status": {"allowed": false},
    });
    Ok(Some(body.to_string().into()))
}

pub(crate) fn verdict(body: &[u8]) -> Result<Verdict, Failure> {
    let (mut allowed, mut reason, mut verdict) = (false, String::new(), Verdict::default());
    let text = reply::as_json(body)?;
    let mut document = Cursor::new(&text);
    document
        .object(|key, cursor| {
            if key != "status" || cursor.null() {
                return Ok(());
            }
            cursor.object(|key, value| match key {
                "allowed" => value.assign(&mut allowed),
                "reason" => value.assign_text(&mut reason),
                "auditAnnotations" => {
                    reply::merge_annotations(&mut verdict.audit_annotations, value)
                }
                _ => Ok(()),
            })
        })
        .and_then(|()| document.end())
        .map_err(Failure::bad_reply)?;
    // The API server's own wording, which scripts may look for.
    verdict.denial = (!allowed).then(|| Denial {
        code: 403,
        reason: "Forbidden".into(),
        message: if reason.is_empty() {
            "one or more images rejected by webhook backend".into()
        } else {
            format!("image policy webhook backend denied one or more images: {reason}")
        },
        ..Denial::default()
    });
    Ok(verdict)
}
