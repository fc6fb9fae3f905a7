//! Requests to the API server, for callers that need the status and headers of every answer.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, Method, Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use kube::Client;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::cluster::Cluster;

/// For one request, with all its tries.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 8 << 20;
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[derive(Debug, thiserror::Error)]
pub(super) enum ApiError {
    #[error("no answer from the API server in {REQUEST_TIMEOUT:?}{0}")]
    TimedOut(String),
    #[error("the API server answered {0}: {1}")]
    Refused(StatusCode, String),
    #[error("can't talk to the API server: {0}")]
    Unusable(String),
}

pub(super) enum Verb<'a> {
    Get,
    GetMetadata,
    Create(&'a Value),
    MergePatch(&'a Value),
}

pub(super) struct ApiResponse {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
}

impl ApiResponse {
    /// The body of a success.
    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        if !self.status.is_success() {
            return Err(self.refusal());
        }
        serde_json::from_slice(&self.body).map_err(unusable)
    }

    pub(super) fn refusal(&self) -> ApiError {
        let status: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let message = status["message"].as_str().unwrap_or_default();
        ApiError::Refused(self.status, message.chars().take(400).collect())
    }
}

/// The path of a collection, or with a name of one object. Every segment is escaped.
pub(super) fn path(api_version: &str, namespace: &str, resource: &str, name: &str) -> String {
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    let scope = if namespace.is_empty() {
        ""
    } else {
        "namespaces"
    };
    let segments = [root].into_iter().chain(api_version.splitn(2, '/'));
    segments
        .chain([scope, namespace, resource, name])
        .filter(|segment| !segment.is_empty())
        .map(|segment| {
            let escaped = url::form_urlencoded::byte_serialize(segment.as_bytes());
            format!("/{}", escaped.collect::<String>().replace('+', "%20"))
        })
        .collect()
}

pub(super) fn client(cluster: &Cluster) -> Result<&Client, ApiError> {
    cluster.client().ok_or_else(|| unusable("no cluster"))
}

/// Tries again while the API server can't be reached. The client itself retries 429, 503 and 504.
pub(super) async fn send(
    client: &Client,
    verb: Verb<'_>,
    path: &str,
) -> Result<ApiResponse, ApiError> {
    let json = "application/json";
    let (method, accept, content_type, body) = match verb {
        Verb::Get => (Method::GET, json, json, None),
        Verb::GetMetadata => (Method::GET, METADATA_ONLY, json, None),
        Verb::Create(body) => (Method::POST, json, json, Some(body)),
        Verb::MergePatch(body) => (
            Method::PATCH,
            json,
            "application/merge-patch+json",
            Some(body),
        ),
    };
    let request = Request::builder()
        .method(method)
        .uri(path)
        .header(ACCEPT, accept)
        .header(CONTENT_TYPE, content_type)
        .body(Bytes::from(body.map(Value::to_string).unwrap_or_default()))
        .map_err(unusable)?;
    let mut last_error = String::new();
    let tries = async {
        let response = loop {
            match client.send(request.clone().map(Into::into)).await {
                Ok(response) => break response,
                Err(error) => last_error = format!(": {error}"),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        };
        let (head, body) = response.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
        Ok(ApiResponse {
            status: head.status,
            headers: head.headers,
            body: body.map_err(unusable)?.to_bytes(),
        })
    };
    let outcome = tokio::time::timeout(REQUEST_TIMEOUT, tries).await;
    outcome.unwrap_or(Err(ApiError::TimedOut(last_error)))
}

fn unusable(cause: impl ToString) -> ApiError {
    ApiError::Unusable(cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_can_not_leave_its_segment() {
        assert_eq!(path("v1", "", "namespaces", ""), "/api/v1/namespaces");
        assert_eq!(
            path("apps/v1", "t", "deployments", "a b/c?dryRun=#"),
            "/apis/apps/v1/namespaces/t/deployments/a%20b%2Fc%3FdryRun%3D%23"
        );
    }
}
