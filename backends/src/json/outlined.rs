//! JSON that can be walked again without passing over its large parts a second time.

use std::ops::{Deref, Range};
use std::sync::Arc;

use bytes::Bytes;

use super::{Cursor, JsonError};

/// Where the large lists and maps of a checked text lie.
pub(crate) type Outline = Arc<[Range<usize>]>;

/// A JSON text, with the outline of the document that it is a part of, if that was checked.
#[derive(Clone)]
pub struct Outlined {
    text: Bytes,
    outline: Outline,
    /// Where the text starts in that document.
    offset: usize,
}

impl Outlined {
    pub(crate) fn new(document: &Bytes, outline: &Outline, span: Range<usize>) -> Self {
        Self {
            offset: span.start,
            text: document.slice(span),
            outline: outline.clone(),
        }
    }

    /// At the start of the text.
    pub fn cursor(&self) -> Result<Cursor<'_>, JsonError> {
        let text = str::from_utf8(&self.text).map_err(|e| JsonError::Invalid(e.to_string()))?;
        Ok(Cursor::with_checked(text, (&self.outline, self.offset)))
    }

    /// A value that lies in this text.
    pub fn part(&self, value: &[u8]) -> Self {
        Self {
            offset: self.offset + (value.as_ptr().addr() - self.text.as_ptr().addr()),
            text: self.text.slice_ref(value),
            outline: self.outline.clone(),
        }
    }
}

impl<T: Into<Bytes>> From<T> for Outlined {
    fn from(text: T) -> Self {
        Self {
            text: text.into(),
            outline: Outline::default(),
            offset: 0,
        }
    }
}

impl Deref for Outlined {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.text
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn random_value(random: &mut fastrand::Rng, levels: usize) -> Value {
        let (kind, width) = (random.usize(..3).min(levels), random.usize(..6));
        let text = "]}\"".repeat(random.usize(..30));
        let items = (0..width).map(|_| random_value(random, levels - 1));
        match kind {
            0 => text.into(),
            1 => items.collect(),
            _ => Value::from_iter((0..).map(|key: u8| key.to_string()).zip(items)),
        }
    }

    /// Skips each part of the text, and then reads that part by itself.
    fn read(text: &Outlined) -> Value {
        let (mut cursor, mut list, mut map) = (text.cursor().unwrap(), Vec::new(), json!({}));
        let part = |cursor: &mut Cursor<'_>| Ok(read(&text.part(cursor.skip()?.as_bytes())));
        match cursor.peek() {
            Some(b'{') => {
                (cursor.object(|key, value| part(value).map(|v| map[key] = v))).map(|()| map)
            }
            Some(b'[') => {
                (cursor.array(|item| part(item).map(|v| list.push(v)))).map(|()| list.into())
            }
            _ => cursor.decode(),
        }
        .unwrap()
    }

    fn outline(text: &str) -> Outline {
        let mut cursor = Cursor::new(text);
        cursor.array(|_| Ok(())).unwrap();
        cursor.into_outline()
    }

    #[test]
    fn an_outline_changes_nothing_that_is_read() {
        let (mut random, mut containers) = (fastrand::Rng::with_seed(3), 0);
        for _ in 0..500 {
            let value = json!([random_value(&mut random, 7), random_value(&mut random, 3)]);
            let text = serde_json::to_string_pretty(&value).unwrap();
            let outline = outline(&text);
            containers += outline.len();
            let whole = Outlined::new(&text.clone().into(), &outline, 0..text.len());
            assert_eq!(read(&whole), value);
        }
        assert!(containers > 2000, "{containers}");
    }

    #[test]
    fn an_outline_stays_small_and_keeps_the_largest_parts() {
        let item = format!("[[[{:?}]]],", "a".repeat(200));
        let text = format!("[[{}0]]", item.repeat(20_000));
        let outline = outline(&text);
        assert!(outline.len() < 100);
        assert_eq!(outline[..2], [0..text.len(), 1..text.len() - 1]);
    }
}
