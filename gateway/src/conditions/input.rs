//! The variables of one request.

use std::sync::{Arc, OnceLock};

use admission_gateway_backends::json::{self, JsonError};
use bytes::Bytes;
use cel::common::value::Val;
use serde_json::Value;

use super::{check::Facts, error::Cause, shared::from_json};

/// JSON up to this size is parsed, and freed, in well under a millisecond.
const SMALL_BYTES: usize = 32 * 1024;

/// What conditions see. Clones share the work of parsing.
#[derive(Clone)]
pub(crate) struct Input(Arc<Variables>);

struct Variables {
    request_json: Value,
    request: OnceLock<Box<dyn Val>>,
    object: Document,
    old_object: Document,
}

struct Document {
    json: Bytes,
    parsed: OnceLock<Result<Box<dyn Val>, JsonError>>,
}

impl Input {
    /// The objects are raw JSON, and are parsed only if an expression names them.
    pub(crate) fn new(request: Value, object: Option<Bytes>, old_object: Option<Bytes>) -> Self {
        Self(Arc::new(Variables {
            request_json: request,
            request: OnceLock::new(),
            object: Document::new(object),
            old_object: Document::new(old_object),
        }))
    }

    /// Whether all that an expression reads is small enough for an async worker.
    pub(super) fn is_small_for(&self, facts: &Facts) -> bool {
        (!facts.reads_object || self.0.object.is_small())
            && (!facts.reads_old_object || self.0.old_object.is_small())
    }

    pub(super) fn variable(&self, name: &str) -> Option<Result<&(dyn Val + 'static), Cause>> {
        let variables = &*self.0;
        let request = || from_json(&variables.request_json);
        match name {
            "request" => Some(Ok(variables.request.get_or_init(request).as_ref())),
            "object" => Some(variables.object.value("object")),
            "oldObject" => Some(variables.old_object.value("oldObject")),
            _ => None,
        }
    }
}

impl Document {
    fn new(json: Option<Bytes>) -> Self {
        Self {
            json: json.unwrap_or(Bytes::from_static(b"null")),
            parsed: OnceLock::new(),
        }
    }

    fn is_small(&self) -> bool {
        self.json.len() <= SMALL_BYTES
    }

    fn value(&self, name: &'static str) -> Result<&(dyn Val + 'static), Cause> {
        let parse = || json::parse(&self.json).map(|tree| from_json(&tree));
        match self.parsed.get_or_init(parse) {
            Ok(value) => Ok(value.as_ref()),
            Err(error) => Err(Cause::Unreadable(name, error.clone())),
        }
    }
}

impl Drop for Document {
    /// Freeing a large tree takes long enough to delay a worker's other requests.
    fn drop(&mut self) {
        if !self.is_small()
            && let Some(tree) = self.parsed.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn_blocking(move || drop(tree));
        }
    }
}
