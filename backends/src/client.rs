//! One backend that is reached over the network, whatever its protocol.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use admission_gateway_config::{Backend, BackendKind, Fault, ReviewVersion};
use aws_lc_rs::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::rand;
use bytes::Bytes;

use crate::grpc::Grpc;
use crate::http::{Http, reply};
use crate::{Attempt, AttemptError, CallState, Failure, Review, Verdict, image_policy};

/// Calls one backend. It keeps connections, but knows nothing of timeouts, retries or caching.
pub struct Client {
    protocol: Protocol,
    mutating: bool,
}

enum Protocol {
    Http(Http, ReviewVersion),
    Grpc(Grpc),
    ImagePolicy(Http),
}

/// What a backend is sent.
#[derive(Clone)]
pub struct Payload {
    review: Arc<Review>,
    body: Bytes,
    uid: Range<usize>,
}

/// Stands for a payload in a cache.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest([[u8; 16]; 3]);

impl Client {
    /// Reads the backend's certificate and token files. A fault's place is relative to the backend.
    pub fn new(backend: &Backend) -> Result<Self, Fault> {
        let within = |key: &'static str| {
            move |fault: Fault| Fault::new(format!("{key}.{}", fault.place), fault.message)
        };
        let protocol = match backend.kind() {
            Some(BackendKind::Http(connection)) => {
                let http = Http::new(backend, connection).map_err(within("http"))?;
                Protocol::Http(http, backend.review_version)
            }
            Some(BackendKind::Grpc(connection)) => {
                Protocol::Grpc(Grpc::new(backend, connection).map_err(within("grpc"))?)
            }
            Some(BackendKind::ImagePolicy(connection)) => Protocol::ImagePolicy(
                Http::new(backend, connection).map_err(within("imagePolicy"))?,
            ),
            Some(BackendKind::Cel(_) | BackendKind::PodSecurity(_) | BackendKind::Ownership(_))
            | None => {
                return Err(Fault::new("name", "the backend has no server"));
            }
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
            Protocol::Grpc(_) => return Ok(Some(review.into())),
            Protocol::ImagePolicy(_) => match image_policy::request(&review)? {
                Some(body) => (body, 0..0),
                None => return Ok(None),
            },
        };
        Ok(Some(Payload { review, body, uid }))
    }

    /// Makes one attempt at a call that may have several.
    pub async fn attempt(
        &self,
        payload: &Payload,
        attempt: &Attempt,
        call: &dyn CallState,
    ) -> Result<Verdict, AttemptError> {
        let Payload { review, body, .. } = payload;
        Ok(match &self.protocol {
            Protocol::Http(http, version) => {
                let reply = http.post(body, attempt, call).await?;
                reply::decode(&reply, &review.uid, *version, self.mutating)?
            }
            // Boxed so that calls of the other kinds don't carry its large state.
            Protocol::Grpc(grpc) => {
                Box::pin(grpc.review(review, self.mutating, attempt, call)).await?
            }
            Protocol::ImagePolicy(http) => {
                image_policy::verdict(&http.post(body, attempt, call).await?)?
            }
        })
    }

    /// How many addresses the backend is known to have.
    pub fn endpoints(&self) -> usize {
        match &self.protocol {
            Protocol::Http(http, _) | Protocol::ImagePolicy(http) => http.endpoints.count(),
            Protocol::Grpc(grpc) => grpc.endpoints.count(),
        }
    }
}

impl From<Arc<Review>> for Payload {
    fn from(review: Arc<Review>) -> Self {
        let (body, uid) = review.body_in(review.version);
        Self { review, body, uid }
    }
}

impl Payload {
    /// Equal only for payloads that differ in nothing but the uid, and that have the same `beside`:
    /// whatever else the verdict depends on.
    ///
    /// It is GMAC under a key of this process, which is many times faster than a hash. Nobody can
    /// bring about a collision without seeing digests, so none may ever be shown or stored.
    pub fn digest(&self, beside: &[u8]) -> Option<Digest> {
        static KEY: LazyLock<Option<LessSafeKey>> = LazyLock::new(|| {
            let secret: [u8; 16] = rand::generate(&rand::SystemRandom::new()).ok()?.expose();
            UnboundKey::new(&AES_128_GCM, &secret)
                .map(LessSafeKey::new)
                .ok()
        });
        let tag = |text: &[u8]| {
            let nonce = Nonce::assume_unique_for_key([0; 12]);
            let tag = (KEY.as_ref()?).seal_in_place_separate_tag(nonce, Aad::from(text), &mut []);
            tag.ok()?.as_ref().try_into().ok()
        };
        let (before, after) = (&self.body[..self.uid.start], &self.body[self.uid.end..]);
        let beside = if beside.is_empty() {
            [0; 16]
        } else {
            tag(beside)?
        };
        Some(Digest([tag(before)?, tag(after)?, beside]))
    }

    /// The review, as the backend's view left it.
    pub fn review(&self) -> &Arc<Review> {
        &self.review
    }

    /// The memory that it keeps alive.
    pub fn size(&self) -> usize {
        self.review.body().len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(before: &str, uid: &str, after: &str) -> [[u8; 16]; 3] {
        let body = format!(
            r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{{
            "name":"{before}","uid":"{uid}","operation":"CREATE",
            "resource":{{"version":"v1","resource":"pods"}},"object":{{"text":"{after}"}}}}}}"#
        );
        let review = Arc::new(Review::parse(body.into()).unwrap());
        let (body, uid) = review.body_in(review.version);
        Payload { review, body, uid }.digest(&[]).unwrap().0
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
