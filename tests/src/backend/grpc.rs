//! The generated gRPC server, driven by a script.

use std::sync::Arc;

use admission_gateway_backends::json::parse;
use admission_gateway_backends::proto::admission_backend_server::{
    AdmissionBackend, AdmissionBackendServer,
};
use admission_gateway_backends::proto::{
    GroupVersionKind, GroupVersionResource, ReviewRequest, ReviewResponse, UserInfo,
};
use base64::prelude::*;
use bytes::Bytes;
use http::request::Parts;
use hyper::body::Incoming;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tonic::body::Body;
use tonic::{Request, Response, Status};
use tower::ServiceExt;

use super::reply::Content;
use super::{Call, Reply, State};

/// Serves one call. `Err` is a scripted reply that gRPC has no way to express.
pub(super) async fn serve(
    state: Arc<State>,
    head: Parts,
    body: Incoming,
) -> Result<http::Response<Body>, (Arc<Call>, Reply)> {
    let handler = Arc::new(Handler {
        state,
        head: head.clone(),
        improper: Mutex::new(None),
    });
    let Ok(response) = AdmissionBackendServer::from_arc(handler.clone())
        .max_decoding_message_size(usize::MAX)
        .oneshot(http::Request::from_parts(head, body))
        .await;
    handler.improper.lock().take().map_or(Ok(response), Err)
}

struct Handler {
    state: Arc<State>,
    head: Parts,
    improper: Mutex<Option<(Arc<Call>, Reply)>>,
}

#[tonic::async_trait]
impl AdmissionBackend for Handler {
    async fn review(
        &self,
        request: Request<ReviewRequest>,
    ) -> Result<Response<ReviewResponse>, Status> {
        let call = Arc::new(Call::new(
            &self.head,
            Bytes::new(),
            Some(request.into_inner()),
        ));
        let reply = self.state.answer(&call).await;
        if let Content::Verdict(response) = &reply.content {
            return Ok(Response::new(as_message(response)));
        }
        *self.improper.lock() = Some((call, reply));
        Err(Status::unknown("replaced by the scripted reply"))
    }
}

fn as_message(response: &Value) -> ReviewResponse {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let status = &response["status"];
    let warnings = response["warnings"].as_array().into_iter().flatten();
    let annotations = response["auditAnnotations"]
        .as_object()
        .into_iter()
        .flatten();
    ReviewResponse {
        allowed: response["allowed"] == true,
        message: text(&status["message"]),
        code: status["code"].as_i64().unwrap_or_default() as i32,
        reason: text(&status["reason"]),
        warnings: warnings.map(text).collect(),
        audit_annotations: annotations
            .map(|(key, value)| (key.clone(), text(value)))
            .collect(),
        patch: BASE64_STANDARD
            .decode(text(&response["patch"]))
            .unwrap()
            .into(),
    }
}

/// The review as the API server would have written it.
pub(super) fn as_review(message: &ReviewRequest) -> Value {
    let document = |bytes: &Bytes| parse(bytes).unwrap_or_default();
    let kind =
        |of: &GroupVersionKind| json!({"group": of.group, "version": of.version, "kind": of.kind});
    let resource = |of: &GroupVersionResource| json!({"group": of.group, "version": of.version, "resource": of.resource});
    let mut request = without_empty(json!({
        "uid": message.uid,
        "kind": message.kind.as_ref().map(kind),
        "resource": message.resource.as_ref().map(resource),
        "subResource": message.sub_resource,
        "requestKind": message.request_kind.as_ref().map(kind),
        "requestResource": message.request_resource.as_ref().map(resource),
        "requestSubResource": message.request_sub_resource,
        "name": message.name,
        "namespace": message.namespace,
        "operation": message.operation,
        "dryRun": message.dry_run,
    }));
    request["userInfo"] = message.user_info.as_ref().map_or(json!({}), user);
    request["object"] = document(&message.object);
    request["oldObject"] = document(&message.old_object);
    request["options"] = document(&message.options);
    if let Value::Object(others) = document(&message.other_fields) {
        request.as_object_mut().unwrap().extend(others);
    }
    let mut review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"});
    review["request"] = request;
    review
}

fn user(user: &UserInfo) -> Value {
    let extra = user
        .extra
        .iter()
        .map(|(key, extra)| (key.clone(), json!(extra.values)));
    without_empty(json!({
        "username": user.username,
        "uid": user.uid,
        "groups": user.groups,
        "extra": Value::Object(extra.collect()),
    }))
}

fn without_empty(mut object: Value) -> Value {
    let empty = [json!(null), json!(""), json!([]), json!({})];
    object
        .as_object_mut()
        .unwrap()
        .retain(|_, value| !empty.contains(value));
    object
}
