//! Looking inside objects, to a bounded depth.

mod cursor;
mod outlined;

use serde::Deserialize;
use serde_json::Value;

pub use self::cursor::Cursor;
pub(crate) use self::outlined::Outline;
pub use self::outlined::Outlined;

/// The deepest nesting that the gateway follows. Twice this overflows a worker's stack.
pub const MAX_DEPTH: usize = 1000;
/// The most memory that one parsed document may take. Tiny objects take 90 times their text.
pub const MAX_TREE_BYTES: usize = 128 << 20;
/// A B-tree node, and a value with its allocations and its share of spare capacity.
const OBJECT_BYTES: usize = 640;
const VALUE_BYTES: usize = 64;
/// Up to this size, brackets in strings are weighed like any others, which errs on the safe side.
const ROUGHLY_WEIGHED_BYTES: usize = 16 << 10;

/// Why a document could not be read. It never quotes the document, which may be a Secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    /// Past [`MAX_DEPTH`].
    #[error("it is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    /// Past [`MAX_TREE_BYTES`].
    #[error("it has too many values to look inside")]
    TooMany,
    /// Not JSON, or not the expected shape.
    #[error("{0}")]
    Invalid(String),
}

impl JsonError {
    /// Says under which key the fault lies.
    fn within(self, key: &str) -> Self {
        Self::Invalid(format!("{key:.100}: {self}"))
    }
}

impl From<serde_json::Error> for JsonError {
    fn from(error: serde_json::Error) -> Self {
        let text = error.to_string();
        if !error.is_data() {
            return Self::Invalid(text);
        }
        // An error about data may quote the value, so only what was expected is kept of it.
        let (line, column) = (error.line(), error.column());
        Self::Invalid(match text.rsplit_once(", expected ") {
            Some((_, expected)) => format!("expected {expected}"),
            None => format!("a field is missing or repeated at line {line} column {column}"),
        })
    }
}

/// Parses a whole document into a tree.
pub fn parse(json: &[u8]) -> Result<Value, JsonError> {
    check_limits(json)?;
    let mut deserializer = serde_json::Deserializer::from_slice(json);
    deserializer.disable_recursion_limit();
    let value = Value::deserialize(&mut deserializer)?;
    deserializer.end()?;
    Ok(value)
}

/// Fails for a document that is too deep or too large to become a tree.
pub fn check_limits(json: &[u8]) -> Result<(), JsonError> {
    if too_deep(json) {
        return Err(JsonError::TooDeep);
    }
    if json.len() > MAX_TREE_BYTES / OBJECT_BYTES && weigh(json) > MAX_TREE_BYTES {
        return Err(JsonError::TooMany);
    }
    Ok(())
}

/// Whether brackets outside strings nest past [`MAX_DEPTH`].
pub fn too_deep(json: &[u8]) -> bool {
    if json.len() <= MAX_DEPTH || count(b'{', json) + count(b'[', json) <= MAX_DEPTH {
        return false;
    }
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

/// About how much memory the document takes once parsed, if it is not refused.
pub fn tree_bytes(json: &[u8]) -> usize {
    weigh(json).min(MAX_TREE_BYTES)
}

fn weigh(json: &[u8]) -> usize {
    let weighed = |objects: usize, lists: usize, commas: usize| {
        json.len() + objects * OBJECT_BYTES + (2 * lists + commas) * VALUE_BYTES
    };
    if json.len() <= ROUGHLY_WEIGHED_BYTES {
        return weighed(count(b'{', json), count(b'[', json), count(b',', json));
    }
    let (mut objects, mut lists, mut commas, mut rest) = (0, 0, 0, json);
    while let Some((byte, after)) = rest.split_first() {
        rest = after;
        match byte {
            b'"' => rest = after_string(rest),
            b'{' => objects += 1,
            b'[' => lists += 1,
            b',' => commas += 1,
            _ => {}
        }
    }
    weighed(objects, lists, commas)
}

/// It counts inside strings too, and is many times faster for that.
fn count(byte: u8, json: &[u8]) -> usize {
    memchr::memchr_iter(byte, json).count()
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
    fn a_document_of_countless_tiny_objects_is_refused_but_not_the_same_text_in_a_string() {
        let objects = format!("[{}0]", r#"{"":0},"#.repeat(400_000));
        assert_eq!(parse(objects.as_bytes()), Err(JsonError::TooMany));
        assert!(parse(Value::from(objects).to_string().as_bytes()).is_ok());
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
