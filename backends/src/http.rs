//! Posts JSON to a backend the way the API server does.

mod link;
pub(crate) mod reply;

use std::sync::Arc;

use admission_gateway_config::{Backend, Connection, Fault};
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, HOST, LOCATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::Full;
use tokio::time::Instant;
use url::{Position, Url};

use self::link::Link;
use crate::remote::{Endpoints, Headers, ReplyBuffer};
use crate::{Attempt, AttemptError, CallState, Cause, Failure, FailureClass};

const MAX_REDIRECTS: usize = 10;

pub(crate) struct Http {
    pub(crate) endpoints: Arc<Endpoints<Link>>,
    headers: Headers,
    max_reply_bytes: usize,
}

impl Http {
    pub(crate) fn new(backend: &Backend, connection: &Connection) -> Result<Self, Fault> {
        Ok(Self {
            // Through a Service the API server speaks HTTP/1.1 too, so every webhook does.
            endpoints: Endpoints::new(backend, connection, &["http/1.1"], Link::new)?,
            headers: Headers::new(connection)?,
            max_reply_bytes: backend.max_reply_bytes.0,
        })
    }

    /// The body of a reply that the API server would go on to decode.
    pub(crate) async fn post(
        &self,
        body: &Bytes,
        attempt: &Attempt,
        call: &dyn CallState,
    ) -> Result<Vec<u8>, AttemptError> {
        let endpoint = self.endpoints.pick(call).await?;
        let outcome = self
            .post_to(endpoint.link(), body, attempt, call, endpoint.started)
            .await;
        endpoint.finish(&outcome);
        outcome
    }

    async fn post_to(
        &self,
        link: &Link,
        body: &Bytes,
        attempt: &Attempt,
        call: &dyn CallState,
        now: Instant,
    ) -> Result<Vec<u8>, AttemptError> {
        let mut target = link.target(attempt.deadline.saturating_duration_since(now));
        for _ in 0..MAX_REDIRECTS {
            let mut request = Request::new(Full::new(body.clone()));
            *request.method_mut() = Method::POST;
            *request.uri_mut() = target.clone();
            *request.headers_mut() = self.request_headers(link, attempt).await;
            let buffer = ReplyBuffer::new(self.max_reply_bytes, call);
            let response = link.send(request, buffer, now).await?;
            match response.status() {
                StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => {
                    target = redirected(link.url(), &target, response.headers())?;
                }
                _ => return accepted(response),
            }
        }
        Err(Cause::Status.because("too many redirects").into())
    }

    async fn request_headers(&self, link: &Link, attempt: &Attempt) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(6);
        headers.insert(HOST, link.host.clone());
        headers.insert(
            CONTENT_TYPE,
            const { HeaderValue::from_static("application/json") },
        );
        headers.insert(
            ACCEPT,
            const { HeaderValue::from_static("application/json, */*") },
        );
        headers.insert(
            USER_AGENT,
            const { HeaderValue::from_static("admission-gateway") },
        );
        for (name, value) in &attempt.headers {
            headers.insert(name, value.clone());
        }
        self.headers.add_to(&mut headers).await;
        headers
    }
}

/// Unlike the API server, this never carries an object and credentials to another origin.
fn redirected(url: &Url, target: &Uri, headers: &HeaderMap) -> Result<Uri, Failure> {
    let location = headers.get(LOCATION).and_then(|value| value.to_str().ok());
    location
        .and_then(|location| url.join(target.path()).ok()?.join(location).ok())
        .filter(|next| next.origin() == url.origin())
        .and_then(|next| {
            next[Position::BeforePath..Position::AfterQuery]
                .parse()
                .ok()
        })
        .ok_or_else(|| Cause::Status.because("a redirect to another origin is not followed"))
}

fn accepted(response: Response<Vec<u8>>) -> Result<Vec<u8>, AttemptError> {
    let status = response.status();
    let class = match status.as_u16() {
        200..=206
            if response
                .headers()
                .get(CONTENT_TYPE)
                .is_none_or(is_media_type) =>
        {
            return Ok(response.into_body());
        }
        200..=206 => return Err(Failure::bad_reply("malformed Content-Type").into()),
        429 | 502..=504 => FailureClass::Unavailable,
        _ => FailureClass::BadAnswer,
    };
    Err(class.with(Cause::Status.because(format_args!("it answered HTTP {status}"))))
}

/// Go's parser, unlike the `mime` crate's, also takes a bare word and spaces before `;`.
fn is_media_type(value: &HeaderValue) -> bool {
    if value == "application/json" || value.is_empty() {
        return true;
    }
    let text = value.to_str().unwrap_or_default().replace(" ;", ";");
    [text.clone(), format!("x/{text}")].iter().any(|text| {
        text.parse::<mime::Mime>()
            .is_ok_and(|parsed| parsed.subtype() != "")
    })
}
