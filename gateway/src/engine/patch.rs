//! JSON Patch as the API server applies it, which is more lenient than RFC 6902.

mod apply;
mod confine;
mod error;
mod excerpt;
mod pointer;

use admission_gateway_backends::json;
use serde_json::{Map, Value};

pub(crate) use confine::confine;
pub(crate) use error::PatchError;
pub(crate) use excerpt::{Places, Rest};

/// Past these, a patch gets the whole object: its places would be slow to search and large to keep.
const MAX_PLACES: usize = 64;
const MAX_PATH_BYTES: usize = 512;

/// One backend's patch. As in the API server, a malformed operation is found only when it is
/// applied, and the distinction matters: `failurePolicy` covers decoding alone.
pub(crate) struct Patch(Vec<Operation>);

struct Operation(Map<String, Value>);

impl Patch {
    /// Reads a list of operations. No bytes at all, and `null`, are an empty patch.
    pub(crate) fn decode(json: &[u8]) -> Result<Self, PatchError> {
        if json.is_empty() {
            return Ok(Self(Vec::new()));
        }
        let operations = match json::parse(json).map_err(PatchError::Unreadable)? {
            Value::Null => Vec::new(),
            Value::Array(operations) => operations,
            _ => return Err(PatchError::NotOperations),
        };
        let operations = operations.into_iter().map(|operation| match operation {
            Value::Object(fields) => Ok(Operation(fields)),
            Value::Null => Ok(Operation(Map::new())),
            _ => Err(PatchError::NotOperations),
        });
        operations.collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Every place that it may read or write.
    pub(crate) fn places(&self) -> Places {
        let paths = self
            .0
            .iter()
            .flat_map(|operation| [operation.text("path"), operation.text("from")]);
        let mut places = Places::NONE;
        for (number, path) in paths.flatten().enumerate() {
            if number == MAX_PLACES || path.len() > MAX_PATH_BYTES {
                return Places::Whole;
            }
            places.merge(Places::at(path));
        }
        places
    }

    /// Fails if it reads a place at which `shown` differs from `document`, or writes back what was shown there.
    /// A list's items
    /// can shift, but nothing is withheld in a list.
    pub(crate) fn keeps_to(
        &self,
        shown: &mut Value,
        document: &mut Value,
    ) -> Result<(), PatchError> {
        for (index, operation) in self.0.iter().enumerate() {
            let source = match operation.text("op") {
                Some("copy" | "move") => operation.text("from"),
                Some("test") => operation.text("path"),
                _ => None,
            };
            let Some(path) = source else { continue };
            let [ours, theirs] =
                [&mut *document, &mut *shown].map(|one| pointer::Slot::find(one, path).ok());
            let [ours, theirs] = [&ours, &theirs].map(|slot| slot.as_ref()?.get().ok());
            if ours != theirs || path.is_empty() && shown != document {
                return Err(PatchError::in_operation(
                    index,
                    operation,
                    error::Fault::Withheld,
                ));
            }
        }
        match self.apply(document) {
            Ok(after) if writes_blank(&after, shown, document) => Err(PatchError::Blanks),
            _ => Ok(()),
        }
    }

    /// The document after every operation, or the first that does not apply.
    pub(crate) fn apply(&self, document: &Value) -> Result<Value, PatchError> {
        if self.is_empty() {
            return Ok(document.clone());
        }
        if document.is_null() {
            return Err(PatchError::NoObject);
        }
        let mut draft = apply::Draft::new(document.clone());
        for (index, operation) in self.0.iter().enumerate() {
            draft
                .apply(operation)
                .map_err(|fault| PatchError::in_operation(index, operation, fault))?;
        }
        Some(draft.finish())
            .filter(Value::is_object)
            .ok_or(PatchError::NotAnObject)
    }
}

impl Operation {
    fn text(&self, field: &str) -> Option<&str> {
        self.0.get(field)?.as_str()
    }

    /// To `add` and `replace`, an absent `value` is null.
    fn value(&self) -> &Value {
        self.0.get("value").unwrap_or(&Value::Null)
    }
}

fn writes_blank(after: &Value, shown: &Value, before: &Value) -> bool {
    match shown {
        _ if shown == before => false,
        Value::Object(members) => {
            (members.iter()).any(|(key, shown)| writes_blank(&after[key], shown, &before[key]))
        }
        blank => after == blank,
    }
}

/// A patch of plain `add`, `remove` and `replace` from one object to another, if they differ.
pub(crate) fn diff(before: &Value, after: &Value) -> Option<Vec<u8>> {
    let patch = json_patch::diff(before, after);
    (!patch.is_empty()).then(|| patch.to_string().into_bytes())
}

#[cfg(test)]
mod tests;
