//! A parsed document that remembers where each value stood and how it was spelt.

use serde_json::Value;

use super::scalar::Scalar;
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
        value: Scalar,
        spelling: String,
    },
    /// An unquoted `<<`. Anywhere but in a key, it is text.
    MergeKey,
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Debug, Clone)]
pub(super) struct Entry {
    /// The key as it was spelt.
    pub(super) key: String,
    /// What kubectl makes of a key that is a boolean or a number: `on` becomes `true`.
    pub(super) typed_key: Option<String>,
    pub(super) key_position: Position,
    pub(super) value: Node,
}

impl Entry {
    pub(super) fn json_key(&self) -> &str {
        self.typed_key.as_ref().unwrap_or(&self.key)
    }
}

impl Node {
    /// Whether the value is empty, `~` or `null`.
    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Null)
    }

    /// A scalar as it was spelt.
    pub fn as_text(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) | Content::Typed { spelling: text, .. } => Some(text),
            Content::MergeKey => Some("<<"),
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

    /// The keys of a map, as they were spelt.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries().iter().map(|entry| &*entry.key)
    }

    /// The keys and values of the map under `key`. Anything else has none.
    pub(crate) fn members_of(&self, key: &str) -> impl Iterator<Item = (&str, &Node)> {
        let entries = self.get(key).into_iter().flat_map(Self::entries);
        entries.map(|entry| (&*entry.key, &entry.value))
    }

    pub(super) fn entries(&self) -> &[Entry] {
        match &self.content {
            Content::Map(entries) => entries,
            _ => &[],
        }
    }

    fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.key == key)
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

    /// The value as kubectl would send it.
    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Null => Value::Null,
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(entries) => {
                let member = |entry: &Entry| (entry.json_key().to_owned(), entry.value.to_json());
                Value::Object(entries.iter().map(member).collect())
            }
            Content::Typed { value, spelling } => value.to_json().unwrap_or(spelling[..].into()),
            Content::Text(_) | Content::MergeKey => self.as_text().into(),
        }
    }
}
