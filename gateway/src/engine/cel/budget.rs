//! The cost of the evaluation under way on this thread.
//!
//! The evaluator has no limits of its own and calls plain function pointers, so the count lives in
//! a thread-local. A loop step costs one, as do ten bytes or items built.

use std::cell::RefCell;

use cel::{
    ExecutionError,
    common::{
        types::{CelBytes, CelList, CelMap, CelOptional, CelString},
        value::Val,
    },
};
use tokio_util::sync::CancellationToken;

use super::{error::failure, shared::Shared};

/// The API server's limits, for one expression and for all of a backend's.
pub(crate) const EXPRESSION_COST: usize = 1_000_000;
pub(crate) const BACKEND_COST: usize = 2_500_000;
/// The API server's limit for all of a ValidatingAdmissionPolicy.
pub(crate) const POLICY_COST: usize = 10_000_000;
/// What an async worker may spend before it hands the job to the queue.
pub(crate) const INLINE_COST: usize = 500;

pub(super) const BYTES_PER_UNIT: usize = 10;

#[derive(Default)]
struct Meter {
    limit: usize,
    spent: usize,
    cancelled: Option<CancellationToken>,
}

thread_local! {
    static METER: RefCell<Meter> = RefCell::default();
}

/// Runs `work` and tells what it spent. Past `limit`, or once cancelled, its result means nothing.
pub(super) fn metered<T>(
    limit: usize,
    cancelled: Option<&CancellationToken>,
    work: impl FnOnce() -> T,
) -> (T, usize) {
    METER.set(Meter {
        limit,
        spent: 0,
        cancelled: cancelled.cloned(),
    });
    let result = work();
    (result, METER.take().spent)
}

/// Once this fails it keeps failing, so every enclosing loop ends at its next step.
pub(super) fn spend(units: usize) -> Result<(), ExecutionError> {
    METER.with_borrow_mut(|meter| {
        let cancelled = meter
            .cancelled
            .as_ref()
            .is_some_and(|token| token.is_cancelled());
        meter.spent = meter.spent.saturating_add(units);
        if cancelled || meter.spent > meter.limit {
            meter.spent = meter.limit + 1;
            return Err(failure("out of budget"));
        }
        Ok(())
    })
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
