//! What a policy answers.

use serde_json::Value;

/// The default allows the request as it is.
#[derive(Default)]
pub struct Verdict {
    /// Why the request is refused, if it is.
    pub denial: Option<String>,
    pub warnings: Vec<String>,
    /// A JSON Patch, which only a backend with `mutating: true` may return.
    pub patch: Option<Value>,
}
