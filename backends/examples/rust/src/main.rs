//! Serves the policy over HTTP.

mod policy;
mod verdict;

use std::env;

use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::net::TcpListener;

async fn handle(Json(review): Json<Value>) -> Json<Value> {
    let verdict = policy::review(&review["request"]);
    let mut response = json!({
        "uid": review["request"]["uid"],
        "allowed": verdict.denial.is_none(),
        "warnings": verdict.warnings,
    });
    if let Some(message) = verdict.denial {
        response["status"] = json!({"code": 403, "message": message});
    }
    if let Some(patch) = verdict.patch {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
    }
    Json(json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": response,
    }))
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let host = env::var("HOST").unwrap_or("127.0.0.1".into());
    let port = env::var("PORT").unwrap_or("8080".into());
    // A review holds two objects, which can pass axum's default limit of 2 MB.
    let limit = DefaultBodyLimit::max(32 << 20);
    let app = Router::new().route("/", post(handle)).layer(limit);
    axum::serve(TcpListener::bind(format!("{host}:{port}")).await?, app).await
}
