//! One HTTP/2 exchange under a gRPC call.
//!
//! tonic would read a reply without asking for memory, and its status does not tell whether a
//! request was sent.

use std::convert::Infallible;
use std::error::Error;
use std::future::ready;

use bytes::{Buf, Bytes};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use tonic::body::Body;
use tonic::transport::Channel;
use tower::ServiceExt;

use crate::failure::causes;
use crate::remote::ReplyBuffer;
use crate::{AttemptError, Failure, FailureClass};

/// A message starts with a flag and its length in four bytes.
const PREFIX_BYTES: usize = 5;

pub(super) async fn send(
    channel: Channel,
    request: Request<Body>,
    mut buffer: ReplyBuffer<'_>,
) -> Result<Response<Body>, AttemptError> {
    let response = channel.oneshot(request).await.map_err(|error| {
        let class = if causes(&error).any(proves_not_sent) {
            FailureClass::NotSent
        } else {
            FailureClass::Broken
        };
        class.with(Failure::connection(&error))
    })?;
    let (head, mut body) = response.into_parts();
    let mut trailers = None;
    while let Some(frame) = body.frame().await {
        let frame =
            frame.map_err(|error| FailureClass::Broken.with(Failure::connection(&error)))?;
        match frame.into_data() {
            Ok(chunk) => {
                let start = buffer.bytes.get(1..PREFIX_BYTES);
                let length = start.or(chunk.get(1..PREFIX_BYTES));
                let declared = length.map(|mut length| PREFIX_BYTES + length.get_u32() as usize);
                buffer.push(chunk, declared).await?;
            }
            Err(frame) => trailers = frame.into_trailers().ok(),
        }
    }
    let trailers = ready(trailers.map(Ok::<_, Infallible>));
    let body = Full::new(Bytes::from(buffer.bytes)).with_trailers(trailers);
    Ok(Response::from_parts(head, Body::new(body)))
}

/// A graceful GOAWAY and a refused stream both promise that no handler saw the request.
fn proves_not_sent(cause: &(dyn Error + 'static)) -> bool {
    let refused = |error: &h2::Error| match error.reason() {
        Some(h2::Reason::NO_ERROR) => error.is_go_away(),
        reason => reason == Some(h2::Reason::REFUSED_STREAM),
    };
    cause.is::<tonic::ConnectError>()
        || cause.downcast_ref().is_some_and(refused)
        || cause.downcast_ref().is_some_and(hyper::Error::is_canceled)
}
