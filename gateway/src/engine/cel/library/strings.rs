//! String functions whose result can be far larger than their arguments. They are charged first.

use cel::common::{
    types::{CelString, INT_TYPE, LIST_TYPE, STRING_TYPE},
    value::CowVal,
};

use super::{Builder, CallResult, failure, items, limit, text, text_result};
use crate::engine::cel::{
    budget::{BYTES_PER_UNIT, spend},
    shape::Shape::Text,
};

pub(super) fn register(library: &mut Builder) {
    let string = &STRING_TYPE;
    library.method("@replace", &[string, string, string], Text, replace);
    library.method(
        "@replace",
        &[string, string, string, &INT_TYPE],
        Text,
        replace,
    );
    library.method("@join", &[&LIST_TYPE], Text, join);
    library.method("@join", &[&LIST_TYPE, string], Text, join);
}

fn replace<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let (subject, old, new) = (text(&args, 0)?, text(&args, 1)?, text(&args, 2)?);
    let count = subject.matches(old).take(limit(&args, 3)).count();
    spend(count.saturating_mul(new.len()) / BYTES_PER_UNIT)?;
    text_result(subject.replacen(old, new, count))
}

fn join<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let separator = if args.len() > 1 { text(&args, 1)? } else { "" };
    let parts = items(&args, 0)?
        .iter()
        .map(|item| Some(item.downcast_ref::<CelString>()?.inner()));
    let parts: Option<Vec<&str>> = parts.collect();
    let parts = parts.ok_or_else(|| failure("join() needs a list of strings"))?;
    let bytes: usize = parts.iter().map(|part| part.len() + separator.len()).sum();
    spend(bytes / BYTES_PER_UNIT)?;
    text_result(parts.join(separator))
}
