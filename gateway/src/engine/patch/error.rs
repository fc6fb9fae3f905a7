//! Why a patch was refused.

use admission_gateway_backends::json::{JsonError, MAX_DEPTH};

use super::Operation;
use crate::text::shortened;

const MAX_QUOTED_CHARS: usize = 400;

/// Names places and never values, which may belong to a Secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum PatchError {
    #[error("the patch cannot be read: {0}")]
    Unreadable(JsonError),
    #[error("the patch is not a list of operations")]
    NotOperations,
    #[error("the request has no object to patch")]
    NoObject,
    #[error("the patched document is not an object")]
    NotAnObject,
    #[error("patch operation {index} ({op} {path:?}) does not apply: {fault}")]
    Operation {
        index: usize,
        op: String,
        path: String,
        fault: Fault,
    },
    #[error("it would replace a withheld value with the blank that the backend was shown")]
    Blanks,
    #[error("the patch changes {0:?}, which is outside the allowed paths")]
    NotAllowed(String),
}

/// What is wrong with one operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("`op` must be add, remove, replace, move, copy or test")]
    UnknownOp,
    #[error("`{0}` is missing or is not a string")]
    MissingField(&'static str),
    #[error("`test` needs a `value`")]
    MissingValue,
    #[error("the path has no parent object or list")]
    MissingParent,
    #[error("there is no such key")]
    MissingKey,
    #[error("the list has no such index")]
    BadIndex,
    #[error("there is nothing at `from`")]
    MissingSource,
    #[error("the value there is different")]
    TestFailed,
    #[error("it reads what the backend's view withholds")]
    Withheld,
    #[error("the whole document cannot become a single value")]
    ScalarDocument,
    #[error("copies add more than 3 MiB")]
    CopiedTooMuch,
    #[error("the result would be nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("the patch moves too much data around")]
    TooMuchWork,
}

impl PatchError {
    pub(super) fn in_operation(index: usize, operation: &Operation, fault: Fault) -> Self {
        let op = shortened(operation.text("op").unwrap_or("unnamed"), MAX_QUOTED_CHARS);
        Self::Operation {
            index,
            op: op.escape_debug().to_string(),
            path: shortened(operation.text("path").unwrap_or_default(), MAX_QUOTED_CHARS),
            fault,
        }
    }

    pub(super) fn not_allowed(path: &str) -> Self {
        Self::NotAllowed(shortened(path, MAX_QUOTED_CHARS))
    }
}
