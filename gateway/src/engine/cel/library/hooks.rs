//! Functions through which a rewritten expression pays its costs. No source text can spell them.

use cel::common::{types::DYN_TYPE, value::CowVal};

use super::{Builder, CallResult, failure, integer, items};
use crate::engine::cel::{
    budget::{BYTES_PER_UNIT, spend, weight},
    shape::Shape::Unknown,
};

/// Pays for one turn of a loop, and for the value that it yields.
pub(crate) const STEP: &str = "@step";
/// Pays for a value just built.
pub(crate) const WEIGH: &str = "@weigh";
/// Pays for building as many items as its argument says.
pub(crate) const COUNT: &str = "@count";
/// Pays for comparing each item of a list with every other.
pub(crate) const PAIRWISE: &str = "@pairwise";
/// Compiles a regular expression that is not a literal.
pub(crate) const PATTERN: &str = "@regex";

pub(super) fn register(library: &mut Builder) {
    library.function(STEP, &[&DYN_TYPE], Unknown, |args| {
        spend(1)?;
        weigh(args)
    });
    library.function(WEIGH, &[&DYN_TYPE], Unknown, weigh);
    library.function(COUNT, &[&DYN_TYPE], Unknown, |args| {
        spend(usize::try_from(integer(&args, 0)?).unwrap_or(0) / BYTES_PER_UNIT)?;
        only(args)
    });
    library.function(PAIRWISE, &[&DYN_TYPE], Unknown, |args| {
        spend(items(&args, 0)?.len().saturating_pow(2) / 2)?;
        only(args)
    });
}

fn weigh<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let value = only(args)?;
    spend(weight(value.as_ref()) / BYTES_PER_UNIT).map(|()| value)
}

pub(super) fn only<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    args.pop().ok_or_else(|| failure("no such overload"))
}
