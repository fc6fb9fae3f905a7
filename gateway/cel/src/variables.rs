//! JSON documents as variables. Each becomes a CEL value when an expression first names it.

use std::sync::{Arc, OnceLock};

use admission_gateway_backends::Review;
use admission_gateway_backends::json::{JsonError, Outlined};
use cel::common::value::Val;
use serde_json::Value;

use super::lazy::{Fault, Lazy};
use super::{error::EvaluationError, shared::from_json};

/// JSON up to this size is parsed, and freed, in well under a millisecond.
const SMALL_BYTES: usize = 32 * 1024;

/// A document under its name.
pub struct Variable {
    /// What expressions call it.
    pub name: &'static str,
    source: Source,
    value: OnceLock<Result<Box<dyn Val>, JsonError>>,
}

enum Source {
    Parsed(Value),
    Request(Arc<Review>),
    Text(Outlined, Fault),
}

impl Variable {
    /// `request`, `object` and `oldObject`.
    pub fn of(review: &Arc<Review>) -> [Self; 3] {
        let [object, old_object] = review.outlined_objects();
        let request = Self {
            name: "request",
            source: Source::Request(review.clone()),
            value: OnceLock::new(),
        };
        [
            request,
            Self::unparsed("object", object),
            Self::unparsed("oldObject", old_object),
        ]
    }

    /// For a small document that is already parsed.
    pub fn parsed(name: &'static str, json: Value) -> Self {
        Self {
            name,
            source: Source::Parsed(json),
            value: OnceLock::new(),
        }
    }

    /// For JSON text of any size. Without a text the variable is `null`.
    pub fn unparsed(name: &'static str, json: Option<Outlined>) -> Self {
        Self {
            name,
            source: json.map_or(Source::Parsed(Value::Null), |text| {
                Source::Text(text, Fault::default())
            }),
            value: OnceLock::new(),
        }
    }

    /// Whether an async worker may parse it.
    pub fn is_small(&self) -> bool {
        !matches!(&self.source, Source::Text(text, _) if text.len() > SMALL_BYTES)
    }

    /// Why some part that was looked into could not be read.
    pub(super) fn fault(&self) -> Option<EvaluationError> {
        let Source::Text(_, fault) = &self.source else {
            return None;
        };
        Some(EvaluationError::Unreadable(self.name, fault.get()?.clone()))
    }

    pub(super) fn value(&self) -> Result<&(dyn Val + 'static), EvaluationError> {
        let value = self.value.get_or_init(|| match &self.source {
            Source::Parsed(tree) => Ok(from_json(tree)),
            Source::Request(review) => Ok(from_json(&review.for_conditions()?)),
            Source::Text(text, fault) => Lazy::document(text.clone(), fault),
        });
        (value.as_deref()).map_err(|error| EvaluationError::Unreadable(self.name, error.clone()))
    }
}

impl Drop for Variable {
    /// Freeing a large tree takes long enough to delay a worker's other requests.
    fn drop(&mut self) {
        if !self.is_small()
            && let Some(tree) = self.value.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn_blocking(move || drop(tree));
        }
    }
}
