//! The cost of the expression under way on this thread, which stands in for the API server's.
//!
//! It fails an expression about where the API server would. Time and memory are the meter's concern.
//! A loop step costs one, as do ten bytes or items built.

use std::cell::Cell;

use cel::{
    ExecutionError,
    common::{
        types::{CelBytes, CelList, CelMap, CelOptional, CelString},
        value::Val,
    },
};

use super::{error::failure, meter::checkpoint, shared::Shared};

/// The API server's limit for one expression.
pub const EXPRESSION_COST: usize = 1_000_000;
/// The API server's limit for all of a webhook's conditions.
pub const BACKEND_COST: usize = 2_500_000;
/// The API server's limit for all of a ValidatingAdmissionPolicy.
pub const POLICY_COST: usize = 10_000_000;
/// What an async worker may spend before it hands the job to the queue.
pub const INLINE_COST: usize = 500;

pub(super) const BYTES_PER_UNIT: usize = 10;

thread_local! {
    /// The limit, and what has been spent.
    static COST: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// Runs `work` and tells what it spent. Past `limit`, its result means nothing.
/// What a nested call spends does not count.
pub(super) fn counted<T>(limit: usize, work: impl FnOnce() -> T) -> (T, usize) {
    let outer = COST.replace((limit, 0));
    let result = work();
    (result, COST.replace(outer).1)
}

/// Once this fails it keeps failing, so every enclosing loop ends at its next step.
pub(super) fn spend(units: usize) -> Result<(), ExecutionError> {
    checkpoint();
    let (limit, spent) = COST.get();
    let spent = spent.saturating_add(units).min(limit + 1);
    COST.set((limit, spent));
    match spent > limit {
        true => Err(failure("out of budget")),
        false => Ok(()),
    }
}

/// The bytes and items that a copy of `value` would take.
pub(super) fn weight(value: &dyn Val) -> usize {
    if value.downcast_ref::<Shared>().is_some() {
        0
    } else if let Some(text) = value.downcast_ref::<CelString>() {
        text.len()
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len()
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner()
            .iter()
            .map(|item| 1 + weight(item.as_ref()))
            .sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner()
            .values()
            .map(|item| 1 + weight(item.as_ref()))
            .sum()
    } else {
        let content = value
            .downcast_ref::<CelOptional>()
            .and_then(CelOptional::option);
        content.map_or(0, weight)
    }
}
