//! String functions that the evaluator's own versions would run for long, or to a huge result, in one step.

use cel::common::{
    types::{CelString, INT_TYPE, LIST_TYPE, STRING_TYPE},
    value::CowVal,
};

use super::{
    Builder, CallResult, argument, failure, int_result, integer, items, limit, text, text_list,
    text_result,
};
use crate::{
    budget::{BYTES_PER_UNIT, spend},
    meter::about_to_allocate,
    shape::Shape::{List, Number, Text},
};

pub(super) fn register(library: &mut Builder) {
    let string = &STRING_TYPE;
    let replacing = [string, string, string, &INT_TYPE];
    library.method("@replace", &replacing[..3], Text, replace);
    library.method("@replace", &replacing, Text, replace);
    library.method("@join", &[&LIST_TYPE], Text, join);
    library.method("@join", &[&LIST_TYPE, string], Text, join);
    let counted = [string, string, &INT_TYPE];
    for parameters in [&counted[..2], &counted] {
        library.method("@split", parameters, List, split);
        library.method("@indexOf", parameters, Number, |args| {
            index_of(&args, false)
        });
        library.method("@lastIndexOf", parameters, Number, |args| {
            index_of(&args, true)
        });
    }
}

fn split<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let subject = argument::<CelString>(&args, 0)?.inner();
    let (separator, most) = (text(&args, 1)?, limit(&args, 2));
    if !separator.is_empty() {
        let parts = subject.splitn(most, separator).map(String::from);
        return Ok(CowVal::owned(text_list(parts)));
    }
    let characters = subject.char_indices().take(most).zip(1..);
    let parts = characters.map(|((at, character), number)| match number == most {
        true => subject[at..].to_owned(),
        false => character.into(),
    });
    Ok(CowVal::owned(text_list(parts)))
}

/// Positions count characters. The third argument is where the search begins.
fn index_of<'b, 'v>(args: &[CowVal<'b, 'v>], backwards: bool) -> CallResult<'b, 'v> {
    let subject = argument::<CelString>(args, 0)?.inner();
    let needle = argument::<CelString>(args, 1)?.inner();
    let start = match integer(args, 2).map(usize::try_from) {
        Err(_) if backwards => subject.len(),
        Err(_) => 0,
        Ok(offset) => {
            let at = offset
                .ok()
                .and_then(|offset| subject.char_indices().nth(offset));
            let past_end = (needle.is_empty() && offset.is_ok()).then_some(subject.len());
            (at.map(|(at, _)| at).or(past_end)).ok_or_else(|| failure("index out of bounds"))?
        }
    };
    let found = match backwards {
        true => subject[..subject.floor_char_boundary(start + needle.len())].rfind(needle),
        false => subject[start..].find(needle).map(|at| start + at),
    };
    int_result(found.map_or(-1, |at| subject[..at].chars().count() as i64))
}

fn replace<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let (subject, old, new) = (text(&args, 0)?, text(&args, 1)?, text(&args, 2)?);
    let count = subject.matches(old).take(limit(&args, 3)).count();
    spend(count.saturating_mul(new.len()) / BYTES_PER_UNIT)?;
    about_to_allocate(subject.len() + count * new.len());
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
    about_to_allocate(bytes);
    text_result(parts.join(separator))
}
