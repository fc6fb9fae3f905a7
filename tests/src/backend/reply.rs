//! What a scripted backend does with a call.

use std::time::Duration;

use base64::prelude::*;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderName};
use serde_json::{Value, json};

use super::Call;
use crate::merged;

/// A scripted answer. Verdicts work alike over HTTP and gRPC.
#[must_use]
pub struct Reply {
    pub(super) content: Content,
    pub(super) headers: HeaderMap,
    pub(super) trailers: Option<HeaderMap>,
    waits: Vec<BoxFuture<'static, ()>>,
}

pub(super) enum Content {
    /// The `response` of an AdmissionReview.
    Verdict(Value),
    Raw(u16, Bytes),
    Reset,
}

impl Reply {
    fn new(content: Content) -> Self {
        Self {
            content,
            headers: HeaderMap::new(),
            trailers: None,
            waits: Vec::new(),
        }
    }

    /// Allows.
    pub fn allow() -> Self {
        Self::new(Content::Verdict(json!({"allowed": true})))
    }

    /// Denies, with no code.
    pub fn deny(message: impl Into<String>) -> Self {
        let response = json!({"allowed": false, "status": {"message": message.into()}});
        Self::new(Content::Verdict(response))
    }

    /// Sends exactly this HTTP status and body, on a gRPC connection too.
    pub fn raw(status: u16, body: impl Into<Bytes>) -> Self {
        Self::new(Content::Raw(status, body.into()))
    }

    /// Sends exactly these bytes as the body of a gRPC call that succeeds.
    pub fn grpc_frame(frame: Bytes) -> Self {
        let mut reply = Self::raw(200, frame).header("content-type", "application/grpc");
        let trailers = reply.trailers.insert(HeaderMap::new());
        tonic::Status::ok("").add_header(trailers).unwrap();
        reply
    }

    /// Fails with a gRPC status.
    pub fn grpc_error(code: tonic::Code, message: &str) -> Self {
        let mut reply = Self::raw(200, "").header("content-type", "application/grpc");
        tonic::Status::new(code, message)
            .add_header(&mut reply.headers)
            .unwrap();
        reply
    }

    /// Never answers.
    pub fn hang() -> Self {
        Self::allow().when(std::future::pending::<()>())
    }

    /// Resets the TCP connection.
    pub fn reset() -> Self {
        Self::new(Content::Reset)
    }

    /// Merges any fields into the verdict, such as `{"status": {"code": 403}}` or a wrong `uid`.
    pub fn with(mut self, fields: Value) -> Self {
        let response = self.response();
        *response = merged(response.take(), fields);
        self
    }

    /// Adds a warning.
    pub fn warn(mut self, text: impl Into<String>) -> Self {
        match &mut self.response()["warnings"] {
            Value::Array(warnings) => warnings.push(text.into().into()),
            absent => *absent = json!([text.into()]),
        }
        self
    }

    /// Adds an audit annotation.
    pub fn annotate(self, key: &str, value: &str) -> Self {
        self.with(json!({"auditAnnotations": {key: value}}))
    }

    /// Adds a JSON Patch.
    pub fn patch(self, patch: Value) -> Self {
        let patch = BASE64_STANDARD.encode(patch.to_string());
        self.with(json!({"patchType": "JSONPatch", "patch": patch}))
    }

    /// Sets a header of an HTTP or raw reply. `content-type` is JSON unless set.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        let name: HeaderName = name.parse().unwrap();
        self.headers.insert(name, value.parse().unwrap());
        self
    }

    /// Answers after a delay.
    pub fn after(self, delay: Duration) -> Self {
        self.when(tokio::time::sleep(delay))
    }

    /// Answers once `event` has happened.
    pub fn when(mut self, event: impl Future + Send + 'static) -> Self {
        self.waits.push(event.map(drop).boxed());
        self
    }

    fn response(&mut self) -> &mut Value {
        match &mut self.content {
            Content::Verdict(response) => response,
            _ => panic!("only allow and deny take verdict fields"),
        }
    }

    pub(super) async fn due(mut self) -> Self {
        for wait in std::mem::take(&mut self.waits) {
            wait.await;
        }
        self
    }
}

/// The AdmissionReview that answers `call`, in the version that it was asked in.
pub(super) fn envelope(call: &Call, mut response: Value) -> Bytes {
    if response.get("uid").is_none() {
        response["uid"] = call.request()["uid"].clone();
    }
    let version = &call.json()["apiVersion"];
    let review = json!({"apiVersion": version, "kind": "AdmissionReview", "response": response});
    review.to_string().into()
}
