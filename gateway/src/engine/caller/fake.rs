//! A backend without a network, for tests on a paused clock.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::{
    Attempt, AttemptError, CallState, Cause, Client, Denial, Failure, FailureClass, Payload,
    Review, Verdict,
};
use admission_gateway_config::Backend;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::json;

use super::{Caller, Remote, Transport};
use crate::engine::memory::Memory;

/// What a backend does with one attempt, each after so many milliseconds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Behaviour {
    Allow(u64),
    Deny(u64),
    /// Allows, and adds a field that is named after the backend.
    Patch(u64),
    /// Allows with a reply of 1 MiB.
    AllowAtLength(u64),
    /// Answers at once, with more than `maxReplyBytes`.
    Overflow,
    Fail(FailureClass, u64),
    Hang,
}

/// Takes the object's name and the number of earlier attempts.
type Script = dyn Fn(&str, usize) -> Behaviour + Send + Sync;

/// The name in each attempt so far.
pub(crate) type Attempts = Arc<Mutex<Vec<String>>>;

struct Fake {
    name: String,
    client: Client,
    endpoints: usize,
    script: Box<Script>,
    names: Mutex<HashMap<Option<admission_gateway_backends::Digest>, String>>,
    attempts: Attempts,
}

pub(crate) fn caller(
    settings: &Backend,
    memory: &Arc<Memory>,
    endpoints: usize,
    script: impl Fn(&str, usize) -> Behaviour + Send + Sync + 'static,
) -> (Arc<Caller>, Attempts) {
    let attempts = Attempts::default();
    let fake = Fake {
        name: settings.name.clone(),
        client: Client::new(settings).unwrap(),
        endpoints,
        script: Box::new(script),
        names: Mutex::default(),
        attempts: attempts.clone(),
    };
    let settings = Arc::new(settings.clone());
    let caller = Caller::of_kind(Remote::over(Box::new(fake), &settings), settings, memory);
    (Arc::new(caller), attempts)
}

/// The creation of a Pod with this name, padded by so many bytes.
pub(crate) fn review(name: &str, padding: usize) -> Arc<Review> {
    let request = json!({
        "uid": "1",
        "name": name,
        "operation": "CREATE",
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "object": {"metadata": {"name": name}, "padding": "x".repeat(padding)},
    });
    let body =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    Arc::new(Review::parse(body.to_string().into()).unwrap())
}

impl Transport for Fake {
    fn prepare(&self, review: Arc<Review>) -> Result<Option<Payload>, Failure> {
        let name = review.name.clone();
        let payload = self.client.prepare(review)?.unwrap();
        self.names.lock().insert(payload.digest(&[]), name);
        Ok(Some(payload))
    }

    fn attempt<'a>(
        &'a self,
        payload: &'a Payload,
        _: Attempt,
        call: &'a dyn CallState,
    ) -> BoxFuture<'a, Result<Verdict, AttemptError>> {
        let name = self.names.lock()[&payload.digest(&[])].clone();
        let behaviour = (self.script)(&name, call.tried().lock().len());
        call.tried().lock().push(([127, 0, 0, 1], 0).into());
        self.attempts.lock().push(name);
        Box::pin(async move {
            use Behaviour::*;
            if behaviour == Overflow {
                return Err(Cause::Overload.because("its reply is too large").into());
            }
            let (Allow(delay) | Deny(delay) | Patch(delay) | AllowAtLength(delay) | Fail(_, delay)) =
                behaviour
            else {
                return std::future::pending().await;
            };
            tokio::time::sleep(Duration::from_millis(delay)).await;
            let mut verdict = Verdict::default();
            match behaviour {
                Deny(_) => verdict.denial = Some(Denial::default()),
                Patch(_) => {
                    let add = json!([{"op": "add", "path": format!("/{}", self.name), "value": 1}]);
                    verdict.patch = add.to_string().into();
                }
                AllowAtLength(_) => call.reserve_reply(1 << 20).await?,
                Fail(class, _) => return Err(class.with(Cause::Connection.because("it failed"))),
                Allow(_) | Overflow | Hang => {}
            }
            Ok(verdict)
        })
    }

    fn endpoints(&self) -> usize {
        self.endpoints
    }
}
