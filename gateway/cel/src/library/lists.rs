//! Kubernetes' list helpers, and those of CEL's optional library that the evaluator lacks.

use std::cmp::Ordering;

use cel::{
    ExecutionError,
    common::{
        types::{CelInt, CelList, CelOptional, DYN_TYPE, Kind, LIST_TYPE},
        value::{CowVal, Val},
    },
};

use super::{Builder, CallResult, bool_result, failure, int_result, items};
use crate::budget::spend;
use crate::shape::Shape::{Bool, List, Number, Unknown};

pub(super) fn register(library: &mut Builder) {
    let list = &[&LIST_TYPE];
    library.method("isSorted", list, Bool, |args| {
        for pair in items(&args, 0)?.windows(2) {
            if compare(pair[0].as_ref(), pair[1].as_ref())?.is_gt() {
                return bool_result(false);
            }
        }
        bool_result(true)
    });
    library.method("sum", list, Unknown, sum);
    library.method("min", list, Unknown, |args| extreme(&args, Ordering::Less));
    library.method("max", list, Unknown, |args| {
        extreme(&args, Ordering::Greater)
    });
    library.method("@indexOf", &[&LIST_TYPE, &DYN_TYPE], Number, |args| {
        let mut items = items(&args, 0)?.iter();
        position(items.position(|item| item.equals(&*args[1])))
    });
    library.method("@lastIndexOf", &[&LIST_TYPE, &DYN_TYPE], Number, |args| {
        let mut items = items(&args, 0)?.iter();
        position(items.rposition(|item| item.equals(&*args[1])))
    });
    library.method("@distinct", list, List, distinct);
    library.method("first", list, Unknown, |args| {
        optional(items(&args, 0)?.first().cloned())
    });
    library.method("last", list, Unknown, |args| {
        optional(items(&args, 0)?.last().cloned())
    });
    library.method("unwrapOpt", list, List, present);
    library.function("optional.unwrap", list, List, present);
}

fn distinct<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let mut unique: Vec<Box<dyn Val + 'v>> = Vec::new();
    for item in items(&args, 0)? {
        spend(unique.len())?;
        if !unique.iter().any(|seen| item.equals(&**seen)) {
            unique.push(item.clone());
        }
    }
    Ok(CowVal::owned(CelList::from(unique)))
}

fn compare(left: &dyn Val, right: &dyn Val) -> Result<Ordering, ExecutionError> {
    let comparer = left.as_comparer();
    comparer
        .ok_or_else(|| failure("the list's items have no order"))?
        .compare(right)
}

fn sum<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let Some((first, rest)) = items(&args, 0)?.split_first() else {
        return Ok(CowVal::owned(CelInt::from(0)));
    };
    let unsummable = || failure("sum() needs numbers or durations");
    if !matches!(
        first.get_type().kind(),
        Kind::Int | Kind::UInt | Kind::Double | Kind::Duration
    ) {
        return Err(unsummable());
    }
    let mut total = first.clone();
    for item in rest {
        let next = total
            .as_adder()
            .ok_or_else(unsummable)?
            .add(item.as_ref())?
            .into_owned();
        total = next;
    }
    Ok(total.into())
}

fn extreme<'b, 'v>(args: &[CowVal<'b, 'v>], wanted: Ordering) -> CallResult<'b, 'v> {
    let items = items(args, 0)?;
    let mut best = items
        .first()
        .ok_or_else(|| failure("an empty list has no min() or max()"))?;
    for item in items {
        if compare(item.as_ref(), best.as_ref())? == wanted {
            best = item;
        }
    }
    Ok(best.clone().into())
}

fn position<'b, 'v>(found: Option<usize>) -> CallResult<'b, 'v> {
    int_result(found.map_or(-1, |index| index as i64))
}

fn optional<'b, 'v>(item: Option<Box<dyn Val + 'v>>) -> CallResult<'b, 'v> {
    Ok(CowVal::owned(
        item.map_or_else(CelOptional::none, CelOptional::of),
    ))
}

fn present<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let mut values = Vec::new();
    for item in items(&args, 0)? {
        let item = item.downcast_ref::<CelOptional>();
        let item = item.ok_or_else(|| failure("only a list of optionals can be unwrapped"))?;
        values.extend(item.option().map(|value| value.clone_as_boxed()));
    }
    Ok(CowVal::owned(CelList::from(values)))
}
