//! The replies of both listeners.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use http_body_util::Full;

/// A reply whose body is at hand.
pub type Response = http::Response<Full<Bytes>>;

/// A reply of this type.
pub fn response(status: StatusCode, content_type: HeaderValue, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

/// A reply of one line.
pub fn plain_text(status: StatusCode, text: impl std::fmt::Display) -> Response {
    let content_type = HeaderValue::from_static("text/plain; charset=utf-8");
    response(status, content_type, format!("{text}\n"))
}
