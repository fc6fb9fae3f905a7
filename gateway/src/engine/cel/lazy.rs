//! Lists and maps that stay JSON text until an expression looks inside them, one level at a time.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use admission_gateway_backends::json::{self, Cursor, JsonError};
use bytes::Bytes;
use cel::common::types::{CelList, CelMap, CelMapKey, CelNull};
use cel::common::value::Val;

use super::meter::{about_to_allocate, checkpoint};
use super::shared::{Shared, from_json, from_text};

/// Each level passes over all the text below it. So a value this deep is read in full, at once.
const LAZY_LEVELS: usize = 8;

/// The first fault that reading some part of a document met. The evaluator can't be told of it.
pub(super) type Fault = Arc<OnceLock<JsonError>>;

pub(super) struct Lazy {
    text: Bytes,
    level: usize,
    fault: Fault,
    value: OnceLock<Box<dyn Val>>,
}

impl Lazy {
    /// Whoever evaluates with the value must then look at `fault`, and discard the result if it is set.
    pub(super) fn document(text: Bytes, fault: &Fault) -> Result<Box<dyn Val>, JsonError> {
        json::check_limits(&text)?;
        let mut cursor = Cursor::new(as_str(&text)?);
        let value = match cursor.peek() {
            Some(b'{' | b'[') => Box::new(Shared::Read(open(&text, 0, fault)?.into())),
            _ => from_json(&json::parse(&text)?),
        };
        Ok(value)
    }

    pub(super) fn value(&self) -> &(dyn Val + 'static) {
        let read = || {
            open(&self.text, self.level, &self.fault).unwrap_or_else(|error| {
                self.fault.set(error).ok();
                Box::new(CelNull)
            })
        };
        &**self.value.get_or_init(read)
    }
}

/// The text may be a Secret's.
impl std::fmt::Debug for Lazy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Lazy").finish_non_exhaustive()
    }
}

/// Reads the list or the map in `text`, and leaves those inside it unread.
fn open(text: &Bytes, level: usize, fault: &Fault) -> Result<Box<dyn Val>, JsonError> {
    let child = |cursor: &mut Cursor<'_>| -> Result<Box<dyn Val>, JsonError> {
        checkpoint();
        Ok(match cursor.peek() {
            Some(b'"') => from_text(cursor.string()?.into_owned()),
            Some(b'{' | b'[') if level < LAZY_LEVELS => Box::new(Shared::Lazy(Arc::new(Lazy {
                text: text.slice_ref(cursor.skip()?.as_bytes()),
                level: level + 1,
                fault: fault.clone(),
                value: OnceLock::new(),
            }))),
            _ => {
                let text = cursor.skip()?.as_bytes();
                about_to_allocate(json::tree_bytes(text));
                from_json(&json::parse(text)?)
            }
        })
    };
    let mut cursor = Cursor::new(as_str(text)?);
    let value: Box<dyn Val> = if cursor.peek() == Some(b'[') {
        let mut list = Vec::new();
        cursor.array(|item| child(item).map(|item| list.push(item)))?;
        Box::new(CelList::from(list))
    } else {
        // Growing the map would hash every key again.
        let mut members = Vec::new();
        cursor.object(|key, value| {
            child(value).map(|value| members.push((CelMapKey::from(key.to_owned()), value)))
        })?;
        Box::new(CelMap::from(HashMap::from_iter(members)))
    };
    cursor.end().map(|()| value)
}

fn as_str(text: &[u8]) -> Result<&str, JsonError> {
    str::from_utf8(text).map_err(|error| JsonError::Invalid(error.to_string()))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::super::{Declaration, EvaluationError, Expression, Shape, Variable, to_bool};

    fn random_json(random: &mut Rng, depth: u8) -> String {
        let scalars = [
            "null",
            "true",
            "-0",
            "7",
            "1e2",
            "9223372036854775808",
            r#""\u00e9\"""#,
        ];
        let (kind, count) = (random.u8(..if depth == 0 { 1 } else { 5 }), random.u8(..4));
        let mut joined = |with_keys: bool| {
            let entries = (0..count).map(|_| {
                let key = random.choice([r#""a":"#, r#""\u0061" : "#, r#""":"#, r#""b":"#]);
                key.filter(|_| with_keys).unwrap_or(" ").to_owned()
                    + &random_json(random, depth - 1)
            });
            Vec::from_iter(entries).join(",")
        };
        match kind {
            0 => random.choice(scalars).unwrap().to_owned(),
            1 | 2 => format!("[{}]", joined(false)),
            _ => format!("{{{}}}", joined(true)),
        }
    }

    #[test]
    fn a_document_read_piece_by_piece_equals_its_tree() {
        let random = &mut Rng::with_seed(18);
        for _ in 0..500 {
            crate::fuzzing::variable(random_json(random, 12).as_bytes());
        }
    }

    #[test]
    fn a_part_that_cannot_be_read_fails_the_expression_that_looks_inside_it() {
        let declared = [("object", Declaration::Given(Shape::Unknown))];
        for source in [
            "!has(object.a.b)",
            "object.a == null",
            "object.a.b == 1 || true",
        ] {
            let expression = Expression::compile(source, &declared, Shape::Bool).unwrap();
            for text in [r#"{"a": {"b": 1e999}}"#, r#"{"a": {"b": "\ud800"}}"#] {
                let object = [Variable::unparsed("object", Some(text.into()))];
                let (result, _) = expression.evaluate(&object, 100, to_bool);
                assert!(
                    matches!(result, Err(EvaluationError::Unreadable(..))),
                    "{source}"
                );
            }
        }
    }
}
