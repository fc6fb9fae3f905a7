//! Serves the policy over gRPC.

mod policy;
mod verdict;

mod proto {
    tonic::include_proto!("admission.gateway.v1");
}

use std::env;

use proto::admission_backend_server::{AdmissionBackend, AdmissionBackendServer};
use proto::{ReviewRequest, ReviewResponse};
use serde_json::{Value, json};
use tonic::transport::Server;
use tonic::{Request, Response, Status};

/// The message as the `request` of an AdmissionReview. Add the fields that the policy reads.
fn admission_request(message: ReviewRequest) -> serde_json::Result<Value> {
    // An absent object arrives as no bytes at all.
    let parse = |json: &[u8]| match json {
        [] => Ok(Value::Null),
        json => serde_json::from_slice(json),
    };
    let user = message.user_info.unwrap_or_default();
    Ok(json!({
        "operation": message.operation,
        "kind": {"kind": message.kind.unwrap_or_default().kind},
        "subResource": message.sub_resource,
        "namespace": message.namespace,
        "name": message.name,
        "userInfo": {"username": user.username, "groups": user.groups},
        "object": parse(&message.object)?,
        "oldObject": parse(&message.old_object)?,
        "dryRun": message.dry_run,
    }))
}

struct Backend;

#[tonic::async_trait]
impl AdmissionBackend for Backend {
    async fn review(
        &self,
        request: Request<ReviewRequest>,
    ) -> Result<Response<ReviewResponse>, Status> {
        let request = admission_request(request.into_inner())
            .map_err(|error| Status::invalid_argument(error.to_string()))?;
        let verdict = policy::review(&request);
        let patch = verdict.patch.map(|patch| patch.to_string().into_bytes());
        Ok(Response::new(ReviewResponse {
            allowed: verdict.denial.is_none(),
            code: if verdict.denial.is_some() { 403 } else { 0 },
            message: verdict.denial.unwrap_or_default(),
            warnings: verdict.warnings,
            patch: patch.unwrap_or_default(),
            ..ReviewResponse::default()
        }))
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let host = env::var("HOST").unwrap_or("127.0.0.1".into());
    let port = env::var("PORT").unwrap_or("8080".into());
    // A review holds two objects, which can pass gRPC's default limit of 4 MiB.
    let service = AdmissionBackendServer::new(Backend).max_decoding_message_size(32 << 20);
    let address = format!("{host}:{port}").parse()?;
    Ok(Server::builder().serve(address, service).await?)
}
