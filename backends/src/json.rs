//! Looking inside objects, to a bounded depth.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

/// The deepest nesting that the gateway follows. Twice this overflows a worker's stack.
pub const MAX_DEPTH: usize = 1000;

/// Why a document could not be read. It never quotes the document, which may be a Secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    /// Past [`MAX_DEPTH`].
    #[error("it is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    /// Not JSON, or not the expected shape.
    #[error("{0}")]
    Invalid(String),
}

impl From<serde_json::Error> for JsonError {
    fn from(error: serde_json::Error) -> Self {
        let text = error.to_string();
        // serde words these as `invalid type: string "the value", expected a map`.
        let quoting = ["invalid type: ", "invalid value: ", "unknown variant "];
        let quotes_value = quoting.iter().any(|start| text.starts_with(start));
        Self::Invalid(match text.rsplit_once(", expected ") {
            Some((_, expected)) if quotes_value => format!("expected {expected}"),
            _ => text,
        })
    }
}

/// Parses a whole document into a tree.
pub fn parse(json: &[u8]) -> Result<Value, JsonError> {
    if too_deep(json) {
        return Err(JsonError::TooDeep);
    }
    let mut deserializer = serde_json::Deserializer::from_slice(json);
    deserializer.disable_recursion_limit();
    let value = Value::deserialize(&mut deserializer)?;
    deserializer.end()?;
    Ok(value)
}

/// Hands each member of an object to `visit`, in order and repeats included, without building a tree.
pub(crate) fn members<'a>(
    json: &'a str,
    visit: impl FnMut(&str, &'a RawValue) -> Result<(), JsonError>,
) -> Result<(), JsonError> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    deserializer.deserialize_map(Members(visit))?;
    Ok(deserializer.end()?)
}

/// A visitor that hands each member of an object to a function.
pub(crate) struct Members<F>(pub(crate) F);

impl<'a, F: FnMut(&str, &'a RawValue) -> Result<(), JsonError>> Visitor<'a> for Members<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some(Key(key)) = map.next_key()? {
            (self.0)(&key, map.next_value()?)
                .map_err(|error| de::Error::custom(format_args!("{key}: {error}")))?;
        }
        Ok(())
    }
}

/// An object's key, borrowed unless it holds an escape.
#[derive(Debug, serde::Deserialize)]
pub struct Key<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Reads a member's value.
pub(crate) fn typed<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Result<T, JsonError> {
    Ok(serde_json::from_str(raw.get())?)
}

/// Reads a member's value into `slot`. As in Go, `null` leaves the slot as it is.
pub(crate) fn assign<'a, T: Deserialize<'a>>(
    slot: &mut T,
    raw: &'a RawValue,
) -> Result<(), JsonError> {
    if let Some(value) = typed(raw)? {
        *slot = value;
    }
    Ok(())
}

/// Whether brackets outside strings nest past [`MAX_DEPTH`].
pub fn too_deep(json: &[u8]) -> bool {
    let mut depth = 0_usize;
    let mut rest = json;
    while let Some((byte, after)) = rest.split_first() {
        rest = after;
        match byte {
            b'"' => rest = after_string(rest),
            b'{' | b'[' if depth == MAX_DEPTH => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nested(levels: usize) -> Vec<u8> {
        ["[".repeat(levels), "]".repeat(levels)].concat().into()
    }

    #[test]
    fn nesting_is_followed_to_the_limit_and_no_further() {
        assert!(parse(&nested(MAX_DEPTH)).is_ok());
        assert_eq!(parse(&nested(MAX_DEPTH + 1)), Err(JsonError::TooDeep));
    }

    #[test]
    fn brackets_in_strings_are_not_nesting() {
        let document = format!(r#"["\"{}"]"#, "[".repeat(2 * MAX_DEPTH));
        assert!(parse(document.as_bytes()).is_ok());
    }

    #[test]
    fn errors_do_not_quote_the_document() {
        let error = serde_json::from_str::<bool>(r#""hunter2, expected x""#).unwrap_err();
        assert_eq!(
            JsonError::from(error).to_string(),
            "expected a boolean at line 1 column 21"
        );
    }
}
