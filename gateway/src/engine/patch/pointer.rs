//! Following a path the way the API server does.

use serde_json::{Map, Value};

use super::error::Fault;

/// The place that a path names, whether or not anything is there yet.
pub(super) struct Slot<'a> {
    parent: Parent<'a>,
    key: String,
    /// How many objects and lists enclose the place.
    pub(super) depth: usize,
}

enum Parent<'a> {
    Object(&'a mut Map<String, Value>),
    List(&'a mut Vec<Value>),
}

impl<'a> Slot<'a> {
    pub(super) fn find(document: &'a mut Value, path: &str) -> Result<Self, Fault> {
        // Whatever precedes the first slash is discarded.
        let (parents, key) = path.rsplit_once('/').ok_or(Fault::MissingParent)?;
        let key = unescape(key);
        let (mut parent, mut depth) = (document, 1);
        for segment in parents.split('/').skip(1).map(unescape) {
            let child = match parent {
                Value::Object(fields) => fields.get_mut(&segment),
                Value::Array(items) => position(&segment, items.len())
                    .ok()
                    .and_then(|index| items.get_mut(index)),
                _ => None,
            };
            parent = child.ok_or(Fault::MissingParent)?;
            depth += 1;
        }
        let parent = match parent {
            Value::Object(fields) => Parent::Object(fields),
            Value::Array(items) => Parent::List(items),
            _ => return Err(Fault::MissingParent),
        };
        Ok(Self { parent, key, depth })
    }

    /// A missing key reads as null; a missing index does not.
    pub(super) fn get(&self) -> Result<&Value, Fault> {
        Ok(match &self.parent {
            Parent::Object(fields) => fields.get(&self.key).unwrap_or(&Value::Null),
            Parent::List(items) => &items[position(&self.key, items.len())?],
        })
    }

    /// About how many list items an insertion or removal here would shift.
    pub(super) fn items_after(&self) -> usize {
        match &self.parent {
            Parent::Object(_) => 0,
            Parent::List(items) => {
                position(&self.key, items.len()).map_or(0, |index| items.len() - index)
            }
        }
    }

    pub(super) fn add(self, value: Value) -> Result<(), Fault> {
        match self.parent {
            Parent::Object(fields) => drop(fields.insert(self.key, value)),
            Parent::List(items) if self.key == "-" => items.push(value),
            Parent::List(items) => items.insert(position(&self.key, items.len() + 1)?, value),
        }
        Ok(())
    }

    /// Replacing a missing key adds it.
    pub(super) fn replace(self, value: Value) -> Result<(), Fault> {
        match self.parent {
            Parent::Object(fields) => drop(fields.insert(self.key, value)),
            Parent::List(items) => {
                let index = position(&self.key, items.len())?;
                items[index] = value;
            }
        }
        Ok(())
    }

    pub(super) fn remove(self) -> Result<Value, Fault> {
        match self.parent {
            Parent::Object(fields) => fields.remove(&self.key).ok_or(Fault::MissingKey),
            Parent::List(items) => Ok(items.remove(position(&self.key, items.len())?)),
        }
    }
}

/// An index below `length`. Signs and leading zeros pass, and negatives count from the end.
fn position(segment: &str, length: usize) -> Result<usize, Fault> {
    let index: isize = segment.parse().map_err(|_| Fault::BadIndex)?;
    usize::try_from(index)
        .ok()
        .or_else(|| length.checked_add_signed(index))
        .filter(|index| *index < length)
        .ok_or(Fault::BadIndex)
}

pub(super) fn unescape(segment: &str) -> String {
    if !segment.contains('~') {
        return segment.to_owned();
    }
    segment.replace("~1", "/").replace("~0", "~")
}

pub(super) fn escape(segment: &str) -> String {
    segment.replace('~', "~0").replace('/', "~1")
}
