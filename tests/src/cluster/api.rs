//! REST requests to the API server.

use http::{HeaderMap, HeaderName, Method};
use serde_json::Value;

use crate::{Client, Protocol, Response};

/// A REST client with one identity. Paths may carry a query, such as `?dryRun=All`.
#[derive(Clone)]
pub struct Api {
    client: Client,
    headers: HeaderMap,
}

impl Api {
    pub(super) fn new(url: &str, ca_pem: &str, token: &str) -> Self {
        let client = Client::new(url, ca_pem, Protocol::Http1, None);
        Self {
            client,
            headers: HeaderMap::new(),
        }
        .with_token(token)
    }

    /// A client of `kubectl proxy`, which brings the identity.
    pub(super) fn through_proxy(url: &str) -> Self {
        Self {
            client: Client::plain(url),
            headers: HeaderMap::new(),
        }
    }

    /// The same client with another bearer token.
    pub fn with_token(&self, token: &str) -> Self {
        self.with_header("authorization", &format!("Bearer {token}"))
    }

    /// The same client with a header such as `impersonate-user` on every request.
    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut api = self.clone();
        let name: HeaderName = name.parse().unwrap();
        api.headers.insert(name, value.parse().unwrap());
        api
    }

    /// Starts any request. [`Response::of`] finishes it.
    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.client
            .request(method, path)
            .headers(self.headers.clone())
    }

    /// Reads an object or a list.
    pub async fn get(&self, path: &str) -> Response {
        send(self.request(Method::GET, path)).await
    }

    /// Creates an object.
    pub async fn post(&self, path: &str, object: &Value) -> Response {
        send(self.request(Method::POST, path).json(object)).await
    }

    /// Replaces an object.
    pub async fn put(&self, path: &str, object: &Value) -> Response {
        send(self.request(Method::PUT, path).json(object)).await
    }

    /// Sends a JSON merge patch.
    pub async fn patch(&self, path: &str, patch: &Value) -> Response {
        self.patch_as("application/merge-patch+json", path, patch)
            .await
    }

    /// Sends a server-side apply. The path needs `?fieldManager=`.
    pub async fn apply(&self, path: &str, object: &Value) -> Response {
        self.patch_as("application/apply-patch+yaml", path, object)
            .await
    }

    /// Sends a patch of any content type.
    pub async fn patch_as(&self, content_type: &str, path: &str, patch: &Value) -> Response {
        let request = self
            .request(Method::PATCH, path)
            .header("content-type", content_type);
        send(request.body(patch.to_string())).await
    }

    /// Deletes an object or a collection.
    pub async fn delete(&self, path: &str) -> Response {
        send(self.request(Method::DELETE, path)).await
    }

    pub(super) async fn answers(&self, path: &str) -> bool {
        let response = Response::of(self.request(Method::GET, path)).await;
        response.is_ok_and(|response| response.status == 200)
    }
}

async fn send(request: reqwest::RequestBuilder) -> Response {
    Response::of(request).await.unwrap()
}
