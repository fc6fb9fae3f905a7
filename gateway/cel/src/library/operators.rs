//! Corrections where the evaluator and Kubernetes treat a value of an unexpected type differently.

use cel::{
    ExecutionError,
    common::{
        types::{CelMap, CelOptional, DYN_TYPE, Kind},
        value::{CowVal, Val},
    },
};

use super::{Builder, CallResult, bool_result, failure, hooks::only};
use crate::shape::Shape::{Bool, Unknown};
use crate::shared::Shared;

/// Wraps the operand of `has()`, which is false for a value with no fields, such as null.
pub(crate) const TESTED: &str = "@tested";
/// Wraps the operand of `.field`. An optional chain ends empty at such a value, but fails at a list.
pub(crate) const SELECTED: &str = "@selected";
/// With [`CONTENT`], makes `or` and `orValue`, which pass a plain value through.
pub(crate) const PRESENT: &str = "@present";
pub(crate) const CONTENT: &str = "@content";
/// `in`, which is false for what could not be a map's key.
pub(crate) const MEMBER: &str = "@member";
/// `+`, which does not append a map's keys to a list.
pub(crate) const PLUS: &str = "@plus";

pub(super) fn register(library: &mut Builder) {
    library.function(TESTED, &[&DYN_TYPE], Unknown, |args| {
        let value = only(args)?;
        Ok(match Shared::as_operand(&*value) {
            Some(operand) => CowVal::owned(operand),
            None if has_fields(&*value)? => value,
            None => CowVal::owned(CelMap::default()),
        })
    });
    library.function(SELECTED, &[&DYN_TYPE], Unknown, |args| {
        let value = only(args)?;
        Ok(match Shared::as_operand(&*value) {
            Some(operand) => CowVal::owned(operand),
            None if has_fields(&*value)? || value.downcast_ref::<CelOptional>().is_none() => value,
            None => CowVal::owned(CelOptional::none()),
        })
    });
    library.function(PRESENT, &[&DYN_TYPE], Bool, |args| {
        bool_result(content(&*only(args)?).is_some())
    });
    library.function(CONTENT, &[&DYN_TYPE], Unknown, |args| {
        let held = content(&*only(args)?).map(|value| value.clone_as_boxed().into());
        held.ok_or_else(|| failure("the optional is empty"))
    });
    library.function(MEMBER, &[&DYN_TYPE, &DYN_TYPE], Bool, |args| {
        let container = args[1]
            .as_container()
            .ok_or_else(|| mismatch("in", &args))?;
        bool_result(container.contains(&*args[0]).unwrap_or(false))
    });
    library.function(PLUS, &[&DYN_TYPE, &DYN_TYPE], Unknown, plus);
}

fn plus<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let adder = args[0]
        .as_adder()
        .filter(|_| args[1].get_type().kind() != Kind::Map);
    let sum = adder.ok_or_else(|| mismatch("+", &args))?.add(&*args[1])?;
    Ok(sum.into_owned().into())
}

/// What an optional holds, or any other value itself.
fn content<'a, 'v>(value: &'a (dyn Val + 'v)) -> Option<&'a (dyn Val + 'v)> {
    value
        .downcast_ref::<CelOptional>()
        .map_or(Some(value), CelOptional::option)
}

fn has_fields(value: &dyn Val) -> Result<bool, ExecutionError> {
    match content(value).map(|content| content.get_type().kind()) {
        Some(Kind::List) => Err(failure("a list has no fields")),
        kind => Ok(kind == Some(Kind::Map)),
    }
}

fn mismatch(operator: &str, args: &[CowVal<'_, '_>]) -> ExecutionError {
    let types = args.iter().map(|value| value.get_type().name().to_owned());
    ExecutionError::no_such_overload(operator, types.collect())
}
