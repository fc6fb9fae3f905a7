//! Keeping a backend's changes inside the paths that it may touch.

use admission_gateway_config::Pointer;
use serde_json::Value;

use super::{PatchError, pointer::escape};

/// Fails if the documents differ outside the `allowed` pointers, in which `*` is any key or index
/// and `-` any index past a list's old end. Lists are compared by position.
///
/// Only the effect is judged, so no spelling of an operation can get around it.
pub(crate) fn confine(
    before: &Value,
    after: &Value,
    allowed: &[Pointer],
) -> Result<(), PatchError> {
    let mut pending = vec![Place {
        path: String::new(),
        before: Some(before),
        after: Some(after),
        allowed: allowed.iter().map(|pointer| &pointer.0[..]).collect(),
    }];
    while let Some(place) = pending.pop() {
        if place.allowed.iter().any(|rest| rest.is_empty()) || place.before == place.after {
            continue;
        }
        if place.allowed.is_empty() || !place.differs_only_in_children() {
            return Err(PatchError::not_allowed(&place.path));
        }
        pending.extend(place.changed_children().into_iter().rev());
    }
    Ok(())
}

/// One place in both documents, with the remainder of each pointer that leads through it.
struct Place<'a> {
    path: String,
    before: Option<&'a Value>,
    after: Option<&'a Value>,
    allowed: Vec<&'a [String]>,
}

impl<'a> Place<'a> {
    /// A parent may appear to hold its children, or vanish with the last of them.
    fn differs_only_in_children(&self) -> bool {
        use Value::{Array, Null, Object};
        match (self.before, self.after) {
            (Some(Object(_)) | Some(Null) | None, Some(Object(_))) => true,
            (Some(Array(_)) | Some(Null) | None, Some(Array(_))) => true,
            (Some(Object(fields)), Some(Null) | None) => !fields.is_empty(),
            (Some(Array(items)), Some(Null) | None) => !items.is_empty(),
            _ => false,
        }
    }

    fn changed_children(&self) -> Vec<Self> {
        let mut children = Vec::new();
        let mut visit = |key: &str, appended: bool, before, after| {
            if before == after {
                return;
            }
            let leads_here = |first: &str| first == "*" || first == key || appended && first == "-";
            let allowed = self.allowed.iter().filter_map(|pointer| {
                let (first, rest) = pointer.split_first()?;
                leads_here(first).then_some(rest)
            });
            children.push(Self {
                path: format!("{}/{}", self.path, escape(key)),
                before,
                after,
                allowed: allowed.collect(),
            });
        };
        let field = |side: Option<&'a Value>, key: &str| side?.get(key);
        let fields =
            |side: Option<&'a Value>| side.and_then(Value::as_object).into_iter().flatten();
        for (key, value) in fields(self.before) {
            visit(key, false, Some(value), field(self.after, key));
        }
        for (key, value) in fields(self.after).filter(|(key, _)| field(self.before, key).is_none())
        {
            visit(key, false, None, Some(value));
        }
        let items = |side: Option<&'a Value>| side.and_then(Value::as_array).map_or(&[][..], |i| i);
        let (old, new) = (items(self.before), items(self.after));
        for index in 0..old.len().max(new.len()) {
            visit(
                &index.to_string(),
                index >= old.len(),
                old.get(index),
                new.get(index),
            );
        }
        children
    }
}
