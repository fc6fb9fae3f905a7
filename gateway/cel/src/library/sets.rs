//! Lists treated as sets.

use cel::{
    ExecutionError,
    common::{types::LIST_TYPE, value::CowVal},
};

use super::{Builder, bool_result, items};
use crate::{budget::spend, meter::checkpoint, shape::Shape::Bool};

pub(super) fn register(library: &mut Builder) {
    let lists = &[&LIST_TYPE, &LIST_TYPE];
    library.function("sets.contains", lists, Bool, |args| {
        bool_result(membership(&args, 1, 0)?.all(|found| found))
    });
    library.function("sets.intersects", lists, Bool, |args| {
        bool_result(membership(&args, 0, 1)?.any(|found| found))
    });
    library.function("sets.equivalent", lists, Bool, |args| {
        bool_result(
            membership(&args, 0, 1)?
                .chain(membership(&args, 1, 0)?)
                .all(|found| found),
        )
    });
}

/// For each item of one argument, whether the other argument has it.
fn membership(
    args: &[CowVal<'_, '_>],
    of: usize,
    within: usize,
) -> Result<impl Iterator<Item = bool>, ExecutionError> {
    let (needles, haystack) = (items(args, of)?, items(args, within)?);
    spend(needles.len().saturating_mul(haystack.len()))?;
    Ok(needles
        .iter()
        .inspect(|_| checkpoint())
        .map(|needle| haystack.iter().any(|item| item.equals(needle.as_ref()))))
}
