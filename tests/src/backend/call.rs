//! One call as a backend received it.

use std::sync::OnceLock;

use admission_gateway_backends::json;
use admission_gateway_backends::proto::ReviewRequest;
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Version};
use serde_json::Value;

/// One call as a backend received it.
#[derive(Debug)]
pub struct Call {
    /// The URL's path.
    pub path: String,
    /// The URL's query, or nothing.
    pub query: String,
    /// The HTTP version.
    pub version: Version,
    /// The headers, or gRPC metadata.
    pub headers: HeaderMap,
    /// The body of an HTTP call.
    pub body: Bytes,
    /// The message of a gRPC call.
    pub grpc: Option<ReviewRequest>,
    json: OnceLock<Value>,
}

impl Call {
    pub(super) fn new(head: &Parts, body: Bytes, grpc: Option<ReviewRequest>) -> Self {
        Self {
            path: head.uri.path().to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            version: head.version,
            headers: head.headers.clone(),
            body,
            grpc,
            json: OnceLock::new(),
        }
    }

    /// The body as JSON, or null. A gRPC message appears as the AdmissionReview that it stands for.
    pub fn json(&self) -> &Value {
        self.json.get_or_init(|| match &self.grpc {
            Some(message) => super::grpc::as_review(message),
            None => json::parse(&self.body).unwrap_or_default(),
        })
    }

    /// The review's `request`.
    pub fn request(&self) -> &Value {
        &self.json()["request"]
    }

    /// The review's `request.object`.
    pub fn object(&self) -> &Value {
        &self.request()["object"]
    }

    /// One header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}
