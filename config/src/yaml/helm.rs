//! What Helm does to values.

use super::node::{Content, Entry, Node};
use crate::Position;

impl Node {
    /// This value laid over an earlier file's. Maps merge, and anything else replaces.
    pub(crate) fn over(mut self, earlier: &Self) -> Self {
        if let Content::Map(entries) = &mut self.content {
            for below in earlier.entries() {
                match entries.iter_mut().find(|entry| entry.key == below.key) {
                    Some(entry) => entry.value = entry.value.clone().over(&below.value),
                    None => entries.push(below.clone()),
                }
            }
        }
        self
    }

    /// This value laid over a chart's own, where a null removes its key. What comes from the chart
    /// gets the position of the map that lacks it.
    pub(crate) fn over_chart(mut self, defaults: &Self) -> Self {
        if self.is_null() {
            self.content = Content::Map(Vec::new());
        }
        let Content::Map(entries) = &mut self.content else {
            return self;
        };
        for default in defaults.entries() {
            let found = entries.iter().position(|entry| entry.key == default.key);
            match found.map(|index| entries.remove(index)) {
                Some(entry) if entry.value.is_null() => {}
                Some(entry) => entries.push(Entry {
                    value: entry.value.over_chart(&default.value),
                    ..entry
                }),
                None => {
                    let mut entry = default.clone();
                    entry.key_position = self.position;
                    entry.value.relocate(&|_| self.position);
                    entries.push(entry);
                }
            }
        }
        self
    }

    pub(crate) fn relocate(&mut self, moved: &impl Fn(Position) -> Position) {
        self.position = moved(self.position);
        match &mut self.content {
            Content::List(items) => items.iter_mut().for_each(|item| item.relocate(moved)),
            Content::Map(entries) => {
                for entry in entries {
                    entry.key_position = moved(entry.key_position);
                    entry.value.relocate(moved);
                }
            }
            _ => {}
        }
    }

    /// Spells each value and key as Helm writes it out again: `yes` as `true`, and `1.10` as `1.1`.
    pub(crate) fn respell(&mut self) {
        match &mut self.content {
            Content::List(items) => items.iter_mut().for_each(Self::respell),
            Content::Map(entries) => {
                for entry in entries {
                    entry.key = entry.json_key().to_owned();
                    entry.value.respell();
                }
            }
            Content::Typed { value, spelling } => {
                value
                    .to_json()
                    .into_iter()
                    .for_each(|json| *spelling = json.to_string());
            }
            _ => {}
        }
    }
}
