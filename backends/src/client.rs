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

/// BLAKE3 hashes 4, 8 or 16 chunks of 1 KiB in about the time of two, but any left over in turn.
const WORTH_PADDING: Range<usize> = 2 << 10..16 << 10;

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
        // JSON holds no zero byte, so zeros can part and pad it without making two bodies one.
        let (before, after) = (&self.body[..self.uid.start], &self.body[self.uid.end..]);
        // The long part goes first: only there can several chunks be hashed at once.
        let parts = [after, &[0], before];
        if !WORTH_PADDING.contains(&self.body.len()) {
            let mut hasher = blake3::Hasher::new();
            for part in parts {
                hasher.update(part);
            }
            return hasher.finalize();
        }
        let mut padded = parts.concat();
        padded.resize(padded.len().next_power_of_two(), 0);
        blake3::hash(&padded)
    }

    /// The memory that it keeps alive.
    pub fn size(&self) -> usize {
        self.review.body().len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(before: &str, uid: &str, after: &str) -> blake3::Hash {
        let body = format!(
            r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{{
            "name":"{before}","uid":"{uid}","operation":"CREATE",
            "resource":{{"version":"v1","resource":"pods"}},"object":{{"text":"{after}"}}}}}}"#
        );
        let review = Arc::new(Review::parse(body.into()).unwrap());
        let (body, uid) = review.body_in(review.version);
        Payload { review, body, uid }.digest()
    }

    #[test]
    fn a_digest_follows_everything_but_the_uid_at_any_size() {
        for length in (1..20_000).step_by(97) {
            let text = "a".repeat(length);
            let original = digest("n", "one", &text);
            assert_eq!(original, digest("n", "two", &text));
            for other in [
                digest("m", "one", &text),
                digest("n", "one", &format!("{text}a")),
                digest("n", "one", &format!("{}b", &text[1..])),
                digest("na", "one", &text[1..]),
            ] {
                assert_ne!(original, other, "{length}");
            }
        }
    }
}
