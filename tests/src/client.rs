//! Calling the gateway as the API server does.

use std::time::Duration;

use base64::prelude::*;
use http::{HeaderMap, Version};
use serde_json::Value;

use crate::{Identity, LONGEST_WAIT, client_tls};

/// An HTTP version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// HTTP/1.1, which the API server speaks to a Service.
    Http1,
    /// HTTP/2.
    Http2,
}

impl Protocol {
    pub(crate) fn alpn(self) -> Vec<u8> {
        match self {
            Self::Http1 => b"http/1.1".into(),
            Self::Http2 => b"h2".into(),
        }
    }
}

/// A client of one server. Clones share their connections, and can move into tasks.
#[derive(Clone)]
pub struct Client {
    url: String,
    http: reqwest::Client,
}

impl Client {
    /// A client of the server at `url` that trusts only `ca_pem`.
    pub fn new(url: &str, ca_pem: &str, protocol: Protocol, identity: Option<&Identity>) -> Self {
        let mut tls = client_tls(ca_pem, identity);
        tls.alpn_protocols = vec![protocol.alpn()];
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .tls_info(true)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(LONGEST_WAIT);
        // The admin port closes an idle connection after `readTimeout`, which a request could race.
        let idle = url.starts_with("http:").then_some(Duration::from_secs(1));
        let builder = builder.pool_idle_timeout(idle.unwrap_or(LONGEST_WAIT));
        let builder = match protocol {
            Protocol::Http1 => builder.http1_only(),
            Protocol::Http2 => builder.http2_prior_knowledge(),
        };
        Self {
            url: url.to_owned(),
            http: builder.build().unwrap(),
        }
    }

    /// A client of a server without TLS.
    pub fn plain(url: &str) -> Self {
        Self::new(url, "", Protocol::Http1, None)
    }

    /// Starts any request. [`Response::of`] finishes it.
    pub fn request(&self, method: http::Method, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    /// GETs a path.
    pub async fn get(&self, path: &str) -> reqwest::Result<Response> {
        Response::of(self.request(http::Method::GET, path)).await
    }

    /// Posts any bytes as JSON.
    pub async fn post(
        &self,
        path: &str,
        body: impl Into<reqwest::Body>,
    ) -> reqwest::Result<Response> {
        let request = self.request(http::Method::POST, path);
        Response::of(
            request
                .header("content-type", "application/json")
                .body(body),
        )
        .await
    }

    /// Posts a review to a path such as `/validate?timeout=2s`, and checks the reply's envelope.
    pub async fn review(&self, path: &str, review: &Value) -> Verdict {
        let response = self.post(path, review.to_string()).await.unwrap();
        let verdict = response.verdict();
        let reply = response.json();
        assert_eq!(reply["kind"], "AdmissionReview");
        assert_eq!(reply["apiVersion"], review["apiVersion"]);
        assert_eq!(verdict.0["uid"], review["request"]["uid"]);
        verdict
    }
}

/// A whole HTTP response.
#[derive(Debug, Clone)]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// The HTTP version in use.
    pub version: Version,
    /// The headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: String,
}

impl Response {
    /// Sends a request and reads all of the response.
    pub async fn of(request: reqwest::RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        Ok(Self {
            status: response.status().as_u16(),
            version: response.version(),
            headers: response.headers().clone(),
            body: response.text().await?,
        })
    }

    /// The body as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// Asserts a 2xx status and returns the body as JSON.
    #[track_caller]
    pub fn success(&self) -> Value {
        assert!((200..300).contains(&self.status), "{self:#?}");
        self.json()
    }

    /// Asserts status 200 and returns the verdict in the body.
    #[track_caller]
    pub fn verdict(&self) -> Verdict {
        assert_eq!(self.status, 200, "{self:#?}");
        Verdict(self.json()["response"].take())
    }

    /// The texts of the API server's `Warning` headers.
    pub fn warnings(&self) -> Vec<String> {
        let text = |header: &http::HeaderValue| {
            let header = String::from_utf8_lossy(header.as_bytes());
            // Only quotes and backslashes are escaped, and JSON escapes those alike.
            serde_json::from_str(header.strip_prefix("299 - ").unwrap()).unwrap()
        };
        self.headers.get_all("warning").iter().map(text).collect()
    }
}

/// The `response` of an AdmissionReview.
#[derive(Debug, Clone, PartialEq)]
pub struct Verdict(pub Value);

impl Verdict {
    /// Whether the request may go on.
    #[track_caller]
    pub fn allowed(&self) -> bool {
        self.0["allowed"]
            .as_bool()
            .expect("no `allowed` in the reply")
    }

    /// The message of a denial, or nothing.
    pub fn message(&self) -> &str {
        self.0["status"]["message"].as_str().unwrap_or_default()
    }

    /// The code of a denial, or 0.
    pub fn code(&self) -> u64 {
        self.0["status"]["code"].as_u64().unwrap_or_default()
    }

    /// The warnings, in order.
    pub fn warnings(&self) -> Vec<&str> {
        let warnings = self.0["warnings"].as_array().into_iter().flatten();
        warnings.map(|warning| warning.as_str().unwrap()).collect()
    }

    /// One audit annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.0["auditAnnotations"][key].as_str()
    }

    /// The decoded JSON Patch, if there is one.
    pub fn patch(&self) -> Option<Value> {
        let patch = BASE64_STANDARD.decode(self.0["patch"].as_str()?).unwrap();
        Some(serde_json::from_slice(&patch).unwrap())
    }

    /// `object` with the patch applied.
    pub fn patched(&self, object: &Value) -> Value {
        let mut object = object.clone();
        if let Some(patch) = self.patch() {
            let patch: json_patch::Patch = serde_json::from_value(patch).unwrap();
            json_patch::patch(&mut object, &patch).unwrap();
        }
        object
    }
}
