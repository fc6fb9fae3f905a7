//! Reads a review's body within the limits on size, memory and time.

use admission_gateway_config::{Action, Limits};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::time::timeout;

use crate::engine::memory::{Memory, MemoryPermit, REVIEW_OVERHEAD};

/// Why a request gets no verdict. The API server then applies the entry's own `failurePolicy`.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("not found; reviews go to POST /validate and POST /mutate")]
    Path,
    #[error("reviews are sent with POST")]
    Method,
    #[error("the review is larger than server.limits.maxReviewBytes ({0} bytes)")]
    TooLarge(usize),
    #[error("overloaded: server.limits.maxBytesInFlight is used up")]
    Overloaded,
    #[error("the body did not arrive within server.limits.readTimeout")]
    Slow,
    #[error("the body could not be read: {0}")]
    Broken(hyper::Error),
    #[error(transparent)]
    Malformed(#[from] admission_gateway_backends::ReviewError),
}

impl Refusal {
    /// The status of the reply, and the name in metrics.
    pub(super) fn class(&self) -> (StatusCode, &'static str) {
        match self {
            Self::Path => (StatusCode::NOT_FOUND, "path"),
            Self::Method => (StatusCode::METHOD_NOT_ALLOWED, "method"),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Self::Overloaded => (StatusCode::SERVICE_UNAVAILABLE, "overload"),
            Self::Slow => (StatusCode::REQUEST_TIMEOUT, "slow"),
            Self::Broken(_) | Self::Malformed(_) => (StatusCode::BAD_REQUEST, "malformed"),
        }
    }
}

pub(super) async fn read(
    mut body: Incoming,
    limits: &Limits,
    memory: &Memory,
) -> Result<(Bytes, MemoryPermit), Refusal> {
    let read_timeout = limits.read_timeout.0;
    let read = timeout(
        read_timeout,
        collect(&mut body, limits.max_review_bytes.0, memory),
    )
    .await;
    let read = read.unwrap_or(Err(Refusal::Slow));
    if matches!(read, Err(Refusal::TooLarge(_) | Refusal::Overloaded)) {
        // Closing on unread data resets the connection, and the caller never learns the cause.
        let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
        tokio::spawn(timeout(read_timeout, discard));
    }
    read
}

async fn collect(
    body: &mut Incoming,
    limit: usize,
    memory: &Memory,
) -> Result<(Bytes, MemoryPermit), Refusal> {
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if declared > limit {
        return Err(Refusal::TooLarge(limit));
    }
    let permit = memory.admit(Action::Deny, declared).await;
    let mut permit = permit.ok_or(Refusal::Overloaded)?;
    let mut whole = Vec::with_capacity(declared);
    while let Some(frame) = body.frame().await {
        let Ok(chunk) = frame.map_err(Refusal::Broken)?.into_data() else {
            continue;
        };
        let length = whole.len() + chunk.len();
        if length > limit {
            return Err(Refusal::TooLarge(limit));
        }
        if !permit.grow_to(length + REVIEW_OVERHEAD) {
            return Err(Refusal::Overloaded);
        }
        whole.extend_from_slice(&chunk);
    }
    Ok((whole.into(), permit))
}
