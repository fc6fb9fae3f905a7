//! A backend's answer.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::Value;

/// A backend's answer, whatever protocol carried it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Verdict {
    /// Absent when the request is allowed.
    pub denial: Option<Denial>,
    /// For the client, as the backend wrote them.
    pub warnings: Vec<String>,
    /// For the audit log, under the backend's own keys.
    pub audit_annotations: BTreeMap<String, String>,
    /// A JSON Patch. Empty when there is none, and always from a validator.
    pub patch: Bytes,
}

/// Why a request is refused: the fields of a Kubernetes `Status` that reach the client.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Denial {
    /// As the backend gave it, or 0.
    pub code: i32,
    /// May be empty.
    pub message: String,
    /// May be empty.
    pub reason: String,
    /// A `StatusDetails`.
    pub details: Option<Value>,
    /// What a built-in backend made the message of.
    pub violations: Vec<Violation>,
}

/// A failed check of `podSecurity`, or a false validation of `cel`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation {
    /// The ID of a check.
    pub check: Option<&'static str>,
    /// What is wrong.
    pub text: String,
    /// What the text leaves out, although it can make the fault worse.
    pub extent: String,
}

impl Verdict {
    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        let text = |text: &String| size_of::<String>() + text.len();
        let denial = self.denial.as_ref().map_or(0, |denial| {
            // A tree of values takes several times its text.
            let details = denial.details.as_ref().map(|d| 8 * d.to_string().len());
            let parts: usize = denial
                .violations
                .iter()
                .map(|one| text(&one.text) + text(&one.extent))
                .sum();
            denial.message.len() + denial.reason.len() + details.unwrap_or(0) + parts
        });
        let annotations = self.audit_annotations.iter().flat_map(|(k, v)| [k, v]);
        let texts: usize = self.warnings.iter().chain(annotations).map(text).sum();
        size_of::<Self>() + denial + texts + self.patch.len()
    }
}

impl Denial {
    /// The words that the API server would show.
    pub fn explanation(&self) -> &str {
        [&self.message, &self.reason]
            .into_iter()
            .find(|text| !text.is_empty())
            .map_or("denied the request without explanation", String::as_str)
    }
}
