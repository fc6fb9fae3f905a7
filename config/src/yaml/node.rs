//! A parsed document that remembers where each value stood and how it was spelt.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

use crate::Position;

/// One value of a document.
#[derive(Debug, Clone)]
pub struct Node {
    /// Where it starts.
    pub position: Position,
    pub(super) content: Content,
}

#[derive(Debug, Clone)]
pub(super) enum Content {
    Null,
    Text(String),
    /// A boolean or a number. Where text is wanted, `no` and `1.10` are taken as spelt.
    Typed {
        value: Value,
        spelling: String,
    },
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Debug, Clone)]
pub(super) struct Entry {
    pub(super) key: String,
    pub(super) key_position: Position,
    pub(super) value: Node,
}

/// Kubernetes' maps of text, where an unquoted `no` or `1.10` can only mean that text.
const TEXT_MAPS: [&str; 4] = ["labels", "annotations", "matchLabels", "nodeSelector"];

impl Node {
    pub(super) fn new(parsed: Spanned<Parsed>, source: &str) -> Self {
        let spelling = |value: &Value| {
            let span = parsed.defined.span();
            span.byte_offset()
                .zip(span.byte_len())
                .and_then(|(start, length)| source.get(start as usize..(start + length) as usize))
                .map_or_else(|| value.to_string(), str::to_owned)
        };
        let content = match parsed.value {
            Parsed::Scalar(Value::Null) => Content::Null,
            Parsed::Scalar(Value::String(text)) => Content::Text(text),
            Parsed::Scalar(value) => Content::Typed {
                spelling: spelling(&value),
                value,
            },
            Parsed::List(items) => {
                Content::List(items.into_iter().map(|v| Self::new(v, source)).collect())
            }
            Parsed::Map(entries) => Content::Map(
                entries
                    .into_iter()
                    .map(|(key, value)| Entry {
                        key_position: super::position(key.referenced),
                        key: key.value,
                        value: Self::new(value, source),
                    })
                    .collect(),
            ),
        };
        Self {
            position: super::position(parsed.referenced),
            content,
        }
    }

    /// Whether the value is empty, `~` or `null`.
    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Null)
    }

    /// A scalar as it was spelt.
    pub fn as_text(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) | Content::Typed { spelling: text, .. } => Some(text),
            _ => None,
        }
    }

    /// The items of a list. Anything else has none.
    pub fn items(&self) -> &[Node] {
        match &self.content {
            Content::List(items) => items,
            _ => &[],
        }
    }

    /// The value under `key`, if this is a map that has one.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value)
    }

    fn entry(&self, key: &str) -> Option<&Entry> {
        match &self.content {
            Content::Map(entries) => entries.iter().find(|entry| entry.key == key),
            _ => None,
        }
    }

    /// Where the value at `place` stands, or the nearest one around it that was written.
    pub fn locate(&self, place: &str) -> Position {
        let (mut node, mut position) = (self, self.position);
        for step in place.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
            let item = step.parse().ok().and_then(|i: usize| node.items().get(i));
            (node, position) = match (item, node.entry(step)) {
                (Some(item), _) => (item, item.position),
                (_, Some(Entry { value, .. })) if value.as_text().is_some() => {
                    (value, value.position)
                }
                (_, Some(entry)) => (&entry.value, entry.key_position),
                (None, None) => break,
            };
        }
        position
    }

    /// The value as kubectl would send it, except that labels and annotations are always text.
    pub fn to_json(&self) -> Value {
        self.json(false)
    }

    fn json(&self, holds_text: bool) -> Value {
        match &self.content {
            Content::Null => Value::Null,
            Content::Text(text) => text.as_str().into(),
            Content::Typed { value, .. } => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(entries) => entries
                .iter()
                .map(|Entry { key, value, .. }| match value.as_text() {
                    Some(text) if holds_text => (key.clone(), text.into()),
                    _ => (key.clone(), value.json(TEXT_MAPS.contains(&key.as_str()))),
                })
                .collect::<serde_json::Map<_, _>>()
                .into(),
        }
    }
}

/// A value as the parser hands it over, before spellings are looked up in the source.
pub(super) enum Parsed {
    Scalar(Value),
    List(Vec<Spanned<Parsed>>),
    Map(Vec<(Spanned<String>, Spanned<Parsed>)>),
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ParsedVisitor)
    }
}

struct ParsedVisitor;

macro_rules! visit_scalars {
    ($($method:ident($type:ty) => $convert:expr),* $(,)?) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Parsed, E> {
            Ok(Parsed::Scalar($convert(value)))
        }
    )*};
}

impl<'de> Visitor<'de> for ParsedVisitor {
    type Value = Parsed;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_scalars! {
        visit_bool(bool) => Value::from,
        visit_i64(i64) => Value::from,
        visit_u64(u64) => Value::from,
        visit_f64(f64) => Value::from,
        visit_str(&str) => Value::from,
        visit_i128(i128) => |huge| Value::from(huge as f64),
        visit_u128(u128) => |huge| Value::from(huge as f64),
    }

    fn visit_unit<E: de::Error>(self) -> Result<Parsed, E> {
        Ok(Parsed::Scalar(Value::Null))
    }

    fn visit_none<E: de::Error>(self) -> Result<Parsed, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Parsed, A::Error> {
        let items = std::iter::from_fn(|| access.next_element().transpose());
        items.collect::<Result<_, _>>().map(Parsed::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Parsed, A::Error> {
        let entries = std::iter::from_fn(|| access.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Parsed::Map)
    }
}
