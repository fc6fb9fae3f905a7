//! One backend, whatever its kind.

use std::ops::Range;
use std::sync::Arc;

use admission_gateway_config::{Backend, Fault, Ownership, ReviewVersion};
use bytes::Bytes;
use http::HeaderMap;
use tokio::time::Instant;

use crate::grpc::Grpc;
use crate::http::{Http, reply};
use crate::{Failure, Review, Verdict, image_policy, ownership};

/// Calls one backend. It keeps connections, but knows nothing of timeouts, retries or caching.
pub struct Client {
    protocol: Protocol,
    mutating: bool,
}

enum Protocol {
    Http(Http, ReviewVersion),
    Grpc(Grpc),
    ImagePolicy(Http),
    Ownership(Ownership),
}

/// What a backend is sent.
#[derive(Clone)]
pub struct Payload {
    review: Arc<Review>,
    body: Bytes,
    uid: Range<usize>,
}

/// What travels beside a payload.
#[derive(Debug, Clone)]
pub struct Attempt {
    /// When the answer stops being of use. The backend is told; the caller enforces it.
    pub deadline: Instant,
    /// The trace context.
    pub headers: HeaderMap,
}

impl Client {
    /// Reads the backend's certificate and token files. A fault's place is relative to the backend.
    pub fn new(backend: &Backend) -> Result<Self, Fault> {
        let within = |key: &'static str| {
            move |fault: Fault| Fault::new(format!("{key}.{}", fault.place), fault.message)
        };
        let protocol = if let Some(connection) = &backend.http {
            let http = Http::new(backend, connection).map_err(within("http"))?;
            Protocol::Http(http, backend.review_version)
        } else if let Some(connection) = &backend.grpc {
            Protocol::Grpc(Grpc::new(backend, connection).map_err(within("grpc"))?)
        } else if let Some(connection) = &backend.image_policy {
            Protocol::ImagePolicy(Http::new(backend, connection).map_err(within("imagePolicy"))?)
        } else {
            Protocol::Ownership(backend.ownership.clone().unwrap_or_default())
        };
        Ok(Self {
            protocol,
            mutating: backend.mutating,
        })
    }

    /// Puts the review into the backend's protocol. `None` if that protocol has nothing to ask.
    pub fn prepare(&self, review: Arc<Review>) -> Result<Option<Payload>, Failure> {
        let (body, uid) = match &self.protocol {
            Protocol::Http(_, version) => review.body_in(*version),
            Protocol::Grpc(_) | Protocol::Ownership(_) => review.body_in(review.version),
            Protocol::ImagePolicy(_) => match image_policy::request(&review)? {
                Some(body) => (body, 0..0),
                None => return Ok(None),
            },
        };
        Ok(Some(Payload { review, body, uid }))
    }

    /// Makes one call.
    pub async fn send(&self, payload: &Payload, attempt: &Attempt) -> Result<Verdict, Failure> {
        let Payload { review, body, .. } = payload;
        match &self.protocol {
            Protocol::Http(http, version) => {
                let reply = http.post(body, attempt).await?;
                reply::decode(&reply, &review.uid, *version, self.mutating)
            }
            // Boxed so that calls of the other kinds don't carry its large state.
            Protocol::Grpc(grpc) => Box::pin(grpc.review(review, self.mutating, attempt)).await,
            Protocol::ImagePolicy(http) => image_policy::verdict(&http.post(body, attempt).await?),
            Protocol::Ownership(settings) => ownership::review(settings, review),
        }
    }
}

impl Payload {
    /// Equal only for payloads that differ in nothing but the uid.
    pub fn digest(&self) -> blake3::Hash {
        // The long part goes first: only there can several chunks be hashed at once.
        blake3::Hasher::new()
            .update(&self.body[self.uid.end..])
            .update(&self.body[..self.uid.start])
            .update(&self.uid.start.to_le_bytes())
            .finalize()
    }

    /// The memory that it keeps alive.
    pub fn size(&self) -> usize {
        self.review.body().len()
    }
}
