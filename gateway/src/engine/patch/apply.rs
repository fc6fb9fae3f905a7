//! The six operations, and the limits on what they may add up to.

use admission_gateway_backends::json::MAX_DEPTH;
use serde_json::Value;

use super::{Operation, error::Fault, pointer::Slot};

/// The API server's cap on the JSON that one patch's `copy` operations produce.
const MAX_COPIED_BYTES: usize = 3 * 1024 * 1024;

/// The API server has no such cap, but a patch that shifts a huge list, or moves a huge value,
/// over and over would hold a worker for minutes. The unit is one value visited.
const MAX_WORK: usize = 10_000_000;
const SHIFTS_PER_UNIT_OF_WORK: usize = 16;

/// A document part of the way through a patch.
pub(super) struct Draft {
    document: Value,
    copied_bytes: usize,
    work: Work,
}

struct Work(usize);

impl Draft {
    pub(super) fn new(document: Value) -> Self {
        Self {
            document,
            copied_bytes: 0,
            work: Work(0),
        }
    }

    pub(super) fn finish(self) -> Value {
        self.document
    }

    pub(super) fn apply(&mut self, operation: &Operation) -> Result<(), Fault> {
        let field = |name| operation.text(name).ok_or(Fault::MissingField(name));
        match operation.text("op") {
            Some("add") => self.add(field("path")?, operation.value().clone(), 0),
            Some("remove") => self.remove(field("path")?).map(drop),
            Some("replace") => self.replace(field("path")?, operation.value()),
            Some("test") => {
                // Without a value, Kubernetes 1.34 fails the request even where there is null.
                let expected = operation.0.get("value");
                self.test(field("path")?, expected.ok_or(Fault::MissingValue)?)
            }
            Some("copy") => self.copy(field("from")?, field("path")?),
            Some("move") => {
                let (value, depth) = self.remove(field("from")?).map_err(at_source)?;
                self.add(field("path")?, value, depth)
            }
            _ => Err(Fault::UnknownOp),
        }
    }

    /// `value` is known to fit at `former_depth`, so it is measured only if it sinks lower.
    fn add(&mut self, path: &str, value: Value, former_depth: usize) -> Result<(), Fault> {
        let slot = Slot::find(&mut self.document, path)?;
        if slot.depth > former_depth {
            self.work.check_depth(&value, slot.depth)?;
        }
        self.work.shift(&slot)?;
        slot.add(value)
    }

    fn remove(&mut self, path: &str) -> Result<(Value, usize), Fault> {
        let slot = Slot::find(&mut self.document, path)?;
        self.work.shift(&slot)?;
        let depth = slot.depth;
        Ok((slot.remove()?, depth))
    }

    fn replace(&mut self, path: &str, value: &Value) -> Result<(), Fault> {
        if path.is_empty() {
            if !value.is_object() && !value.is_array() {
                return Err(Fault::ScalarDocument);
            }
            self.document = value.clone();
            return Ok(());
        }
        let slot = Slot::find(&mut self.document, path)?;
        self.work.check_depth(value, slot.depth)?;
        slot.replace(value.clone())
    }

    fn test(&mut self, path: &str, expected: &Value) -> Result<(), Fault> {
        let holds = match path {
            "" => self.document == *expected,
            _ => Slot::find(&mut self.document, path)?.get()? == expected,
        };
        holds.then_some(()).ok_or(Fault::TestFailed)
    }

    fn copy(&mut self, from: &str, path: &str) -> Result<(), Fault> {
        let source = Slot::find(&mut self.document, from).map_err(at_source)?;
        let value = source.get().map_err(at_source)?;
        self.copied_bytes += encoded_size(value);
        if self.copied_bytes > MAX_COPIED_BYTES {
            return Err(Fault::CopiedTooMuch);
        }
        let (value, depth) = (value.clone(), source.depth);
        self.add(path, value, depth)
    }
}

impl Work {
    fn spend(&mut self, units: usize) -> Result<(), Fault> {
        self.0 += units;
        (self.0 <= MAX_WORK).then_some(()).ok_or(Fault::TooMuchWork)
    }

    fn shift(&mut self, slot: &Slot<'_>) -> Result<(), Fault> {
        self.spend(slot.items_after() / SHIFTS_PER_UNIT_OF_WORK)
    }

    fn check_depth(&mut self, value: &Value, enclosing: usize) -> Result<(), Fault> {
        let mut pending = vec![(value, enclosing + 1)];
        while let Some((value, depth)) = pending.pop() {
            self.spend(1)?;
            match value {
                Value::Object(_) | Value::Array(_) if depth > MAX_DEPTH => {
                    return Err(Fault::TooDeep);
                }
                Value::Object(fields) => pending.extend(fields.values().map(|v| (v, depth + 1))),
                Value::Array(items) => pending.extend(items.iter().map(|v| (v, depth + 1))),
                _ => {}
            }
        }
        Ok(())
    }
}

fn at_source(fault: Fault) -> Fault {
    match fault {
        Fault::MissingParent | Fault::MissingKey | Fault::BadIndex => Fault::MissingSource,
        other => other,
    }
}

/// The size as Go writes it, with six-byte escapes for HTML's special characters.
fn encoded_size(value: &Value) -> usize {
    if value.is_null() {
        return 0;
    }
    let json = value.to_string();
    json.len() + 5 * memchr::memchr3_iter(b'<', b'>', b'&', json.as_bytes()).count()
}
