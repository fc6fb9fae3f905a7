//! Lists and maps that stay JSON text until an expression looks inside them, one level at a time.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use admission_gateway_backends::json::{self, Cursor, JsonError, Outlined};
use cel::common::types::{CelList, CelMap, CelMapKey, CelNull};
use cel::common::value::Val;

use super::meter::{about_to_allocate, checkpoint};
use super::shared::{Shared, from_json, from_text};

/// Each level passes over all the text below it. So a value this deep is read in full, at once.
const LAZY_LEVELS: usize = 8;
/// In a map of up to this many members, a field is searched for. A larger one gets a hash table.
const MAX_SEARCHED: usize = 32;

/// The first fault that reading some part of a document met. The evaluator can't be told of it.
pub(super) type Fault = Arc<OnceLock<JsonError>>;

pub(super) struct Lazy {
    text: Outlined,
    level: usize,
    fault: Fault,
    value: OnceLock<Box<dyn Val>>,
    /// `None` inside unless this is a small map whose keys have no escapes.
    members: OnceLock<Option<Vec<Member>>>,
}

/// Most expressions select a few fields of a map, so the others never become values.
struct Member {
    key: Range<usize>,
    text: Range<usize>,
    value: OnceLock<Box<dyn Val>>,
}

impl Lazy {
    /// Whoever evaluates with the value must then look at `fault`, and discard the result if it is set.
    pub(super) fn document(text: Outlined, fault: &Fault) -> Result<Box<dyn Val>, JsonError> {
        json::check_limits(&text)?;
        let document = Self::new(text, 0, fault);
        if document.members().is_some() {
            return Ok(Box::new(Shared::Lazy(Arc::new(document))));
        }
        Ok(match document.text.trim_ascii_start().first() {
            Some(b'{' | b'[') => Box::new(Shared::Read(document.open()?.into())),
            _ => from_json(&json::parse(&document.text)?),
        })
    }

    fn new(text: Outlined, level: usize, fault: &Fault) -> Self {
        Self {
            text,
            level,
            fault: fault.clone(),
            value: OnceLock::new(),
            members: OnceLock::new(),
        }
    }

    pub(super) fn is_map(&self) -> bool {
        self.text.trim_ascii_start().starts_with(b"{")
    }

    pub(super) fn value(&self) -> &(dyn Val + 'static) {
        &**self.value.get_or_init(|| self.or_null(self.open()))
    }

    /// The map's field of this name. `None` means that only [`Self::value`] can tell.
    pub(super) fn field(&self, name: &str) -> Option<Option<&(dyn Val + 'static)>> {
        // Of two members with one name, the later counts.
        let is_it = |member: &&Member| self.text[member.key.clone()] == *name.as_bytes();
        let Some(member) = self.members()?.iter().rfind(is_it) else {
            return Some(None);
        };
        let read = || self.or_null(self.child(&self.text[member.text.clone()]));
        Some(Some(&**member.value.get_or_init(read)))
    }

    fn members(&self) -> Option<&Vec<Member>> {
        let find = || {
            let mut cursor = self.text.cursor().ok().filter(|_| self.is_map())?;
            let (text, mut members) = (&self.text, Vec::with_capacity(12));
            let place = |part: &str| {
                let start = (part.as_ptr() as usize).checked_sub(text.as_ptr() as usize)?;
                (start < text.len()).then(|| start..start + part.len())
            };
            let found = cursor.object(|key, value| {
                // A key with escapes was decoded, and so lies outside the text.
                let places = place(key).zip(place(value.skip()?));
                let (key, text) = places
                    .filter(|_| members.len() < MAX_SEARCHED)
                    .ok_or(JsonError::TooMany)?;
                members.push(Member {
                    key,
                    text,
                    value: OnceLock::new(),
                });
                Ok(())
            });
            found.and_then(|()| cursor.end()).ok().map(|()| members)
        };
        self.members.get_or_init(find).as_ref()
    }

    fn or_null(&self, read: Result<Box<dyn Val>, JsonError>) -> Box<dyn Val> {
        read.unwrap_or_else(|error| {
            self.fault.set(error).ok();
            Box::new(CelNull)
        })
    }

    /// The value of one item or member, which lies in this one's text.
    fn child(&self, text: &[u8]) -> Result<Box<dyn Val>, JsonError> {
        checkpoint();
        Ok(match text.first() {
            Some(b'"') => from_text(serde_json::from_slice(text)?),
            Some(b'{' | b'[') if self.level < LAZY_LEVELS => {
                let inner = Self::new(self.text.part(text), self.level + 1, &self.fault);
                Box::new(Shared::Lazy(Arc::new(inner)))
            }
            _ => {
                about_to_allocate(json::tree_bytes(text));
                from_json(&json::parse(text)?)
            }
        })
    }

    /// Reads the list or the map, and leaves those inside it unread.
    fn open(&self) -> Result<Box<dyn Val>, JsonError> {
        let child = |cursor: &mut Cursor<'_>| self.child(cursor.skip()?.as_bytes());
        let mut cursor = self.text.cursor()?;
        let value: Box<dyn Val> = if self.is_map() {
            // Growing the map would hash every key again.
            let mut members = Vec::new();
            cursor.object(|key, value| {
                child(value).map(|value| members.push((CelMapKey::from(key.to_owned()), value)))
            })?;
            Box::new(CelMap::from(HashMap::from_iter(members)))
        } else {
            let mut list = Vec::new();
            cursor.array(|item| child(item).map(|item| list.push(item)))?;
            Box::new(CelList::from(list))
        };
        cursor.end().map(|()| value)
    }
}

/// The text may be a Secret's.
impl std::fmt::Debug for Lazy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Lazy").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Declaration, EvaluationError, Expression, Shape, Variable, to_bool};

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
