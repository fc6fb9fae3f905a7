//! Functions through which a rewritten expression is measured and pays. No source text can spell them.

use cel::ExecutionError;
use cel::common::types::{CelBytes, CelList, CelMap, CelString, DYN_TYPE, Kind};
use cel::common::value::{CowVal, Val};

use super::{Builder, CallResult, failure, integer};
use crate::budget::{BYTES_PER_UNIT, spend, weight};
use crate::meter::{about_to_allocate, checkpoint};
use crate::shape::Shape::Unknown;

/// Only lets the meter look.
pub(crate) const CHECKPOINT: &str = "@checkpoint";
/// Pays for one turn of a loop, and for the value that it yields.
pub(crate) const STEP: &str = "@step";
/// Pays for a value just built.
pub(crate) const WEIGH: &str = "@weigh";
/// Pays for building as many numbers as its argument says.
pub(crate) const COUNT: &str = "@count";
/// Pays for writing its argument out as text.
pub(crate) const PRINT: &str = "@print";
/// Compiles a regular expression that is not a literal.
pub(crate) const PATTERN: &str = "@regex";

pub(super) fn register(library: &mut Builder) {
    library.function(CHECKPOINT, &[&DYN_TYPE], Unknown, only);
    library.function(STEP, &[&DYN_TYPE], Unknown, |args| {
        spend(1)?;
        weigh(args)
    });
    library.function(WEIGH, &[&DYN_TYPE], Unknown, weigh);
    library.function(COUNT, &[&DYN_TYPE], Unknown, |args| {
        let count = usize::try_from(integer(&args, 0)?).unwrap_or(0);
        spend(count / BYTES_PER_UNIT)?;
        about_to_allocate(count * (size_of::<Box<dyn Val>>() + size_of::<i64>()));
        only(args)
    });
    library.function(PRINT, &[&DYN_TYPE], Unknown, |args| {
        let value = only(args)?;
        // The text is held in pieces, joined, and in the result.
        about_to_allocate(3 * printed_size(&*value)?);
        Ok(value)
    });
}

/// The most that `format` makes of the value. It copies the text again at each level, which costs.
fn printed_size(value: &dyn Val) -> Result<usize, ExecutionError> {
    let mut size = 32;
    if let Some(text) = value.downcast_ref::<CelString>() {
        size += 2 * text.len();
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        size += 3 * bytes.inner().len();
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        for item in list.inner() {
            size += printed_size(&**item)?;
        }
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        for (key, item) in map.inner() {
            size += printed_size(key.inner())? + printed_size(&**item)?;
        }
    } else if value.get_type().kind() == Kind::Double {
        size += 400;
    }
    spend(size / 1000).map(|()| size)
}

fn weigh<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let value = only(args)?;
    spend(weight(value.as_ref()) / BYTES_PER_UNIT).map(|()| value)
}

pub(super) fn only<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    checkpoint();
    args.pop().ok_or_else(|| failure("no such overload"))
}
